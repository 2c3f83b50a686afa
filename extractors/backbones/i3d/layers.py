"""I3D's layers, as both implementations take them: batch norm folded, and every stride at 1."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from extractors.backbones.checkpoints import blaming, random_weight, read_checkpoint

Size = tuple[int, ...]
"""Along time, height and width."""

_STEM = "Conv3d_1a_7x7"
_BATCH_NORM_EPSILON = 1e-3
MID_GREY = 127.5


@dataclass(frozen=True)
class Conv:
    """A convolution with a stride of 1 that keeps the size, followed by ReLU."""

    weight: Tensor
    bias: Tensor


@dataclass(frozen=True)
class Pool:
    """A max pool."""

    window: Size
    stride: Size

    def padding(self, size: Size) -> Size:
        """What TensorFlow's SAME puts before each axis. Of an odd total, more goes after."""
        axes = zip(size, self.window, self.stride, strict=True)
        return tuple(max(window - (length % step or step), 0) // 2 for length, window, step in axes)

    def output_size(self, size: Size) -> Size:
        return tuple(-(-length // step) for length, step in zip(size, self.stride, strict=True))


@dataclass(frozen=True)
class Mixed:
    """An Inception block: b0, b1b∘b1a, b2b∘b2a and b3b∘BRANCH_POOL, side by side."""

    b0: Conv
    b1a: Conv
    b1b: Conv
    b2a: Conv
    b2b: Conv
    b3b: Conv


@dataclass(frozen=True)
class Layers:
    stem: Conv
    """4×4×4, padded by 1 before and 2 after, over cells of 2×2×2 pixels laid out as channels.

    It takes RGB as bytes less MID_GREY, which bfloat16 holds exactly.
    """
    body: tuple[Conv | Pool | Mixed, ...]
    logits: Conv


BRANCH_POOL = Pool((3, 3, 3), (1, 1, 1))

# After the stem: pools, and by name the (width, kernel) of convolutions and the widths of blocks.
_BODY: tuple[Pool | tuple[str, tuple[int, ...]], ...] = (
    Pool((1, 3, 3), (1, 2, 2)),
    ("Conv3d_2b_1x1", (64, 1)),
    ("Conv3d_2c_3x3", (192, 3)),
    Pool((1, 3, 3), (1, 2, 2)),
    ("Mixed_3b", (64, 96, 128, 16, 32, 32)),
    ("Mixed_3c", (128, 128, 192, 32, 96, 64)),
    Pool((3, 3, 3), (2, 2, 2)),
    ("Mixed_4b", (192, 96, 208, 16, 48, 64)),
    ("Mixed_4c", (160, 112, 224, 24, 64, 64)),
    ("Mixed_4d", (128, 128, 256, 24, 64, 64)),
    ("Mixed_4e", (112, 144, 288, 32, 64, 64)),
    ("Mixed_4f", (256, 160, 320, 32, 128, 128)),
    Pool((2, 2, 2), (2, 2, 2)),
    ("Mixed_5b", (256, 160, 320, 32, 128, 128)),
    ("Mixed_5c", (384, 192, 384, 48, 128, 128)),
)


def load_layers(path: Path | None, stream: str) -> Layers:
    """From a state dictionary of the pytorch-i3d port, or seeded at random without a path."""
    if path is None:
        return _assemble(partial(_random_conv, np.random.default_rng(0)), stream)
    with blaming(path, f"Inception-I3D {stream}"):
        return _assemble(partial(_folded_conv, read_checkpoint(path)), stream)


def _assemble(make_conv: Callable[[str, Size], Conv], stream: str) -> Layers:
    def conv(name: str, inputs: int, outputs: int, kernel: int = 1) -> Conv:
        return make_conv(name, (outputs, inputs, kernel, kernel, kernel))

    stem = conv(_STEM, 3 if stream == "rgb" else 2, 64, 7)
    # A stride of 2 over 7 taps is a stride of 1 over 4 cells of two taps, the eighth being 0.
    cells = F.pad(stem.weight, (0, 1) * 3).reshape(64, -1, 4, 2, 4, 2, 4, 2)
    stem_weight = cells.permute(0, 3, 5, 7, 1, 2, 4, 6).reshape(64, -1, 4, 4, 4)
    if stream == "rgb":
        stem_weight /= MID_GREY

    body: list[Conv | Pool | Mixed] = []
    width = 64
    for row in _BODY:
        match row:
            case Pool():
                body.append(row)
            case name, (outputs, kernel):
                body.append(conv(name, width, outputs, kernel))
                width = outputs
            case name, (b0, b1a, b1b, b2a, b2b, b3b):
                block = Mixed(
                    conv(f"{name}.b0", width, b0),
                    conv(f"{name}.b1a", width, b1a),
                    conv(f"{name}.b1b", b1a, b1b, 3),
                    conv(f"{name}.b2a", width, b2a),
                    conv(f"{name}.b2b", b2a, b2b, 3),
                    conv(f"{name}.b3b", width, b3b),
                )
                body.append(block)
                width = b0 + b1b + b2b + b3b
    return Layers(Conv(stem_weight, stem.bias), tuple(body), conv("logits", width, 400))


def _folded_conv(state: dict[str, Any], name: str, shape: Size) -> Conv:
    def read(key: str) -> Tensor:
        if f"{name}.{key}" not in state:
            raise ValueError(f"it has no {name}.{key}")
        return state[f"{name}.{key}"].float()

    weight = read("conv3d.weight")
    # A checkpoint fine-tuned on other classes still gives features.
    if name == "logits":
        return Conv(weight, read("conv3d.bias"))
    if weight.shape != shape:
        raise ValueError(f"{name} has the shape {tuple(weight.shape)}, not {shape}")
    scale = read("bn.weight") * torch.rsqrt(read("bn.running_var") + _BATCH_NORM_EPSILON)
    bias = read("bn.bias") - read("bn.running_mean") * scale
    return Conv(weight * scale.view(-1, 1, 1, 1, 1), bias)


def _random_conv(rng: np.random.Generator, name: str, shape: Size) -> Conv:
    """Scaled so that features come out about as large as trained ones."""
    weight = random_weight(rng, shape, gain=1.3)
    if name == _STEM and shape[1] == 2:
        weight *= 8  # Most flow is a small part of its range.
    elif name == _STEM:
        # Half the filters see only the change between two frames, or looks would drown out motion.
        change, looks = weight.chunk(2)
        change[:] = change[:, :, :1] * torch.tensor([0, 0, 4, -4, 0, 0, 0]).view(7, 1, 1)
        looks /= 8
    return Conv(weight, torch.zeros(shape[0]))
