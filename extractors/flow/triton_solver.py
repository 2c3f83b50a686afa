"""TV-L1 on a GPU: launches the Triton kernels over all the pairs of a batch."""

from contextlib import nullcontext
from typing import Any

import torch
from triton import cdiv

from extractors.flow import triton_kernels as kernels
from extractors.flow.pyramid import Level, PyramidSolver, Resampling, Schedule

STEPS_PER_POLL = 16
"""Pairs stop by themselves. The host asks this often whether any is still at work."""
SECTOR_WORDS = 8
STRIPS = 4
BAND_ROWS = 32
BLOCK = 1024


class TritonSolver(PyramidSolver):
    batch_pixels = 256 * 256 * 456

    def grey(self, frames: torch.Tensor, pictures: torch.Tensor) -> None:
        programs = len(pictures) * cdiv(pictures[0].numel(), BLOCK)
        self._launch(kernels.grey, programs, frames, pictures, *frames.shape[1:3], BLOCK)

    def resample(self, source: torch.Tensor, target: torch.Tensor, how: Resampling) -> None:
        programs = len(target) * cdiv(target[0].numel(), BLOCK)
        sizes = (*source.shape[1:], *target.shape[1:])
        self._launch(kernels.resample, programs, source, target, *sizes, *how, BLOCK)

    def refine(
        self, pictures: torch.Tensor, flow: torch.Tensor, level: Level, schedule: Schedule
    ) -> None:
        pairs = len(flow)
        pitch = cdiv(level.width, SECTOR_WORDS) * SECTOR_WORDS
        # A sweep reads one side of the state and writes the other. Planes: u, v, p, q.
        state = self._empty(pairs, 2, 4, level.height, pitch)
        state[:, 0, :2, :, : level.width] = flow
        state[:, 0, 2:] = 0
        terms = self._empty(pairs, 2, level.height, pitch)
        most_steps = schedule.warps * (schedule.sweeps + 1)
        log = torch.zeros(most_steps + 1, pairs, 4, dtype=torch.int64, device=self.device)

        tiles = cdiv(level.width, kernels.OWNED.value) * cdiv(level.height, BAND_ROWS)
        programs = pairs * cdiv(tiles, STRIPS)
        constants = (pairs, pitch, *level, *schedule, BAND_ROWS, STRIPS)
        step = 0
        while step < most_steps:
            self._launch(kernels.advance, programs, pictures, state, terms, log, step, *constants)
            step += 1
            if step % STEPS_PER_POLL == 0 and log[step, :, :3].equal(log[step - 1, :, :3]):
                break
        everyone = torch.arange(pairs, device=self.device)
        flow.copy_(state[everyone, log[step, :, kernels.SIDE.value], :2, :, : level.width])

    def _launch(self, kernel: Any, programs: int, *arguments: Any) -> None:
        # Triton launches on the current device. Its interpreter works on the CPU's tensors.
        with torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext():
            kernel[(programs,)](*arguments, num_warps=STRIPS)
