"""I3D on torch's own convolutions, channels-last: for GPUs, and processors of any kind."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from extractors.backbones.i3d.layers import (
    BRANCH_POOL,
    Conv,
    Layers,
    Mixed,
    Pool,
    same_padding,
    space_to_depth,
)

Step = Callable[[Tensor], Tensor]
"""On activations (n, channels, T, H, W), stored channels-last."""


class TorchI3D:
    def __init__(self, layers: Layers, device: torch.device, dtype: torch.dtype) -> None:
        self._device, self._dtype = device, dtype
        self._steps = [self._conv(layers.stem, padding=0), *map(self._step, layers.body)]

    def __call__(self, clips: Tensor) -> Tensor:
        n, frames, height, width, channels = clips.shape
        padded = (n, frames // 2 + 3, height // 2 + 3, width // 2 + 3, 8 * channels)
        cells = torch.zeros(padded, dtype=self._dtype, device=self._device)
        space_to_depth(clips, cells[:, 1:-2, 1:-2, 1:-2])
        x = cells.permute(0, 4, 1, 2, 3)
        for step in self._steps:
            x = step(x)
        return x.mean((2, 3, 4), dtype=torch.float32)

    def _step(self, layer: Conv | Pool | Mixed) -> Step:
        if isinstance(layer, Pool):
            return partial(max_pool, pool=layer)
        if isinstance(layer, Conv):
            return self._conv(layer, padding=layer.weight.shape[-1] // 2)
        b0, b1a, b1b, b2a, b2b, b3b = map(self._step, vars(layer).values())
        return lambda x: torch.cat(
            [b0(x), b1b(b1a(x)), b2b(b2a(x)), b3b(max_pool(x, BRANCH_POOL))], dim=1
        )

    def _conv(self, conv: Conv, padding: int) -> Step:
        weight = conv.weight.to(self._device, self._dtype, memory_format=torch.channels_last_3d)
        bias = conv.bias.to(self._device, self._dtype)
        return lambda x: F.conv3d(x, weight, bias, padding=padding).relu_()


def max_pool(x: Tensor, pool: Pool) -> Tensor:
    """One axis at a time. Unlike torch's pool, this keeps no indices and needs no padded copy."""
    for axis, window, stride in zip((2, 3, 4), pool.window, pool.stride, strict=True):
        if window == 1:
            continue
        before, _ = same_padding(x.shape[axis], window, stride)
        lines = x.movedim(axis, 0)
        result = lines[::stride].clone()
        for shift in range(-before, window - before):
            if shift > 0:
                taps = lines[shift::stride]
                result[: len(taps)].clamp_min_(taps)
            elif shift < 0:
                result[1:].clamp_min_(lines[stride + shift :: stride][: len(result) - 1])
        x = result.movedim(0, axis)
    return x
