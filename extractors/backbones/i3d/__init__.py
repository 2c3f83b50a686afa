"""Inception-I3D (Carreira and Zisserman, 2017), up to the average of `Mixed_5c`."""

import torch

from extractors.backbones import BACKBONES, Network
from extractors.backbones.i3d.layers import load_layers
from extractors.recipe import SNIPPET_FRAMES
from extractors.weights import Weights


def cpu_dtype() -> torch.dtype:
    from extractors.backbones.i3d.intrinsics import compiles_for

    return torch.bfloat16 if compiles_for("avx512bf16") else torch.float32


def load_network(
    weights: Weights, stream: str, device: torch.device, dtype: torch.dtype
) -> Network:
    layers = load_layers(weights.checkpoint(stream), stream)
    if device.type == "cuda":
        from extractors.backbones.i3d.gpu_network import GpuI3D

        return GpuI3D(layers, device, dtype)

    from extractors.backbones.i3d.cpu_network import CpuI3D

    side = BACKBONES[weights.backbone].crop_size
    return CpuI3D(layers, (SNIPPET_FRAMES, side, side), dtype)


def load_classifier(weights: Weights) -> tuple[torch.Tensor, torch.Tensor]:
    logits = load_layers(weights.checkpoint("rgb"), "rgb").logits
    return logits.weight.flatten(1), logits.bias
