"""TV-L1's warps and iterations on a GPU.

The flow is (u, v). Its dual fields, (px, py) for u and (qx, qy) for v, are stored times θ. They and
the gradient lie in memory as pairs of float16; all arithmetic is float32.

Loops use `while`, since Triton 3.6 cannot interpret a range of tensors under NumPy 2.4.
"""

# Triton reads annotations as its own types, so kernels go without.
# mypy: allow-untyped-defs

import triton
import triton.language as tl

from extractors.flow import pyramid
from extractors.flow.triton_pictures import BORDER, clamp, kernel, sample

TINY = tl.constexpr(pyramid.TINY)
LANES = tl.constexpr(32)
COLUMNS = tl.constexpr(2 * LANES.value)
"""The width of a tile. Each thread has two neighbouring columns."""
HALO = tl.constexpr(pyramid.SWEEP_ITERATIONS)
"""Each iteration spoils one more pixel at each edge of a tile."""
OWNED = tl.constexpr(COLUMNS.value - 2 * HALO.value)
SECTOR = tl.constexpr(8)
"""Rows are padded with zeros to whole 32-byte sectors."""

# The log has these four fields for each step and pair.
WARP, SWEEP, SIDE, CHANGE = map(tl.constexpr, range(4))
CHANGE_UNITS = tl.constexpr(2.0**20)
"""Tiles add up their change as integers, so that their order cannot move a stop."""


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
def _linearise(first, state, terms, level, program, programs, BLOCK: tl.constexpr):
    """Warp the picture after `first` by the flow, so that ρ = residual + g·(u, v)."""
    picture_height, picture_width, top, left, height, width, pitch = level
    stride, plane = picture_width + 2 * BORDER, height * pitch
    first += (stride + 1) * BORDER
    second = first + (picture_height + 2 * BORDER) * stride
    start = program * BLOCK
    while start < plane:
        at = start + tl.arange(0, BLOCK)
        y, x = at // pitch, at % pitch
        mine = (y < height) & (x < width)
        u, v = tl.load(state + at, mine, 0.0), tl.load(state + plane + at, mine, 0.0)
        xs = clamp(left + x + u, -0.5, picture_width - 0.5)
        ys = clamp(top + y + v, -0.5, picture_height - 0.5)
        warped, gx, gy = sample(second, stride, xs, ys)
        # Points that leave the picture have nothing to match.
        gradient = tl.where((xs == left + x + u) & (ys == top + y + v), _pack(gx, gy), 0.0)
        gx, gy = _unpack(gradient)
        unwarped = tl.load(first + ((top + y) * stride + left + x), mine, 0.0)
        tl.store(terms + at, gradient, mine)
        tl.store(terms + plane + at, warped - unwarped - gx * u - gy * v, mine)
        start += programs * BLOCK


@triton.jit
def _beside(values, distance: tl.constexpr):
    """Each pixel's neighbour to the left (−1) or right (1), with one shuffle for two pixels."""
    even, odd = tl.split(tl.reshape(values, (values.shape[0], LANES, 2)))
    lanes = tl.broadcast_to((tl.arange(0, LANES)[None, :] + distance) & (LANES - 1), even.shape)
    if distance < 0:
        neighbours = tl.join(tl.gather(odd, lanes, 1), even)
    else:
        neighbours = tl.join(odd, tl.gather(even, lanes, 1))
    return tl.reshape(neighbours, values.shape)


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
    step = clamp((residual + gx * u + gy * v) * inverse, -longest_step, longest_step)
    du = step * gx + (px - _beside(px, -1)) + (py - py_above)
    dv = step * gy + (qx - _beside(qx, -1)) + (qy - qy_above)
    u, v = u + du, v + dv
    p = _ascend(px_above, py_above, u_above, u, has_right, has_below, tau, ratio)
    q = _ascend(qx_above, qy_above, v_above, v, has_right, has_below, tau, ratio)
    finished = (u_above, v_above, p[0], p[1], q[0], q[1], terms_above)
    return (u, v, px, py, qx, qy, terms), finished, du * du + dv * dv


@triton.jit
def _load_row(state, terms, level, x, y):
    _, _, _, _, height, _, pitch = level
    at, plane = y * pitch + x, height * pitch
    inside = (x >= 0) & (x < pitch) & (y >= 0) & (y < height)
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
    held = ()
    for _ in tl.static_range(HALO):
        held += ((zero, zero, zero, zero, zero, zero, (zero, zero, zero, zero)),)
    change = zero
    loaded = _load_row(source, terms, level, x, first_row - HALO)
    front = rows * 0 - HALO
    while front < rows + HALO:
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
            now_held += (kept,)
        held = now_held
        counted = (front >= HALO - 1) & (front < rows + HALO - 1)
        change += tl.where(counted & (y < height + HALO - 1), moved, 0.0)
        at, plane = (y - HALO) * pitch + x, height * pitch
        mine = owned & (front >= HALO) & (y < height + HALO)
        tl.store(target + at, row[0], mine)
        tl.store(target + plane + at, row[1], mine)
        tl.store(target + 2 * plane + at, _pack(row[2], row[3]), mine)
        tl.store(target + 3 * plane + at, _pack(row[4], row[5]), mine)
        front += 1
    return tl.sum(tl.where(owned, change, 0.0))


@kernel
def advance(
    pictures, state, terms, log, step, pairs, rows,
    picture_height, picture_width, top, left, height, width,
    warps, sweeps, tolerance, tau, theta, longest_step,
    TILES: tl.constexpr,
):  # fmt: skip
    """Take each pair one step along its own schedule: a warp, a sweep, or nothing once it is done.

    Every program of a pair reads the same entry of the log, and so decides alike.
    """
    programs = tl.num_programs(0) // pairs
    pair, program = (tl.program_id(0) // programs).to(tl.int64), tl.program_id(0) % programs
    entry = log + (step * pairs + pair) * 4
    next_entry = entry + pairs * 4
    warp, sweep, side = tl.load(entry + WARP), tl.load(entry + SWEEP), tl.load(entry + SIDE)
    settled = (sweep > 0) & (tl.load(entry + CHANGE) <= tolerance * CHANGE_UNITS)
    warp_over = (warp == 0) | settled | (sweep == sweeps)
    level_over = warp_over & ((warp == warps) | (settled & (sweep == 1)))

    pitch = tl.cdiv(width, SECTOR) * SECTOR
    across = tl.cdiv(width, OWNED)
    number = program * TILES + tl.arange(0, TILES)[:, None]
    lane = tl.arange(0, COLUMNS)[None, :] - HALO
    x = number % across * OWNED + lane
    tile = (x, number // across * rows, rows, (lane >= 0) & (lane < OWNED) & (x < pitch))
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
        # Four pixels for each thread, so that their loads overlap.
        _linearise(first, source, terms, level, program, programs, TILES * LANES * 4)
    if program == 0:
        tl.store(next_entry + WARP, warp)
        tl.store(next_entry + SWEEP, sweep)
        tl.store(next_entry + SIDE, side)
