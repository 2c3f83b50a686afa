"""I3D on a GPU: cuDNN's convolutions on channels-last activations."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from extractors.backbones.i3d.layers import BRANCH_POOL, MID_GREY, Conv, Layers, Mixed, Pool

Step = Callable[[Tensor], Tensor]
"""On activations (n, channels, T, H, W)."""


class GpuI3D:
    def __init__(self, layers: Layers, device: torch.device, dtype: torch.dtype) -> None:
        self._device, self._dtype = device, dtype
        self._steps = [self._conv(layers.stem, padding=0), *map(self._step, layers.body)]

    def __call__(self, clips: Tensor) -> Tensor:
        x = self._cells(clips)
        for step in self._steps:
            x = step(x)
        return x.mean((2, 3, 4), dtype=torch.float32)

    def _cells(self, clips: Tensor) -> Tensor:
        """The stem's input, with its uneven padding."""
        n, frames, height, width, channels = clips.shape
        size = frames // 2, height // 2, width // 2
        padded = (n, *(length + 3 for length in size), 2, 2, 2, channels)
        cells = torch.zeros(padded, dtype=self._dtype, device=self._device)
        pixels = clips.reshape(n, size[0], 2, size[1], 2, size[2], 2, channels)
        centre = MID_GREY if clips.dtype == torch.uint8 else 0
        torch.sub(pixels.permute(0, 1, 3, 5, 2, 4, 6, 7), centre, out=cells[:, 1:-2, 1:-2, 1:-2])
        return cells.flatten(4).permute(0, 4, 1, 2, 3)

    def _step(self, layer: Conv | Pool | Mixed) -> Step:
        if isinstance(layer, Pool):
            return partial(_max_pool, pool=layer)
        if isinstance(layer, Conv):
            return self._conv(layer, padding=layer.weight.shape[-1] // 2)
        b0, b1a, b1b, b2a, b2b, b3b = map(self._step, vars(layer).values())
        return lambda x: torch.cat(
            [b0(x), b1b(b1a(x)), b2b(b2a(x)), b3b(_max_pool(x, BRANCH_POOL))], dim=1
        )

    def _conv(self, conv: Conv, padding: int) -> Step:
        weight = conv.weight.to(self._device, self._dtype, memory_format=torch.channels_last_3d)
        bias = conv.bias.to(self._device, self._dtype)
        return lambda x: F.conv3d(x, weight, bias, padding=padding).relu_()


def _max_pool(x: Tensor, pool: Pool) -> Tensor:
    """Rounding the size up adds SAME's extra padding at the end, without a padded copy."""
    return F.max_pool3d(x, pool.window, pool.stride, pool.padding(x.shape[2:]), ceil_mode=True)
