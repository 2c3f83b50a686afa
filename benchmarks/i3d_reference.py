"""Inception-I3D in the form of the common PyTorch port: eager float32, layer by layer.

It is the baseline of the benchmarks and the reference of the tests, so it shares no code with
`extractors`.
"""

import math

import torch
from torch.nn import functional as F


@torch.inference_mode()
def reference_features(state: dict[str, torch.Tensor], clips: torch.Tensor) -> torch.Tensor:
    """Features (n, 1024) of clips (n, 16, H, W, channels): RGB bytes, or flow in [-1, 1]."""

    def pad(x: torch.Tensor, window: tuple[int, ...], stride: tuple[int, ...]) -> torch.Tensor:
        amounts: list[int] = []
        for size, taps, step in zip(x.shape[2:], window, stride, strict=True):
            total = max((math.ceil(size / step) - 1) * step + taps - size, 0)
            amounts = [total // 2, total - total // 2, *amounts]
        return F.pad(x, amounts)

    def pool(x: torch.Tensor, window: tuple[int, ...], stride: tuple[int, ...]) -> torch.Tensor:
        return F.max_pool3d(pad(x, window, stride), window, stride)

    def unit(name: str, x: torch.Tensor, stride: int = 1) -> torch.Tensor:
        weight = state[f"{name}.conv3d.weight"]
        x = F.conv3d(pad(x, weight.shape[2:], (stride,) * 3), weight, stride=stride)
        keys = ("running_mean", "running_var", "weight", "bias")
        mean, variance, scale, shift = (state[f"{name}.bn.{key}"] for key in keys)
        return F.relu(F.batch_norm(x, mean, variance, scale, shift, eps=1e-3))

    def mixed(x: torch.Tensor, *blocks: str) -> torch.Tensor:
        for block in blocks:
            name = f"Mixed_{block}"
            branches = [
                unit(f"{name}.b0", x),
                unit(f"{name}.b1b", unit(f"{name}.b1a", x)),
                unit(f"{name}.b2b", unit(f"{name}.b2a", x)),
                unit(f"{name}.b3b", pool(x, (3, 3, 3), (1, 1, 1))),
            ]
            x = torch.cat(branches, dim=1)
        return x

    x = clips / 127.5 - 1 if clips.dtype == torch.uint8 else clips
    x = unit("Conv3d_1a_7x7", x.permute(0, 4, 1, 2, 3).contiguous(), stride=2)
    x = unit("Conv3d_2c_3x3", unit("Conv3d_2b_1x1", pool(x, (1, 3, 3), (1, 2, 2))))
    x = mixed(pool(x, (1, 3, 3), (1, 2, 2)), "3b", "3c")
    x = mixed(pool(x, (3, 3, 3), (2, 2, 2)), "4b", "4c", "4d", "4e", "4f")
    x = mixed(pool(x, (2, 2, 2), (2, 2, 2)), "5b", "5c")
    return x.mean(dim=(2, 3, 4))
