"""TV-L1 from coarse to fine: the pyramid and the schedule that the CPU and the GPU share.

The algorithm is that of Zach, Pock and Bischof (2007). Like OpenCV's CUDA class it has no median
filter. It resizes and interpolates as OpenCV's CPU class does, the one that it is measured against.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import ClassVar, NamedTuple

import torch

from extractors.flow import Region
from extractors.recipe import FlowSettings

SMALLEST_SIDE = 16
FINEST_MARGIN, COARSER_MARGIN = 16, 32
"""Flow is solved this many of a level's pixels around the region. Plain walls take their flow
from texture far away, and the coarser levels settle it."""
CUBIC = -0.75
"""The parameter a of Keys's bicubic kernel."""
BORDER = 4
"""Pictures repeat their edge this many times, so that sampling needs no check for each tap."""
SWEEP_ITERATIONS = 4
"""Iterations in one pass over memory. The stop is tested after each such sweep."""
TINY = 1e-12
"""Added to squares, to keep them from zero and from slow subnormal numbers."""
GREY_WEIGHTS = (9798, 19235, 3735)
GREY_SHIFT = 15
"""BT.601 luma in fixed point, which rounds exactly as OpenCV's cvtColor does."""


class Level(NamedTuple):
    """The size of the picture at one scale, and the window of it in which flow is solved."""

    picture_height: int
    picture_width: int
    top: int
    left: int
    height: int
    width: int


class Schedule(NamedTuple):
    """The work on one level: warps, each followed by sweeps until the flow settles.

    A warp whose first sweep settles has moved nothing to warp by, and ends the level.
    """

    warps: int
    sweeps: int
    """The most sweeps for each warp."""
    tolerance: float
    """A warp ends when an iteration's sum of |Δu|² over the window is no more than this."""
    tau: float
    theta: float
    longest_step: float
    """λθ."""


class Resampling(NamedTuple):
    """target[y, x] = gain · source[top + y · row_step, left + x · column_step].

    Coordinates are clamped from `first` to the last row and column, which lie inside the source.
    """

    top: float
    left: float
    row_step: float
    column_step: float
    first: float
    last_row: float
    last_column: float
    gain: float


def plan_levels(height: int, width: int, region: Region, settings: FlowSettings) -> list[Level]:
    """The levels, finest first."""

    def span(start: int, length: int, full: int, scaled: int, margin: int) -> tuple[int, int]:
        first = max(start * scaled // full - margin, 0)
        return first, min(ceil((start + length) * scaled / full) + margin, scaled) - first

    levels: list[Level] = []
    rows, columns = height, width
    for _ in range(settings.scales):
        margin = COARSER_MARGIN if levels else FINEST_MARGIN
        top, window_height = span(region[0], region[2], height, rows, margin)
        left, window_width = span(region[1], region[3], width, columns, margin)
        levels.append(Level(rows, columns, top, left, window_height, window_width))
        rows, columns = round(rows * settings.scale_step), round(columns * settings.scale_step)
        if min(rows, columns) < SMALLEST_SIDE:
            break
    return levels


def plan_schedule(level: Level, settings: FlowSettings) -> Schedule:
    return Schedule(
        warps=settings.warps,
        sweeps=ceil(settings.iterations / SWEEP_ITERATIONS),
        tolerance=float(settings.epsilon**2 * level.height * level.width),
        tau=float(settings.tau),
        theta=float(settings.theta),
        longest_step=float(settings.lambda_ * settings.theta),
    )


def _source_of(pixel: int, step: float) -> float:
    """Where a pixel's centre lay before resizing."""
    return (pixel + 0.5) * step - 0.5


@dataclass(frozen=True)
class PyramidSolver(ABC):
    """A FlowSolver, given three kernels. Their tensors are contiguous and on `device`."""

    settings: FlowSettings
    device: torch.device

    batch_pixels: ClassVar[int]
    """Pairs are solved in batches of about this many pixels, which bounds the working memory."""

    def __post_init__(self) -> None:
        if not 0 < self.settings.scale_step < 1 or self.settings.scales < 1:
            raise ValueError(f"{self.settings} describes no pyramid")

    @abstractmethod
    def grey(self, frames: torch.Tensor, pictures: torch.Tensor) -> None:
        """Fill bordered pictures (N, H + 2·BORDER, W + 2·BORDER) from frames (N, H, W, 3)."""

    @abstractmethod
    def resample(self, source: torch.Tensor, target: torch.Tensor, how: Resampling) -> None:
        """Fill each plane of target (N, h, w) bilinearly from that of source (N, H, W)."""

    @abstractmethod
    def refine(
        self, pictures: torch.Tensor, flow: torch.Tensor, level: Level, schedule: Schedule
    ) -> None:
        """Improve flow (N, 2, height, width) in place, between N + 1 bordered pictures."""

    def __call__(self, frames: torch.Tensor, region: Region) -> torch.Tensor:
        count, picture_height, picture_width, channels = frames.shape
        top, left, height, width = region
        # The kernels check no bounds.
        if frames.dtype != torch.uint8 or channels != 3:
            raise ValueError(f"frames must be uint8 RGB, not {frames.dtype} {tuple(frames.shape)}")
        if not (0 <= top < top + height <= picture_height) or not (
            0 <= left < left + width <= picture_width
        ):
            raise ValueError(f"region {region} is not inside {picture_height}×{picture_width}")

        levels = plan_levels(picture_height, picture_width, region, self.settings)
        top, left = top - levels[0].top, left - levels[0].left
        flows = self._empty(count - 1, 2, height, width)
        batch = ceil(self.batch_pixels / (picture_height * picture_width))
        for start in range(0, count - 1, batch):
            flow = self._solve(frames[start : start + batch + 1].to(self.device), levels)
            flows[start : start + batch] = flow[..., top : top + height, left : left + width]
        return flows.to(frames.device)

    def _solve(self, frames: torch.Tensor, levels: list[Level]) -> torch.Tensor:
        pyramid = self._pyramid(frames, levels)
        coarser = levels[-1]
        flow = self._empty(len(frames) - 1, 2, coarser.height, coarser.width).zero_()
        for level in reversed(levels):
            if level is not coarser:
                flow = self._enlarge(flow, coarser, level)
            self.refine(pyramid.pop(), flow, level, plan_schedule(level, self.settings))
            coarser = level
        return flow

    def _pyramid(self, frames: torch.Tensor, levels: list[Level]) -> list[torch.Tensor]:
        """Whole pictures, so that what leaves the window can still be matched."""
        pyramid = [
            self._empty(len(frames), rows + 2 * BORDER, columns + 2 * BORDER)
            for rows, columns, *_ in levels
        ]
        self.grey(frames.contiguous(), pyramid[0])
        step = 1 / self.settings.scale_step
        corner, first = (BORDER + _source_of(pixel, step) for pixel in (-BORDER, 0))
        for index, (finer, coarser) in enumerate(pairwise(levels)):
            last_row, last_column = (
                BORDER + min(_source_of(coarser[axis] - 1, step), finer[axis] - 1.0)
                for axis in range(2)
            )
            how = Resampling(corner, corner, step, step, first, last_row, last_column, gain=1.0)
            self.resample(pyramid[index], pyramid[index + 1], how)
        return pyramid

    def _enlarge(self, flow: torch.Tensor, coarse: Level, fine: Level) -> torch.Tensor:
        row_step = coarse.picture_height / fine.picture_height
        column_step = coarse.picture_width / fine.picture_width
        how = Resampling(
            top=_source_of(fine.top, row_step) - coarse.top,
            left=_source_of(fine.left, column_step) - coarse.left,
            row_step=row_step,
            column_step=column_step,
            first=0.0,
            last_row=coarse.height - 1.0,
            last_column=coarse.width - 1.0,
            gain=1 / self.settings.scale_step,
        )
        enlarged = self._empty(len(flow), 2, fine.height, fine.width)
        self.resample(flow.flatten(0, 1), enlarged.flatten(0, 1), how)
        return enlarged

    def _empty(self, *shape: int) -> torch.Tensor:
        return torch.empty(shape, dtype=torch.float32, device=self.device)
