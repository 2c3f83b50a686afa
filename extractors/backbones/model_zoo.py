"""pytorchvideo's Kinetics-400 networks, up to the layer before their classifier."""

import warnings
from typing import Any

import torch
from torch import Tensor

from extractors.backbones import Network
from extractors.backbones.checkpoints import blaming, read_checkpoint
from extractors.recipe import SNIPPET_FRAMES
from extractors.weights import Weights

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # Its use of TorchScript.
    from pytorchvideo.models import hub

_MEAN, _DEVIATION = 0.45, 0.225
_BUILDERS_AND_FRAMES = {"i3d-r50": (hub.i3d_r50, 8), "x3d-m": (hub.x3d_m, 16)}


def cpu_dtype() -> torch.dtype:
    return torch.float32


def load_network(
    weights: Weights, stream: str, device: torch.device, dtype: torch.dtype
) -> Network:
    model = _load_model(weights).to(device, dtype, memory_format=torch.channels_last_3d)
    head = model.blocks[-1]
    head.proj = head.activation = None
    step = SNIPPET_FRAMES // _BUILDERS_AND_FRAMES[weights.backbone][1]

    def network(clips: Tensor) -> Tensor:
        x = (clips[:, ::step] / 255 - _MEAN) / _DEVIATION
        return model(x.permute(0, 4, 1, 2, 3).to(dtype)).float()

    return network


def load_classifier(weights: Weights) -> tuple[Tensor, Tensor]:
    classifier = _load_model(weights).blocks[-1].proj
    return classifier.weight, classifier.bias


def _load_model(weights: Weights) -> Any:
    build, _ = _BUILDERS_AND_FRAMES[weights.backbone]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = build(pretrained=False)
    if path := weights.checkpoint("rgb"):
        with blaming(path, weights.backbone):
            model.load_state_dict(read_checkpoint(path)["model_state"])
    return model.eval().requires_grad_(False)
