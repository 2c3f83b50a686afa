"""TV-L1 on a GPU: launches the Triton kernels over all the pairs of a batch."""

from contextlib import nullcontext
from typing import Any

import torch
from triton import cdiv

from extractors.flow.pyramid import Level, PyramidSolver, Resampling, Schedule
from extractors.flow.triton_kernels import CHANGE, OWNED, SECTOR, SIDE, advance
from extractors.flow.triton_pictures import grey, resample

STEPS_PER_POLL = 16
"""Pairs stop by themselves. The host asks this often whether any is still at work."""
TILE_ROWS = 32
TILES = 4
"""The tiles of one program, each worked by 32 threads."""
BLOCK = 1024
"""The pixels of one program of the picture kernels."""


class TritonSolver(PyramidSolver):
    batch_pixels = 256 * 256 * 456

    def grey(self, frames: torch.Tensor, pictures: torch.Tensor) -> None:
        programs = len(pictures) * cdiv(pictures[0].numel(), BLOCK)
        self._launch(grey, programs, frames, pictures, *frames.shape[1:3], BLOCK)

    def resample(self, source: torch.Tensor, target: torch.Tensor, how: Resampling) -> None:
        programs = len(target) * cdiv(target[0].numel(), BLOCK)
        sizes = (*source.shape[1:], *target.shape[1:])
        self._launch(resample, programs, source, target, *sizes, *how, BLOCK)

    def refine(
        self, pictures: torch.Tensor, flow: torch.Tensor, level: Level, schedule: Schedule
    ) -> None:
        pairs = len(flow)
        pitch = cdiv(level.width, SECTOR.value) * SECTOR.value
        # A sweep reads one side of the state and writes the other. Planes: u, v, p, q.
        state = self._empty(pairs, 2, 4, level.height, pitch)
        state[:, 0] = 0
        state[:, 0, :2, :, : level.width] = flow
        terms = self._empty(pairs, 2, level.height, pitch).zero_()
        log = torch.zeros(STEPS_PER_POLL + 1, pairs, 4, dtype=torch.int64, device=self.device)

        bands = cdiv(level.height, TILE_ROWS)
        programs = pairs * cdiv(bands * cdiv(level.width, OWNED.value), TILES)
        constants = (pairs, cdiv(level.height, bands), *level, *schedule, TILES)
        while True:
            for step in range(STEPS_PER_POLL):
                self._launch(advance, programs, pictures, state, terms, log, step, *constants)
            if log[-1, :, : CHANGE.value].equal(log[-2, :, : CHANGE.value]):
                break
            log[0] = log[-1]
            log[1:] = 0
        everyone = torch.arange(pairs, device=self.device)
        flow.copy_(state[everyone, log[-1, :, SIDE.value], :2, :, : level.width])

    def _launch(self, kernel: Any, programs: int, *arguments: Any) -> None:
        # Triton launches on the current device. Its interpreter works on the CPU's tensors.
        with torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext():
            kernel[(programs,)](*arguments, num_warps=TILES)
