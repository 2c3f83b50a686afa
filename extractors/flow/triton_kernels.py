"""TV-L1's kernels for a GPU.

The flow is (u, v). Its dual fields, (px, py) for u and (qx, qy) for v, are stored times θ. They and
the gradient lie in memory as pairs of float16; all arithmetic is float32. Constants stand to
the right of tensors, as Triton's interpreter needs.
"""

import inspect

import triton
import triton.language as tl

from extractors.flow import pyramid

BORDER = tl.constexpr(pyramid.BORDER)
CUBIC = tl.constexpr(pyramid.CUBIC)
TINY = tl.constexpr(pyramid.TINY)
GREY_SHIFT = tl.constexpr(pyramid.GREY_SHIFT)
RED, GREEN, BLUE = map(tl.constexpr, pyramid.GREY_WEIGHTS)

LANES = tl.constexpr(32)
HALO = tl.constexpr(pyramid.SWEEP_ITERATIONS)
"""Each iteration spoils one more pixel at each edge of a tile."""
OWNED = tl.constexpr(LANES.value - 2 * HALO.value)

# The log has these four fields for each step and pair.
WARP, SWEEP, SIDE, CHANGE = map(tl.constexpr, range(4))
CHANGE_UNITS = tl.constexpr(2.0**20)
"""Tiles add up their change as integers, so that their order cannot move a stop."""


def _kernel(function):
    """Compiled once, whatever the sizes and addresses that it meets."""
    parameters = inspect.signature(function).parameters.values()
    names = [each.name for each in parameters if each.annotation is not tl.constexpr]
    return triton.jit(function, do_not_specialize=names, do_not_specialize_on_alignment=names)


@triton.jit
def _pixels(height, width, BLOCK: tl.constexpr):
    """This program's plane, and its block of pixels there: row, column and whether it exists."""
    blocks = tl.cdiv(height * width, BLOCK)
    pixel = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    plane = (tl.program_id(0) // blocks).to(tl.int64)
    return plane, pixel // width, pixel % width, pixel < height * width


@triton.jit
def _clamp(value, low, high):
    return tl.minimum(tl.maximum(value, low), high)


@_kernel
def grey(frames, pictures, height, width, BLOCK: tl.constexpr):
    rows, columns = height + 2 * BORDER, width + 2 * BORDER
    frame, y, x, exists = _pixels(rows, columns, BLOCK)
    nearest = _clamp(y - BORDER, 0, height - 1) * width + _clamp(x - BORDER, 0, width - 1)
    rgb = frames + frame * height * width * 3 + nearest * 3
    luma = tl.load(rgb).to(tl.int32) * RED + tl.load(rgb + 1).to(tl.int32) * GREEN
    luma += tl.load(rgb + 2).to(tl.int32) * BLUE + (1 << GREY_SHIFT.value - 1)
    tl.store(pictures + frame * rows * columns + y * columns + x, luma >> GREY_SHIFT, exists)


@_kernel
def resample(
    source, target, source_height, source_width, height, width,
    top, left, row_step, column_step, first, last_row, last_column, gain,
    BLOCK: tl.constexpr,
):  # fmt: skip
    plane, y, x, exists = _pixels(height, width, BLOCK)
    ys = _clamp(top + y * row_step, first, last_row)
    xs = _clamp(left + x * column_step, first, last_column)
    row, column = ys.to(tl.int32), xs.to(tl.int32)
    upper = source + plane * source_height * source_width + (row * source_width + column)
    lower = upper + tl.where(row < last_row, source_width, 0)
    right = tl.where(column < last_column, 1, 0)
    near = tl.load(upper) + (ys - row) * (tl.load(lower) - tl.load(upper))
    far = tl.load(upper + right) + (ys - row) * (tl.load(lower + right) - tl.load(upper + right))
    value = gain * (near + (xs - column) * (far - near))
    tl.store(target + plane * height * width + y * width + x, value, exists)


@triton.jit
def _pack(first, second):
    low = first.to(tl.float16).to(tl.uint16, bitcast=True).to(tl.uint32)
    high = second.to(tl.float16).to(tl.uint16, bitcast=True).to(tl.uint32)
    return (low | high << 16).to(tl.float32, bitcast=True)


@triton.jit
def _unpack(word):
    bits = word.to(tl.uint32, bitcast=True)
    low = bits.to(tl.uint16).to(tl.float16, bitcast=True)
    high = (bits >> 16).to(tl.uint16).to(tl.float16, bitcast=True)
    return low.to(tl.float32), high.to(tl.float32)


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
def _sample(picture, stride, xs, ys):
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


@triton.jit
def _linearise(first, state, terms, level, program, programs, BLOCK: tl.constexpr):
    """Warp the picture after `first` by the flow, so that ρ = residual + g·(u, v)."""
    picture_height, picture_width, top, left, height, width, pitch = level
    stride, plane = picture_width + 2 * BORDER, height * pitch
    first += (stride + 1) * BORDER
    second = first + (picture_height + 2 * BORDER) * stride
    for start in range(program * BLOCK, plane, programs * BLOCK):
        at = start + tl.arange(0, BLOCK)
        y, x = at // pitch, at % pitch
        mine = (y < height) & (x < width)
        u, v = tl.load(state + at, mine, 0.0), tl.load(state + plane + at, mine, 0.0)
        xs = _clamp(left + x + u, -0.5, picture_width - 0.5)
        ys = _clamp(top + y + v, -0.5, picture_height - 0.5)
        warped, gx, gy = _sample(second, stride, xs, ys)
        # Points that leave the picture have nothing to match.
        gradient = tl.where((xs == left + x + u) & (ys == top + y + v), _pack(gx, gy), 0.0)
        gx, gy = _unpack(gradient)
        unwarped = tl.load(first + ((top + y) * stride + left + x), mine, 0.0)
        tl.store(terms + at, gradient, mine)
        tl.store(terms + plane + at, warped - unwarped - gx * u - gy * v, mine)


@triton.jit
def _beside(values, distance: tl.constexpr):
    """Each lane's neighbour, by a shuffle between registers."""
    lanes = (tl.arange(0, LANES)[None, :] + distance) & (LANES - 1)
    return tl.gather(values, tl.broadcast_to(lanes, values.shape), 1)


@triton.jit
def _ascend(px, py, above, below, has_right, has_below, tau, ratio):
    """The dual step for one component of the flow."""
    dx, dy = (_beside(above, 1) - above) * has_right, (below - above) * has_below
    divisor = 1 + ratio * tl.sqrt(dx * dx + dy * dy)
    scale = tl.rsqrt(divisor * divisor)
    return (px + tau * dx) * scale, (py + tau * dy) * scale


@triton.jit
def _iterate(above, row, has_right, has_below, constants):
    """Update the flow of `row` and the dual fields of the row above. Returns both, and |Δu|²."""
    tau, ratio, longest_step = constants
    u, v, px, py, qx, qy, terms = row
    u_above, v_above, px_above, py_above, qx_above, qy_above, terms_above = above
    gx, gy, residual, inverse = terms
    step = _clamp((residual + gx * u + gy * v) * inverse, -longest_step, longest_step)
    du = step * gx + (px - _beside(px, -1)) + (py - py_above)
    dv = step * gy + (qx - _beside(qx, -1)) + (qy - qy_above)
    u, v = u + du, v + dv
    p = _ascend(px_above, py_above, u_above, u, has_right, has_below, tau, ratio)
    q = _ascend(qx_above, qy_above, v_above, v, has_right, has_below, tau, ratio)
    finished = (u_above, v_above, p[0], p[1], q[0], q[1], terms_above)
    return (u, v, px, py, qx, qy, terms), finished, du * du + dv * dv


@triton.jit
def _load_row(state, terms, level, x, y):
    _, _, _, _, height, width, pitch = level
    at, plane = y * pitch + x, height * pitch
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return (
        tl.load(state + at, inside, 0.0),
        tl.load(state + plane + at, inside, 0.0),
        tl.load(state + 2 * plane + at, inside, 0.0),
        tl.load(state + 3 * plane + at, inside, 0.0),
        tl.load(terms + at, inside, 0.0),
        tl.load(terms + plane + at, inside, 0.0),
    )


@triton.jit
def _sweep(source, target, terms, level, tile, constants):
    """Several iterations, each a row behind the one before, with those rows in registers.

    Returns the last iteration's Σ|Δu|².
    """
    _, _, _, _, height, width, pitch = level
    x, first_row, rows, owned = tile
    has_right = ((x >= 0) & (x < width - 1)).to(tl.float32)
    zero = tl.zeros(x.shape, tl.float32)
    held = ((zero, zero, zero, zero, zero, zero, (zero, zero, zero, zero)),) * HALO
    change = zero
    loaded = _load_row(source, terms, level, x, first_row - HALO)
    for front in range(-HALO, rows + HALO):
        y = first_row + front
        u, v, p, q, gradient, residual = loaded
        loaded = _load_row(source, terms, level, x, y + 1)
        px, py = _unpack(p)
        qx, qy = _unpack(q)
        gx, gy = _unpack(gradient)
        inverse_length = tl.rsqrt(gx * gx + gy * gy + TINY)
        row = (u, v, px, py, qx, qy, (gx, gy, residual, -inverse_length * inverse_length))
        now_held = ()
        for lag in tl.static_range(HALO):
            has_below = ((y > lag) & (y < height + lag)).to(tl.float32)
            kept, row, moved = _iterate(held[lag], row, has_right, has_below, constants)
            now_held = now_held + (kept,)
        held = now_held
        counted = (front >= HALO - 1) & (front < rows + HALO - 1)
        change += tl.where(counted & (y < height + HALO - 1), moved, 0.0)
        at, plane = (y - HALO) * pitch + x, height * pitch
        mine = owned & (front >= HALO) & (y < height + HALO)
        tl.store(target + at, row[0], mine)
        tl.store(target + plane + at, row[1], mine)
        tl.store(target + 2 * plane + at, _pack(row[2], row[3]), mine)
        tl.store(target + 3 * plane + at, _pack(row[4], row[5]), mine)
    return tl.sum(tl.where(owned, change, 0.0))


@_kernel
def advance(
    pictures, state, terms, log, step, pairs, pitch,
    picture_height, picture_width, top, left, height, width,
    warps, sweeps, tolerance, tau, theta, longest_step,
    ROWS: tl.constexpr, STRIPS: tl.constexpr,
):  # fmt: skip
    """Take each pair one step along its own schedule: a warp, a sweep, or nothing once it is done.

    Every program of a pair reads the same entry of the log, and so decides alike.
    """
    programs = tl.num_programs(0) // pairs
    pair, program = (tl.program_id(0) // programs).to(tl.int64), tl.program_id(0) % programs
    entry = log + (step.to(tl.int64) * pairs + pair) * 4
    next_entry = entry + pairs * 4
    warp, sweep, side = tl.load(entry + WARP), tl.load(entry + SWEEP), tl.load(entry + SIDE)
    settled = (sweep > 0) & (tl.load(entry + CHANGE) <= tolerance * CHANGE_UNITS)
    warp_over = (warp == 0) | settled | (sweep == sweeps)
    level_over = warp_over & ((warp == warps) | (settled & (sweep == 1)))

    strips = tl.cdiv(width, OWNED)
    strip = program * STRIPS + tl.arange(0, STRIPS)[:, None]
    lane = tl.arange(0, LANES)[None, :] - HALO
    x = strip % strips * OWNED + lane
    tile = (x, strip // strips * ROWS, ROWS, (lane >= 0) & (lane < OWNED) & (x < width))
    level = (picture_height, picture_width, top, left, height, width, pitch)
    plane = height * pitch
    source = state + (2 * pair + side) * 4 * plane
    terms += pair * 2 * plane

    if not warp_over:
        sweep, side = sweep + 1, 1 - side
        target = state + (2 * pair + side) * 4 * plane
        change = _sweep(source, target, terms, level, tile, (tau, tau / theta, longest_step))
        tl.atomic_add(next_entry + CHANGE, (change * CHANGE_UNITS).to(tl.int64), sem="relaxed")
    elif not level_over:
        warp, sweep = warp + 1, sweep * 0
        first = pictures + pair * (picture_height + 2 * BORDER) * (picture_width + 2 * BORDER)
        _linearise(first, source, terms, level, program, programs, STRIPS * LANES)
    if program == 0:
        tl.store(next_entry + WARP, warp)
        tl.store(next_entry + SWEEP, sweep)
        tl.store(next_entry + SIDE, side)
