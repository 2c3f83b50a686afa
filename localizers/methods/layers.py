"""Layers and rules that the methods share."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from localizers.settings import Settings


def training_dtype(settings: Settings, device: torch.device) -> torch.dtype:
    """The type of the large products in training. Inference is always in float32."""
    if settings.precision != "auto":
        return getattr(torch, settings.precision)
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


class TemporalConv(nn.Module):
    """A zero-padded convolution of kernel 3 over sequences that are given as indices of rows.

    It is three projections of each snippet, so a snippet that repeats is projected only once.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(3 * inputs)
        self.weight = nn.Parameter(torch.empty(3, outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound))

    def forward(self, rows: Tensor, index: Tensor) -> Tensor:
        """(N, inputs) rows and a (B, T) index give one output for each position that has a row."""
        projected = functional.linear(rows, self.weight.flatten(0, 1).to(rows.dtype))
        neighbours = functional.pad(index, (1, 1), value=-1).unfold(1, 3, 1)[index >= 0]
        taps = 3 * neighbours.clamp(min=0) + torch.arange(3, device=index.device)
        summed = functional.embedding_bag(
            taps,
            projected.view(3 * len(rows), -1),
            mode="sum",
            per_sample_weights=(neighbours >= 0).to(rows.dtype),
        )
        return summed + self.bias.to(rows.dtype)


def dropout_mask(like: Tensor, rate: float, random: np.random.Generator) -> tuple[Tensor, float]:
    """Which values to keep, and the factor that restores their mean.

    One random byte per value is many times quicker than torch's dropout on a CPU. It rounds the
    rate to a 256th.
    """
    level = round(256 * rate)
    noise = random.bit_generator.random_raw(math.ceil(like.numel() / 8)).view(np.uint8)
    keep = torch.from_numpy((noise[: like.numel()] >= level).view(np.uint8))
    return keep.view(like.shape).to(like.device).to(like.dtype), 256 / (256 - level)


def uniform(shape: tuple[int, ...], random: np.random.Generator, device: torch.device) -> Tensor:
    return torch.from_numpy(random.random(shape, np.float32)).to(device)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of the values where the mask is set, or zero if it is nowhere."""
    return (values * mask).sum() / mask.sum().clamp(min=1)


def likely_classes(probabilities: np.ndarray, threshold: float) -> list[int]:
    """The classes that reach the threshold, or else the best one."""
    return np.flatnonzero(probabilities >= threshold).tolist() or [int(probabilities.argmax())]
