"""Inception-I3D in the form of the common PyTorch port: eager float32, layer by layer.

It is the baseline of the benchmarks and the reference of the tests, so it shares no code with
`extractors`.
"""

import math
from pathlib import Path

import torch
from torch.nn import functional as F

# The widths of b0, b1a, b1b, b2a, b2b and b3b: Table 1 of Szegedy et al., 2015.
_BLOCKS = """
    3b  64  96 128 16  32  32    3c 128 128 192 32  96  64    4b 192  96 208 16  48  64
    4c 160 112 224 24  64  64    4d 128 128 256 24  64  64    4e 112 144 288 32  64  64
    4f 256 160 320 32 128 128    5b 256 160 320 32 128 128    5c 384 192 384 48 128 128
"""


def write_random_checkpoints(folder: Path) -> None:
    """Untrained stand-ins for both published files, with their names, keys and old file format."""
    generator = torch.Generator().manual_seed(0)

    def uniform(low: float, high: float, *shape: int) -> torch.Tensor:
        return torch.empty(shape).uniform_(low, high, generator=generator)

    def unit(name: str, inputs: int, outputs: int, taps: int = 1) -> dict[str, torch.Tensor]:
        # Variances near ε, so that a wrong ε shows.
        bound = math.sqrt(6 * 0.005 / (inputs * taps**3))
        return {
            f"{name}.conv3d.weight": uniform(-bound, bound, outputs, inputs, taps, taps, taps),
            f"{name}.bn.running_mean": uniform(-0.01, 0.01, outputs),
            f"{name}.bn.running_var": uniform(0.002, 0.008, outputs),
            f"{name}.bn.weight": uniform(0.8, 1.2, outputs),
            f"{name}.bn.bias": uniform(-0.1, 0.1, outputs),
        }

    state, width = unit("Conv3d_2b_1x1", 64, 64) | unit("Conv3d_2c_3x3", 64, 192, 3), 192
    for block, *widths in zip(*[iter(_BLOCKS.split())] * 7, strict=True):
        name, (b0, b1a, b1b, b2a, b2b, b3b) = f"Mixed_{block}", map(int, widths)
        state |= unit(f"{name}.b0", width, b0) | unit(f"{name}.b3b", width, b3b)
        state |= unit(f"{name}.b1a", width, b1a) | unit(f"{name}.b1b", b1a, b1b, 3)
        state |= unit(f"{name}.b2a", width, b2a) | unit(f"{name}.b2b", b2a, b2b, 3)
        width = b0 + b1b + b2b + b3b
    state["logits.conv3d.weight"] = uniform(-0.1, 0.1, 400, width, 1, 1, 1)
    state["logits.conv3d.bias"] = uniform(-1, 1, 400)
    for stream, channels in (("rgb", 3), ("flow", 2)):
        torch.save(
            state | unit("Conv3d_1a_7x7", channels, 64, 7),
            folder / f"{stream}_imagenet.pt",
            _use_new_zipfile_serialization=False,
        )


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
