"""TV-L1's kernels for one CPU core.

The flow is (u, v). Its dual fields, (px, py) for u and (qx, qy) for v, are stored times θ.
"""

from typing import Any

import numpy as np
import torch
from numba import njit

from extractors.flow import simd
from extractors.flow.pyramid import (
    BORDER,
    GREY_SHIFT,
    GREY_WEIGHTS,
    SWEEP_ITERATIONS,
    Level,
    PyramidSolver,
    Resampling,
    Schedule,
)
from extractors.flow.simd import LANES, Vector, load, store

Pointer = Any

# A cell holds all that is known of 16 pixels of a row, so an iteration reads memory in order.
U, V, PX, PY, QX, QY, GX, GY, RESIDUAL, INVERSE, CELL = range(0, 11 * LANES, LANES)
TINY = 1e-12

_kernel = njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
_helper = njit(
    error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
)


class NumbaSolver(PyramidSolver):
    batch_pixels = 600_000

    def __init__(self, settings, device) -> None:
        super().__init__(settings, torch.device("cpu"))

    def grey(self, frames: torch.Tensor, pictures: torch.Tensor) -> None:
        _grey(frames.numpy(), pictures.numpy())

    def resample(self, source: torch.Tensor, target: torch.Tensor, how: Resampling) -> None:
        columns = how.left + how.column_step * np.arange(target.shape[2])
        columns = columns.clip(how.first, how.last_column)
        whole = columns.astype(np.uint32)
        line = np.zeros(source.shape[2] + 1, np.float32)
        _resample(
            source.numpy(), target.numpy(), how, whole, (columns - whole).astype(np.float32), line
        )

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
def _resample(source, target, how, columns, fractions, line) -> None:
    count, height, width = target.shape
    gain = np.float32(how.gain)
    for plane in range(count):
        for y in range(height):
            row = min(max(how.top + y * how.row_step, how.first), how.last_row)
            above = int(row)
            below = min(above + 1, how.last_row)
            down = np.float32(row - above)
            for x in range(source.shape[2]):
                upper = source[plane, above, x]
                line[x] = gain * (upper + down * (source[plane, below, x] - upper))
            for x in range(width):
                left = line[columns[x]]
                target[plane, y, x] = left + fractions[x] * (line[columns[x] + np.uint32(1)] - left)


@_helper
def _cubic(taps: Any, t: Vector) -> tuple[Vector, Vector]:
    """The value and slope, at t in [0, 1), of the Catmull-Rom spline through taps at −1 … 2."""
    a, b, c, d = taps
    linear = 0.5 * (c - a)
    cubic = 0.5 * (d - a) + 1.5 * (b - c)
    square = c - b - linear - cubic
    inner = cubic * t + square
    outer = inner * t + linear
    return outer * t + b, (cubic * t + inner) * t + outer


@_helper
def _linearise(pictures: Pointer, first: int, second: int, cells: Pointer, level: Level) -> None:
    """Warp the second picture by the flow, so that ρ = residual + g·(u, v)."""
    stride = level.picture_width + 2 * BORDER
    row_size = -(-level.width // LANES) * CELL
    at = row_size
    for y in range(level.top, level.top + level.height):
        for x in range(level.left, level.left + level.width, LANES):
            u, v = load(cells, at + U), load(cells, at + V)
            columns = simd.lane_numbers() + x
            xs = simd.clamp(columns + u, -1, level.picture_width)
            ys = simd.clamp(y + v, -1, level.picture_height)
            left, top = simd.floor(xs), simd.floor(ys)
            offsets = simd.offsets_of(top, left, stride)
            corner = second + (BORDER - 1) * (stride + 1)
            across, down = xs - left, ys - top
            a, slope_a = _cubic(simd.load_fours(pictures, corner, offsets), across)
            b, slope_b = _cubic(simd.load_fours(pictures, corner + stride, offsets), across)
            c, slope_c = _cubic(simd.load_fours(pictures, corner + 2 * stride, offsets), across)
            d, slope_d = _cubic(simd.load_fours(pictures, corner + 3 * stride, offsets), across)
            warped, gy = _cubic((a, b, c, d), down)
            gx, _ = _cubic((slope_a, slope_b, slope_c, slope_d), down)
            inside = simd.clamp(level.left + level.width - columns, 0, 1)
            gx, gy = gx * inside, gy * inside
            unwarped = load(pictures, first + (y + BORDER) * stride + x + BORDER)
            store(cells, at + GX, gx)
            store(cells, at + GY, gy)
            store(cells, at + RESIDUAL, warped - unwarped - gx * u - gy * v)
            store(cells, at + INVERSE, -1 / (gx * gx + (gy * gy + TINY)))
            at += CELL


@_helper
def _iterate_row(cells: Pointer, y: int, level: Level, schedule: Schedule) -> Vector:
    """Update the flow of row y, then the dual fields of the row above. Returns |Δu|² by lane."""
    row_size = -(-level.width // LANES) * CELL
    tau, ratio = simd.splat(schedule.tau), simd.splat(schedule.tau / schedule.theta)
    longest = simd.splat(schedule.longest_step)
    change = previous_px = previous_qx = simd.splat(0)
    columns_after = level.width - 1 - simd.lane_numbers()
    for above in range(y * row_size, (y + 1) * row_size, CELL):
        at = above + row_size
        u = u_above = load(cells, above + U)
        v = v_above = load(cells, above + V)
        py_above, qy_above = load(cells, above + PY), load(cells, above + QY)
        if y < level.height:
            u, v = load(cells, at + U), load(cells, at + V)
            gx, gy = load(cells, at + GX), load(cells, at + GY)
            px, qx = load(cells, at + PX), load(cells, at + QX)
            rho = load(cells, at + RESIDUAL) + gx * u + gy * v
            step = simd.clamp(rho * load(cells, at + INVERSE), 0 - longest, longest)
            div_p = px - simd.left_neighbours(previous_px, px) + (load(cells, at + PY) - py_above)
            div_q = qx - simd.left_neighbours(previous_qx, qx) + (load(cells, at + QY) - qy_above)
            du, dv = step * gx + div_p, step * gy + div_q
            u, v = u + du, v + dv
            store(cells, at + U, u)
            store(cells, at + V, v)
            change = change + du * du + dv * dv
            previous_px, previous_qx = px, qx
        if y > 0:
            has_right = simd.clamp(columns_after, 0, 1)
            ux = (
                simd.right_neighbours(u_above, load(cells, above + CELL + U)) - u_above
            ) * has_right
            vx = (
                simd.right_neighbours(v_above, load(cells, above + CELL + V)) - v_above
            ) * has_right
            uy, vy = u - u_above, v - v_above
            p_divisor = 1 + ratio * simd.sqrt(ux * ux + (uy * uy + TINY))
            q_divisor = 1 + ratio * simd.sqrt(vx * vx + (vy * vy + TINY))
            both = 1 / (p_divisor * q_divisor)
            p_scale, q_scale = both * q_divisor, both * p_divisor
            store(cells, above + PX, (load(cells, above + PX) + tau * ux) * p_scale)
            store(cells, above + PY, (py_above + tau * uy) * p_scale)
            store(cells, above + QX, (load(cells, above + QX) + tau * vx) * q_scale)
            store(cells, above + QY, (qy_above + tau * vy) * q_scale)
            columns_after = columns_after - LANES
    return change


@_helper
def _sweep(cells: Pointer, level: Level, schedule: Schedule) -> float:
    """Several iterations, each a row behind the one before. Returns the last one's Σ|Δu|²."""
    change = simd.splat(0)
    for front in range(level.height + SWEEP_ITERATIONS):
        for lag in range(SWEEP_ITERATIONS):
            if 0 <= front - lag <= level.height:
                row_change = _iterate_row(cells, front - lag, level, schedule)
                if lag == SWEEP_ITERATIONS - 1:
                    change += row_change
    return simd.total(change)


@_kernel
def _refine(pictures, flow, storage, level, schedule) -> None:
    cells = simd.address_of(storage)
    picture_size = pictures.shape[1] * pictures.shape[2]
    for pair in range(len(flow)):
        for at in range(0, storage.size, LANES):
            store(cells, at, simd.splat(0))
        for y in range(level.height):
            for x in range(level.width):
                storage[y + 1, x >> 4, U + (x & 15)] = flow[pair, 0, y, x]
                storage[y + 1, x >> 4, V + (x & 15)] = flow[pair, 1, y, x]
        first = pair * picture_size
        for _ in range(schedule.warps):
            _linearise(simd.address_of(pictures), first, first + picture_size, cells, level)
            for _ in range(schedule.sweeps):
                if _sweep(cells, level, schedule) <= schedule.tolerance:
                    break
        for y in range(level.height):
            for x in range(level.width):
                flow[pair, 0, y, x] = storage[y + 1, x >> 4, U + (x & 15)]
                flow[pair, 1, y, x] = storage[y + 1, x >> 4, V + (x & 15)]
