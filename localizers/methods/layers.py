"""Layers and rules that the methods share."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


class TemporalConv(nn.Module):
    """A zero-padded convolution of kernel 3 over sequences that are given as indices of rows."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(3 * inputs)
        self.weight = nn.Parameter(torch.empty(3, outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound))

    def forward(self, rows: Tensor, index: Tensor) -> Tensor:
        """(N, inputs) rows and a (B, T) index give one output for each position that has a row.

        The kernel is three projections, so a row that repeats is projected only once.
        """
        projected = functional.linear(rows, self.weight.flatten(0, 1).to(rows.dtype))
        taps = tap_indices(index)[index >= 0]
        gathered = functional.embedding(taps.clamp(min=0), projected.view(3 * len(rows), -1))
        return (gathered * (taps >= 0)[..., None]).sum(dim=1) + self.bias.to(rows.dtype)


def tap_indices(index: Tensor) -> Tensor:
    """(B, T, 3): which of the 3N projections each position sums. Padding is negative."""
    neighbours = functional.pad(index, (1, 1), value=-1).unfold(1, 3, 1)
    return (3 * neighbours + torch.arange(3, device=index.device)).contiguous()


def dropout_mask(
    shape: tuple[int, ...], rate: float, random: np.random.Generator, device: torch.device
) -> tuple[Tensor, float]:
    """Bytes that are 1 for the values to keep, and the factor that restores their mean.

    One random byte per value is many times quicker than torch's dropout on a CPU. It rounds the
    rate to a 256th.
    """
    level, size = round(256 * rate), math.prod(shape)
    noise = random.bit_generator.random_raw(math.ceil(size / 8)).view(np.uint8)[:size]
    np.greater_equal(noise, level, out=noise.view(bool))
    return torch.from_numpy(noise).view(shape).to(device), 256 / (256 - level)


def uniform(shape: tuple[int, ...], random: np.random.Generator, device: torch.device) -> Tensor:
    return torch.from_numpy(random.random(shape, np.float32)).to(device)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of the values where the mask is set, or zero if it is nowhere."""
    return (values * mask).sum() / mask.sum().clamp(min=1)


def likely_classes(probabilities: np.ndarray, threshold: float) -> list[int]:
    """The classes that reach the threshold, or else the best one."""
    return np.flatnonzero(probabilities >= threshold).tolist() or [int(probabilities.argmax())]
