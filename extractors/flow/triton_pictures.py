"""The GPU kernels that make and sample pictures.

Constants stand to the right of tensors, as Triton's interpreter needs.
"""

# Triton reads annotations as its own types, so kernels go without.
# mypy: allow-untyped-defs

import inspect
from typing import Any

import triton
import triton.language as tl

from extractors.flow import pyramid

BORDER = tl.constexpr(pyramid.BORDER)
CUBIC = tl.constexpr(pyramid.CUBIC)
GREY_SHIFT = tl.constexpr(pyramid.GREY_SHIFT)
RED, GREEN, BLUE = map(tl.constexpr, pyramid.GREY_WEIGHTS)


def kernel(function: Any) -> Any:
    """Compiled once, whatever the sizes and addresses that it meets."""
    parameters = inspect.signature(function).parameters.values()
    names = [each.name for each in parameters if each.annotation is not tl.constexpr]
    # The solver's own arrays are always aligned, and knowing so allows wider loads.
    varying = [name for name in names if name not in ("state", "terms")]
    return triton.jit(function, do_not_specialize=varying, do_not_specialize_on_alignment=varying)


@triton.jit
def _pixels(height, width, BLOCK: tl.constexpr):
    """This program's plane, and its block of pixels there: row, column and whether it exists."""
    blocks = tl.cdiv(height * width, BLOCK)
    pixel = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    plane = (tl.program_id(0) // blocks).to(tl.int64)
    return plane, pixel // width, pixel % width, pixel < height * width


@triton.jit
def clamp(value, low, high):
    return tl.minimum(tl.maximum(value, low), high)


@kernel
def grey(frames, pictures, height, width, BLOCK: tl.constexpr):
    rows, columns = height + 2 * BORDER, width + 2 * BORDER
    frame, y, x, exists = _pixels(rows, columns, BLOCK)
    nearest = clamp(y - BORDER, 0, height - 1) * width + clamp(x - BORDER, 0, width - 1)
    rgb = frames + frame * height * width * 3 + nearest * 3
    luma = tl.load(rgb).to(tl.int32) * RED + tl.load(rgb + 1).to(tl.int32) * GREEN
    luma += tl.load(rgb + 2).to(tl.int32) * BLUE + (1 << GREY_SHIFT.value - 1)
    tl.store(pictures + frame * rows * columns + y * columns + x, luma >> GREY_SHIFT, exists)


@kernel
def resample(
    source, target, source_height, source_width, height, width,
    top, left, row_step, column_step, first, last_row, last_column, gain,
    BLOCK: tl.constexpr,
):  # fmt: skip
    plane, y, x, exists = _pixels(height, width, BLOCK)
    ys = clamp(top + y * row_step, first, last_row)
    xs = clamp(left + x * column_step, first, last_column)
    row, column = ys.to(tl.int32), xs.to(tl.int32)
    upper = source + plane * source_height * source_width + (row * source_width + column)
    lower = upper + tl.where(row < source_height - 1, source_width, 0)
    right = tl.where(column < source_width - 1, 1, 0)
    near = tl.load(upper) + (ys - row) * (tl.load(lower) - tl.load(upper))
    far = tl.load(upper + right) + (ys - row) * (tl.load(lower + right) - tl.load(upper + right))
    value = gain * (near + (xs - column) * (far - near))
    tl.store(target + plane * height * width + y * width + x, value, exists)


@triton.jit
def _cubic_weights(t):
    """The weights of the pixels at −1, 0, 1 and 2 for a point at t in [0, 1)."""
    before, after = t * (1 - t) * (1 - t) * CUBIC, t * t * (1 - t) * CUBIC
    blend = t * t * (3 - 2 * t)
    return before, 1 - blend - after, blend - before, after


@triton.jit
def _interpolate(weights, a, b, c, d, e, f):
    """Six pixels in a line, and their central difference, interpolated between c and d."""
    w0, w1, w2, w3 = weights
    difference = w0 * (c - a) + w1 * (d - b) + w2 * (e - c) + w3 * (f - d)
    return w0 * b + w1 * c + w2 * d + w3 * e, 0.5 * difference


@triton.jit
def _sample_row(at, weights):
    a, b, c = tl.load(at - 2), tl.load(at - 1), tl.load(at)
    return _interpolate(weights, a, b, c, tl.load(at + 1), tl.load(at + 2), tl.load(at + 3))


@triton.jit
def sample(picture, stride, xs, ys):
    """Bicubic samples of a picture and of its gradient, from one 6×6 patch for each point."""
    left, top = tl.floor(xs), tl.floor(ys)
    at = picture + (top.to(tl.int32) * stride + left.to(tl.int32))
    across, down = _cubic_weights(xs - left), _cubic_weights(ys - top)
    a, ax = _sample_row(at - 2 * stride, across)
    b, bx = _sample_row(at - stride, across)
    c, cx = _sample_row(at, across)
    d, dx = _sample_row(at + stride, across)
    e, ex = _sample_row(at + 2 * stride, across)
    f, fx = _sample_row(at + 3 * stride, across)
    value, gy = _interpolate(down, a, b, c, d, e, f)
    return value, _interpolate(down, ax, bx, cx, dx, ex, fx)[0], gy
