"""TV-L1's kernels for one CPU core.

The flow is (u, v). Its dual fields, (px, py) for u and (qx, qy) for v, are stored times θ.

Numba's disk cache watches this file alone: touch it after a change to simd.py or pyramid.py.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba import njit

from extractors.flow import simd
from extractors.flow.pyramid import (
    BORDER,
    CUBIC,
    GREY_SHIFT,
    GREY_WEIGHTS,
    SWEEP_ITERATIONS,
    TINY,
    Level,
    PyramidSolver,
    Resampling,
    Schedule,
)
from extractors.flow.simd import LANES, Vector, load, store
from extractors.recipe import FlowSettings

Pointer = Any

# A cell holds all that is known of 16 pixels of a row, so an iteration reads memory in order.
U, V, PX, PY, QX, QY, GX, GY, RESIDUAL, INVERSE, CELL = range(0, 11 * LANES, LANES)

# Entry points that nothing calls are left out, which shortens the first run's compilation.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
_kernel: Callable[[Any], Any] = njit(cache=True, nogil=True, **_OPTIONS)
_helper: Callable[[Any], Any] = njit(**_INLINED, **_OPTIONS)


class NumbaSolver(PyramidSolver):
    batch_pixels = 600_000

    def __init__(self, settings: FlowSettings, device: torch.device) -> None:
        # Frames that lie on a GPU are fetched, and their flow is sent back.
        super().__init__(settings, torch.device("cpu"))

    def grey(self, frames: torch.Tensor, pictures: torch.Tensor) -> None:
        _grey(frames.numpy(), pictures.numpy())

    def resample(self, source: torch.Tensor, target: torch.Tensor, how: Resampling) -> None:
        # Reading four at a time runs three past the row.
        line = np.zeros(source.shape[2] + 3, np.float32)
        _resample(source.numpy(), target.numpy(), line, how)

    def refine(
        self, pictures: torch.Tensor, flow: torch.Tensor, level: Level, schedule: Schedule
    ) -> None:
        # torch aligns to a cache line. Row 0 stays zero, and the last row is only read.
        cells = torch.empty(level.height + 2, -(-level.width // LANES), CELL, dtype=torch.float32)
        _refine(pictures.numpy(), flow.numpy(), cells.numpy(), level, schedule)


@_kernel
def _grey(frames: np.ndarray, pictures: np.ndarray) -> None:
    count, height, width, _ = frames.shape
    red, green, blue = GREY_WEIGHTS
    source, target = simd.address_of(frames), simd.address_of(pictures)
    at = BORDER
    for frame in range(count):
        for y in range(-BORDER, height + BORDER):
            start = (frame * height + min(max(y, 0), height - 1)) * width * 3
            for x in range(width):
                i = start + 3 * x
                luma = red * source[i] + green * source[i + 1] + blue * source[i + 2]
                target[at + x] = np.int32(luma + (1 << GREY_SHIFT - 1)) >> GREY_SHIFT
            for x in range(BORDER):
                target[at - 1 - x] = target[at]
                target[at + width + x] = target[at + width - 1]
            at += width + 2 * BORDER


@_kernel
def _resample(source: np.ndarray, target: np.ndarray, line: np.ndarray, how: Resampling) -> None:
    """Blend two rows into `line`, then sample along it. No level is narrower than a vector."""
    count, height, width = target.shape
    _, source_height, source_width = source.shape
    pixels, blended = simd.address_of(source), simd.address_of(line)
    for plane in range(count):
        for y in range(height):
            row = min(max(how.top + y * how.row_step, how.first), how.last_row)
            above = (plane * source_height + int(row)) * source_width
            below = above + source_width if row < source_height - 1 else above
            for start in range(0, source_width, LANES):
                x = min(start, source_width - LANES)
                upper, lower = load(pixels, above + x), load(pixels, below + x)
                store(blended, x, how.gain * (upper + (row - int(row)) * (lower - upper)))
            for start in range(0, width, LANES):
                x = min(start, width - LANES)
                xs = how.left + (simd.lane_numbers() + x) * how.column_step
                xs = simd.clamp(xs, how.first, how.last_column)
                columns = simd.floor(xs)
                left, right, _, _ = simd.load_fours(blended, 0, simd.offsets_of(0, columns, 0))
                at = (plane * height + y) * width + x
                store(simd.address_of(target), at, left + (xs - columns) * (right - left))


@_helper
def _row_size(width: int) -> int:
    return (width + LANES - 1) // LANES * CELL


@_helper
def _cubic_weights(t: Vector) -> Any:
    """The weights of the pixels at −1, 0, 1 and 2 for a point at t in [0, 1)."""
    s = 1 - t
    before, after = CUBIC * t * s * s, CUBIC * t * t * s
    blend = t * t * (3 - 2 * t)
    return before, 1 - blend - after, blend - before, after


@_helper
def _dot(weights: Any, a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
    return weights[0] * a + weights[1] * b + weights[2] * c + weights[3] * d


@_helper
def _taps(pictures: Pointer, start: int, offsets: Pointer, adjacent: bool) -> Any:
    if adjacent:
        at = start + offsets[0]
        return (
            load(pictures, at),
            load(pictures, at + 1),
            load(pictures, at + 2),
            load(pictures, at + 3),
        )
    return simd.load_fours(pictures, start, offsets)


@_helper
def _sample_row(
    pictures: Pointer, start: int, offsets: Pointer, adjacent: bool, weights: Any
) -> Any:
    """The picture and its central difference, interpolated along a row."""
    a, b, c, d = _taps(pictures, start - 2, offsets, adjacent)
    _, _, e, f = _taps(pictures, start, offsets, adjacent)
    return _dot(weights, b, c, d, e), _dot(weights, c - a, d - b, e - c, f - d)


@_helper
def _sample(pictures: Pointer, origin: int, stride: int, xs: Vector, ys: Vector) -> Any:
    """Bicubic samples of a picture and of its gradient, from one 6×6 patch for each point."""
    left, top = simd.floor(xs), simd.floor(ys)
    offsets = simd.offsets_of(top, left, stride)
    # Flow is smooth, so most often the 16 points fall on 16 pixels in a row.
    adjacent = simd.consecutive(offsets)
    across, down = _cubic_weights(xs - left), _cubic_weights(ys - top)
    a = _dot(across, *_taps(pictures, origin - 2 * stride - 1, offsets, adjacent))
    b, bx = _sample_row(pictures, origin - stride, offsets, adjacent, across)
    c, cx = _sample_row(pictures, origin, offsets, adjacent, across)
    d, dx = _sample_row(pictures, origin + stride, offsets, adjacent, across)
    e, ex = _sample_row(pictures, origin + 2 * stride, offsets, adjacent, across)
    f = _dot(across, *_taps(pictures, origin + 3 * stride - 1, offsets, adjacent))
    gx, gy = _dot(down, bx, cx, dx, ex), _dot(down, c - a, d - b, e - c, f - d)
    return _dot(down, b, c, d, e), 0.5 * gx, 0.5 * gy


@_helper
def _linearise(pictures: Pointer, first: int, second: int, cells: Pointer, level: Level) -> None:
    """Warp the second picture by the flow, so that ρ = residual + g·(u, v)."""
    stride = level.picture_width + 2 * BORDER
    at = _row_size(level.width)
    for y in range(level.top, level.top + level.height):
        for x in range(level.left, level.left + level.width, LANES):
            u, v = load(cells, at + U), load(cells, at + V)
            columns = simd.lane_numbers() + x
            xs = simd.clamp(columns + u, -0.5, level.picture_width - 0.5)
            ys = simd.clamp(y + v, -0.5, level.picture_height - 0.5)
            warped, gx, gy = _sample(pictures, second, stride, xs, ys)
            # Points that leave the picture, and lanes past the window, have nothing to match.
            matched = simd.equal(xs, columns + u) * simd.equal(ys, y + v)
            matched = matched * simd.clamp(level.left + level.width - columns, 0, 1)
            gx, gy = gx * matched, gy * matched
            unwarped = load(pictures, first + y * stride + x)
            store(cells, at + GX, gx)
            store(cells, at + GY, gy)
            store(cells, at + RESIDUAL, warped - unwarped - gx * u - gy * v)
            store(cells, at + INVERSE, -1 / (gx * gx + (gy * gy + TINY)))
            at += CELL


@_helper
def _update_flow(cells: Pointer, row: int, row_size: int, schedule: Schedule) -> Vector:
    """The primal step on one row. Returns |Δu|², summed by lane."""
    longest = simd.splat(schedule.longest_step)
    change = previous_px = previous_qx = simd.splat(0)
    for at in range(row, row + row_size, CELL):
        u, v = load(cells, at + U), load(cells, at + V)
        gx, gy = load(cells, at + GX), load(cells, at + GY)
        rho = load(cells, at + RESIDUAL) + gx * u + gy * v
        step = simd.clamp(rho * load(cells, at + INVERSE), 0 - longest, longest)
        px, qx = load(cells, at + PX), load(cells, at + QX)
        du = step * gx + (px - simd.left_neighbours(previous_px, px))
        dv = step * gy + (qx - simd.left_neighbours(previous_qx, qx))
        du += load(cells, at + PY) - load(cells, at - row_size + PY)
        dv += load(cells, at + QY) - load(cells, at - row_size + QY)
        store(cells, at + U, u + du)
        store(cells, at + V, v + dv)
        change += du * du + dv * dv
        previous_px, previous_qx = px, qx
    return change


@_helper
def _ascend(
    cells: Pointer, flow: int, dual: int, down: int, has_right: Vector, tau: Vector, ratio: Vector
) -> None:
    """The dual step on one component of one cell."""
    here = load(cells, flow)
    dx = (simd.right_neighbours(here, load(cells, flow + CELL)) - here) * has_right
    dy = load(cells, flow + down) - here
    scale = simd.reciprocal(1 + ratio * simd.sqrt(dx * dx + (dy * dy + TINY)))
    store(cells, dual, (load(cells, dual) + tau * dx) * scale)
    store(cells, dual + LANES, (load(cells, dual + LANES) + tau * dy) * scale)


@_helper
def _update_duals(cells: Pointer, row: int, down: int, width: int, schedule: Schedule) -> None:
    """The dual step on one row. The row below is `down` further on; the last row is its own."""
    tau, ratio = simd.splat(schedule.tau), simd.splat(schedule.tau / schedule.theta)
    to_the_right = width - 1 - simd.lane_numbers()
    for at in range(row, row + _row_size(width), CELL):
        has_right = simd.clamp(to_the_right, 0, 1)
        _ascend(cells, at + U, at + PX, down, has_right, tau, ratio)
        _ascend(cells, at + V, at + QX, down, has_right, tau, ratio)
        to_the_right = to_the_right - LANES


@_helper
def _sweep(cells: Pointer, level: Level, schedule: Schedule) -> float:
    """Several iterations, each a row behind the one before. Returns the last one's Σ|Δu|²."""
    row_size = _row_size(level.width)
    change = simd.splat(0)
    for front in range(level.height + SWEEP_ITERATIONS):
        for lag in range(SWEEP_ITERATIONS):
            y = front - lag
            if 0 <= y < level.height:
                row_change = _update_flow(cells, (y + 1) * row_size, row_size, schedule)
                if lag == SWEEP_ITERATIONS - 1:
                    change += row_change
            if 0 < y <= level.height:
                down = row_size if y < level.height else 0
                _update_duals(cells, y * row_size, down, level.width, schedule)
    return simd.total(change)


@_helper
def _copy_flow(flow: Pointer, pair: int, cells: Pointer, level: Level, into_cells: bool) -> None:
    for component in range(2):
        for y in range(level.height):
            for x in range(0, level.width, LANES):
                pixel = ((2 * pair + component) * level.height + y) * level.width + x
                at = (y + 1) * _row_size(level.width) + x // LANES * CELL + component * LANES
                for lane in range(min(LANES, level.width - x)):
                    if into_cells:
                        cells[at + lane] = flow[pixel + lane]
                    else:
                        flow[pixel + lane] = cells[at + lane]


@_kernel
def _refine(
    pictures: np.ndarray, flow: np.ndarray, storage: np.ndarray, level: Level, schedule: Schedule
) -> None:
    cells = simd.address_of(storage)
    picture_size = pictures.shape[1] * pictures.shape[2]
    for pair in range(len(flow)):
        for at in range(0, storage.size, LANES):
            store(cells, at, simd.splat(0))
        _copy_flow(simd.address_of(flow), pair, cells, level, into_cells=True)
        first = pair * picture_size + BORDER * pictures.shape[2] + BORDER
        for _ in range(schedule.warps):
            _linearise(simd.address_of(pictures), first, first + picture_size, cells, level)
            unsettled = 0
            while (
                unsettled < schedule.sweeps and _sweep(cells, level, schedule) > schedule.tolerance
            ):
                unsettled += 1
            if not unsettled:
                break
        _copy_flow(simd.address_of(flow), pair, cells, level, into_cells=False)
