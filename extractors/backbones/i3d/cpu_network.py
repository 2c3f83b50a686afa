"""I3D on one core: a fixed list of calls to our own kernels, over memory that is reused."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from math import prod

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from extractors.backbones.i3d import kernels
from extractors.backbones.i3d.intrinsics import BLOCK, ROWS
from extractors.backbones.i3d.layers import (
    BRANCH_POOL,
    MID_GREY,
    Conv,
    Layers,
    Mixed,
    Pool,
    Size,
)
from extractors.backbones.i3d.winograd import transforms

# The scratch space of a convolution is sized for these.
_MOST_POSITIONS = 6**3
_MOST_WINOGRAD_BLOCKS = 6


@dataclass(frozen=True)
class _Volume:
    """Activations (blocks, voxels + 2, 32).

    Padding reads the last voxel but one, which is zero. Tiles that overhang write to the last.
    """

    bits: np.ndarray
    size: Size
    channels: np.ndarray
    """Where each channel lies, since every convolution's outputs start on a new block."""


class CpuI3D:
    """Planned for one size of clip, with even sides. Not for use by two threads at once."""

    def __init__(self, layers: Layers, clip_size: Size, dtype: torch.dtype) -> None:
        self._dtype, self._clip_size = dtype, clip_size
        self._steps: list[Callable[[], object]] = []
        size = tuple(length // 2 for length in clip_size)
        # No activations outgrow the stem's, and no step needs more than three volumes at once.
        largest = _blocks(len(layers.stem.bias)) * (prod(size) + 2) * BLOCK
        self._arenas = [_bits(torch.empty(largest, dtype=dtype)) for _ in range(3)]
        sums = _MOST_POSITIONS * ROWS * BLOCK
        self._tiles = _bits(torch.empty(_MOST_WINOGRAD_BLOCKS * sums, dtype=dtype))
        self._sums = torch.empty(sums, dtype=torch.float32).numpy()

        x = self._input = self._volume(size, [layers.stem.weight.shape[1]])
        for layer in (layers.stem, *layers.body):
            if isinstance(layer, Pool):
                x = self._pool(x, layer)
            elif isinstance(layer, Mixed):
                x = self._mixed(x, layer)
            else:
                out = self._volume(x.size, [len(layer.bias)], x)
                self._convolve(x, [layer], out.bits)
                x = out
        self._output = x

    def __call__(self, clips: Tensor) -> Tensor:
        # The kernels check no bounds.
        if clips.shape[1:] != (*self._clip_size, len(self._input.channels) // 8):
            raise ValueError(f"this network is not planned for clips of shape {clips.shape}")
        return torch.stack([self._features(clip) for clip in clips])

    def _features(self, clip: Tensor) -> Tensor:
        centre = np.float32(MID_GREY if clip.dtype == torch.uint8 else 0)
        kernels.space_to_depth(clip.numpy(), centre, self._input.bits[0])
        for step in self._steps:
            step()
        values = torch.from_numpy(self._output.bits[:, :-2]).view(self._dtype)
        return values.mean(dim=1, dtype=torch.float32).flatten()[self._output.channels]

    def _mixed(self, x: _Volume, block: Mixed) -> _Volume:
        # Side by side in this order, the first three run as one and the last four need no joining.
        convs = [block.b1a, block.b2a, block.b0, block.b1b, block.b2b, block.b3b]
        widths = [len(conv.bias) for conv in convs]
        whole, starts = self._volume(x.size, widths, x), _first_blocks(widths)
        b1a, b2a, _, b1b, b2b, b3b = np.split(whole.bits, starts[1:])
        self._convolve(x, convs[:3], whole.bits[: starts[3]])
        self._convolve(self._pool(x, BRANCH_POOL, whole), [block.b3b], b3b)
        self._convolve(_Volume(b1a, x.size, np.arange(widths[0])), [block.b1b], b1b)
        self._convolve(_Volume(b2a, x.size, np.arange(widths[1])), [block.b2b], b2b)
        return _Volume(whole.bits[starts[2] :], x.size, _places(widths[2:]))

    def _pool(self, x: _Volume, pool: Pool, *in_use: _Volume) -> _Volume:
        size = pool.output_size(x.size)
        out = self._volume(size, [len(x.bits) * BLOCK], x, *in_use)
        sources = _windows(x.size, pool.window, pool.stride, pool.padding(x.size), prod(x.size))
        self._steps.append(partial(kernels.max_pool, x.bits, out.bits, sources[: prod(size)]))
        return replace(out, channels=x.channels)

    def _convolve(self, x: _Volume, convs: Sequence[Conv], out: np.ndarray) -> None:
        taps, voxels = convs[0].weight.shape[-1], prod(x.size)
        edge = _tile_edge(taps, x.size)
        tile, reach = (edge,) * 3, (edge + taps - 1,) * 3
        sources = _windows(x.size, reach, tile, ((taps - 1) // 2,) * 3, outside=voxels)
        targets = _windows(x.size, tile, tile, (0, 0, 0), outside=voxels + 1)
        weight, bias = _pack(convs, x.channels, edge, self._dtype)
        shape = (prod(reach), len(x.bits), ROWS, BLOCK)
        scratch = self._tiles[: prod(shape)].reshape(shape), self._sums
        kernel = kernels.convolution(edge, taps, self._dtype.itemsize)
        self._steps.append(partial(kernel, x.bits, out, sources, targets, weight, bias, *scratch))

    def _volume(self, size: Size, widths: Sequence[int], *in_use: _Volume) -> _Volume:
        """Room for outputs of the given widths, in an arena that holds nothing still in use."""
        arena = next(
            arena
            for arena in self._arenas
            if not any(np.may_share_memory(arena, volume.bits) for volume in in_use)
        )
        shape = (sum(map(_blocks, widths)), prod(size) + 2, BLOCK)
        bits = arena[: prod(shape)].reshape(shape)
        self._steps.append(partial(bits[:, -2].fill, 0))
        return _Volume(bits, size, _places(widths))


def _tile_edge(taps: int, size: Size) -> int:
    """Larger tiles than these would overhang, or, in the stem, lose too much in bfloat16."""
    if taps == 1:
        return 1
    return 4 if taps == 3 and all(length % 4 == 0 for length in size) else 2


def _pack(
    convs: Sequence[Conv], channels: np.ndarray, edge: int, dtype: torch.dtype
) -> tuple[np.ndarray, np.ndarray]:
    """The transformed filters and the biases, in the order in which the kernel reads them."""
    taps = convs[0].weight.shape[-1]
    filters = torch.cat([_whole_blocks(conv.weight.flatten(2)) for conv in convs])
    if channels[-1] >= len(channels):
        spread = filters.new_zeros(len(filters), channels[-1] + 1, taps**3)
        filters = spread.index_copy_(1, torch.from_numpy(channels), filters)
    along_one = transforms(edge, taps).filter
    along_all = torch.from_numpy(np.kron(np.kron(along_one, along_one), along_one)).float()
    blocks = filters.unflatten(0, (-1, BLOCK)).unflatten(2, (-1, 4 // dtype.itemsize))
    blocks = blocks.transpose(1, 2)
    packed = torch.empty(len(blocks), len(along_all), *blocks.shape[1:4], dtype=dtype)
    for block, target in zip(blocks, packed, strict=True):
        target.flatten(1).copy_(along_all @ block.reshape(-1, taps**3).T)
    return _bits(packed), torch.cat([_whole_blocks(conv.bias) for conv in convs]).numpy()


@cache
def _windows(size: Size, window: Size, stride: Size, before: Size, outside: int) -> np.ndarray:
    """The voxel numbers in each window, then windows of `outside` up to a multiple of ROWS."""
    voxels = np.arange(prod(size), dtype=np.uint32).reshape(size)
    padded = np.pad(voxels, list(zip(before, window, strict=True)), constant_values=outside)
    starts = tuple(slice(0, length, step) for length, step in zip(size, stride, strict=True))
    windows = np.lib.stride_tricks.sliding_window_view(padded, window)[starts]
    table = np.ascontiguousarray(windows).reshape(-1, prod(window))
    return np.pad(table, ((0, -len(table) % ROWS), (0, 0)), constant_values=outside)


def _bits(tensor: Tensor) -> np.ndarray:
    """The kernels' view. Memory comes from torch because it starts on a cache line."""
    return tensor.view(torch.uint16 if tensor.itemsize == 2 else torch.uint32).numpy()


def _whole_blocks(rows: Tensor) -> Tensor:
    return F.pad(rows, (0, 0) * (rows.ndim - 1) + (0, -len(rows) % BLOCK))


def _blocks(width: int) -> int:
    return -(-width // BLOCK)


def _first_blocks(widths: Sequence[int]) -> np.ndarray:
    return np.cumsum([0, *map(_blocks, widths[:-1])])


def _places(widths: Sequence[int]) -> np.ndarray:
    starts = BLOCK * _first_blocks(widths)
    return np.concatenate([start + np.arange(n) for start, n in zip(starts, widths, strict=True)])
