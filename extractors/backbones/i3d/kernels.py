"""Winograd convolution and max pooling for the CPU, in Numba.

Activations are (blocks, voxels, 32 channels), and are held as their bits: uint16 for bfloat16 and
uint32 for float32. Tables of voxel numbers say what each window reads and writes, so the kernels
know nothing of sizes, strides or padding. Transforms and sums are always in float32.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numba import njit

from extractors.backbones.i3d.intrinsics import (
    BLOCK,
    LANES,
    ROWS,
    STEP_WORDS,
    at,
    maximum,
    multiply,
    transform_input,
    transform_output,
)


@cache
def convolution(edge: int, taps: int, itemsize: int) -> Callable[..., None]:
    """The kernel for filters of taps³ that makes edge³ outputs at a time."""

    def convolve(
        x: np.ndarray,
        out: np.ndarray,
        sources: np.ndarray,
        targets: np.ndarray,
        weight: np.ndarray,
        bias: np.ndarray,
        tiles: np.ndarray,
        sums: np.ndarray,
    ) -> None:
        """out = ReLU(weight ∗ x + bias).

        sources, targets: the voxels that each tile reads and writes, for a multiple of ROWS tiles.
        weight: (output blocks, positions in a tile, words of input, 32, channels in a 4-byte word).
        tiles (positions, input blocks, ROWS, 32) and sums (positions, ROWS, 32) are scratch space.
        """
        blocks, positions, words, _, word_channels = weight.shape
        position_stride = len(x) * ROWS * BLOCK
        for first in range(0, len(sources), ROWS):
            for channel in range(0, words * word_channels, LANES):
                block, lane = divmod(channel, BLOCK)
                for row in range(ROWS):
                    transform_input(
                        at(x, block * x.shape[1] * BLOCK + lane),
                        at(sources, (first + row) * positions),
                        at(tiles, (block * ROWS + row) * BLOCK + lane),
                        position_stride,
                        edge,
                        taps,
                    )
            for block in range(blocks):
                for position in range(positions):
                    multiply(
                        at(tiles, position * position_stride),
                        at(weight, (block * positions + position) * words * BLOCK * word_channels),
                        at(sums, position * ROWS * BLOCK),
                        words // STEP_WORDS,
                    )
                for start in range(0, ROWS * BLOCK, LANES):
                    row, lane = divmod(start, BLOCK)
                    transform_output(
                        at(sums, start),
                        at(targets, (first + row) * edge**3),
                        at(out, block * out.shape[1] * BLOCK + lane),
                        at(bias, block * BLOCK + lane),
                        edge,
                        taps,
                    )

    # Variants that shared a cache file could be mixed up by workers compiling at the same time.
    convolve.__qualname__ = f"convolve_{edge}_{taps}_{itemsize}"
    return njit(cache=True, nogil=True)(convolve)


@njit(cache=True, nogil=True)
def max_pool(x: np.ndarray, out: np.ndarray, sources: np.ndarray) -> None:
    """Voxel i of `out` is the maximum of the voxels sources[i], none of which is negative."""
    count, window = sources.shape
    for block in range(len(x)):
        for voxel in range(count):
            maximum(
                at(x, block * x.shape[1] * BLOCK),
                at(sources, voxel * window),
                at(out, (block * out.shape[1] + voxel) * BLOCK),
                window,
            )


@njit(cache=True, nogil=True)
def space_to_depth(clip: np.ndarray, centre: np.float32, out: np.ndarray) -> None:
    """Write clip (T, H, W, c) − centre to `out` (voxels, 32), 2×2×2 pixels to a voxel."""
    frames, height, width, channels = clip.shape
    dropped_bits = 32 - 8 * out.itemsize
    rounding = (1 << dropped_bits) >> 1
    for t in range(frames):
        for y in range(height):
            first = (t // 2 * (height // 2) + y // 2) * (width // 2)
            for part in range(2 * channels):
                pixels = clip[t, y, part // channels :: 2, part % channels]
                cells = out[first:, (t % 2 * 2 + y % 2) * 2 * channels + part]
                for x in range(width // 2):
                    bits = np.float32(pixels[x] - centre).view(np.uint32)
                    cells[x] = (bits + rounding) >> dropped_bits
