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

Pointer = Any

# A cell holds all that is known of 16 pixels of a row, so an iteration reads memory in order.
U, V, PX, PY, QX, QY, GX, GY, RESIDUAL, INVERSE, CELL = range(0, 11 * LANES, LANES)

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
def _sample_row(pictures: Pointer, start: int, offsets: Pointer, weights: Any) -> Any:
    """The picture and its central difference, interpolated along a row."""
    a, b, c, d = simd.load_fours(pictures, start - 2, offsets)
    _, _, e, f = simd.load_fours(pictures, start, offsets)
    return _dot(weights, b, c, d, e), _dot(weights, c - a, d - b, e - c, f - d)


@_helper
def _sample(pictures: Pointer, origin: int, stride: int, xs: Vector, ys: Vector) -> Any:
    """Bicubic samples of a picture and of its gradient, from one 6×6 patch for each point."""
    left, top = simd.floor(xs), simd.floor(ys)
    offsets = simd.offsets_of(top, left, stride)
    across, down = _cubic_weights(xs - left), _cubic_weights(ys - top)
    a = _dot(across, *simd.load_fours(pictures, origin - 2 * stride - 1, offsets))
    b, bx = _sample_row(pictures, origin - stride, offsets, across)
    c, cx = _sample_row(pictures, origin, offsets, across)
    d, dx = _sample_row(pictures, origin + stride, offsets, across)
    e, ex = _sample_row(pictures, origin + 2 * stride, offsets, across)
    f = _dot(across, *simd.load_fours(pictures, origin + 3 * stride - 1, offsets))
    gx, gy = _dot(down, bx, cx, dx, ex), _dot(down, c - a, d - b, e - c, f - d)
    return _dot(down, b, c, d, e), 0.5 * gx, 0.5 * gy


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
        for y in range(level.height):
            for x in range(level.width):
                flow[pair, 0, y, x] = storage[y + 1, x >> 4, U + (x & 15)]
                flow[pair, 1, y, x] = storage[y + 1, x >> 4, V + (x & 15)]
