"""Training batches. Each depends on the seed and the step alone, so resuming needs no state."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from localizers.records import VideoFeatures


@dataclass(frozen=True)
class Batch:
    """B sequences of up to T snippets, stored as their N distinct rows."""

    rows: Tensor
    """(N, width): the streams side by side."""
    index: Tensor
    """(B, T): the row at each position, or -1 past the end of a short video."""
    labels: Tensor
    """(B, C) of 0 and 1. A video without action has no 1."""
    random: np.random.Generator
    """The source of all chance in this step, the same on every device."""
    progress: float
    """The share of the training that is done."""

    @property
    def valid(self) -> Tensor:
        return self.index >= 0

    def spread(self, values: Tensor) -> Tensor:
        """(N, K) values of rows as (B, T, K) values of positions, zero where there is no row."""
        return (
            torch.nn.functional.embedding(self.index.clamp(min=0), values) * self.valid[..., None]
        )


def batch_members(videos: int, batch_size: int, seed: int, step: int) -> np.ndarray:
    """The videos of one step. Each epoch is a new shuffle."""
    size = min(batch_size, videos)
    epoch, offset = divmod(step * size, videos)
    orders = [np.random.default_rng([seed, 0, e]).permutation(videos) for e in (epoch, epoch + 1)]
    return np.concatenate(orders)[offset : offset + size]


def sample_snippets(length: int, count: int, random: np.random.Generator) -> np.ndarray:
    """`count` snippets in order: the i-th is drawn from ⌊iL/T⌋ to ⌊(i + 1)L/T⌋."""
    if length == count:
        return np.arange(length)
    edges = np.minimum(np.arange(count + 1) * length // count, length - 1)
    return random.integers(edges[:-1], edges[1:], endpoint=True)


def gather_rows(
    videos: Sequence[VideoFeatures], snippets: Sequence[np.ndarray], streams: dict[str, int]
) -> Tensor:
    """The given snippets of each video, one after another. Nothing else is read from disk."""
    rows = np.empty((sum(map(len, snippets)), sum(streams.values())), np.float32)
    first = 0
    for video, chosen in zip(videos, snippets, strict=True):
        parts = [video.streams[name][chosen] for name in streams]
        np.concatenate(parts, axis=1, out=rows[first : first + len(chosen)])
        first += len(chosen)
    return torch.from_numpy(rows)


def pack(
    videos: Sequence[VideoFeatures], sequences: Sequence[np.ndarray], streams: dict[str, int]
) -> tuple[Tensor, Tensor]:
    """`rows` and `index` of a batch, from one sequence of snippets for each video."""
    index = np.full((len(videos), max(map(len, sequences))), -1)
    distinct, first = [], 0
    for positions, sequence in zip(index, sequences, strict=True):
        snippets, inverse = np.unique(sequence, return_inverse=True)
        positions[: len(sequence)] = first + inverse
        distinct.append(snippets)
        first += len(snippets)
    return gather_rows(videos, distinct, streams), torch.from_numpy(index)
