"""Inception-I3D (Carreira and Zisserman, 2017), up to the average of `Mixed_5c`."""

import torch

from extractors.backbones import Network
from extractors.backbones.i3d.layers import load_layers
from extractors.backbones.i3d.torch_network import TorchI3D
from extractors.weights import Weights


def load_network(
    weights: Weights, stream: str, device: torch.device, dtype: torch.dtype
) -> Network:
    return TorchI3D(load_layers(weights.checkpoint(stream), stream), device, dtype)


def load_classifier(weights: Weights) -> tuple[torch.Tensor, torch.Tensor]:
    logits = load_layers(weights.checkpoint("rgb"), "rgb").logits
    return logits.weight.flatten(1), logits.bias
