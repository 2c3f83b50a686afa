"""Training batches. Each depends on the seed and the step alone, so resuming needs no state."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from localizers.records import VideoFeatures

SAMPLED_ROWS = 16_384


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

    def distinct_rows(self) -> list[int]:
        """How many of the rows are each video's. They lie video by video, in order of time."""
        return (self.index.amax(dim=1) - self.index[:, 0] + 1).tolist()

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


def spread_evenly(length: int, count: int) -> np.ndarray:
    """The snippets at the centres of `count` equal parts of a video."""
    return (2 * np.arange(count) + 1) * length // (2 * count)


def pack(
    videos: Sequence[VideoFeatures],
    sequences: Sequence[np.ndarray],
    streams: dict[str, int],
    dtype: torch.dtype = torch.float32,
) -> tuple[Tensor, Tensor]:
    """`rows` and `index` from a sequence of snippets per video. Nothing else is read from disk."""
    distinct = [np.unique(sequence) for sequence in sequences]
    rows = torch.empty(sum(map(len, distinct)), sum(streams.values()), dtype=dtype)
    index = np.full((len(videos), max(map(len, sequences))), -1)
    first = 0
    for video, sequence, snippets, positions in zip(
        videos, sequences, distinct, index, strict=True
    ):
        positions[: len(sequence)] = first + np.searchsorted(snippets, sequence)
        targets = rows[first : first + len(snippets)].split(list(streams.values()), dim=1)
        for name, target in zip(streams, targets, strict=True):
            target.copy_(torch.from_numpy(np.asarray(video.streams[name][snippets], np.float32)))
        first += len(snippets)
    return rows, torch.from_numpy(index)


def sample_rows(
    videos: Sequence[VideoFeatures], streams: dict[str, int], most_per_video: int
) -> Tensor:
    """Rows in the proportions that training sees, enough for their mean and covariance."""
    counts = np.array([min(video.snippets, most_per_video) for video in videos])
    counts = np.ceil(counts * min(1, SAMPLED_ROWS / counts.sum())).astype(int)
    chosen = [spread_evenly(v.snippets, count) for v, count in zip(videos, counts, strict=True)]
    return pack(videos, chosen, streams)[0]
