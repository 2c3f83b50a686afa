"""From a curve over time to scored intervals, for every method.

Spans are (n, 2) arrays of start and end. Sample i of a curve covers i to i + 1.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class Proposals(NamedTuple):
    """Scored spans of one class."""

    spans: np.ndarray
    scores: np.ndarray

    def take(self, chosen: np.ndarray) -> "Proposals":
        return Proposals(self.spans[chosen], self.scores[chosen])

    def scaled(self, factor: float) -> "Proposals":
        return Proposals(self.spans * factor, self.scores)


def joined(parts: Iterable[Proposals]) -> Proposals:
    return Proposals(*map(np.concatenate, zip(*parts, strict=True)))


def upsample(curve: np.ndarray, factor: int) -> np.ndarray:
    """Linear interpolation, with each value at the centre of its snippet."""
    centres = (np.arange(len(curve) * factor) + 0.5) / factor - 0.5
    return np.interp(centres, np.arange(len(curve)), curve)


def smooth(curves: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian mean along the first axis, with the ends repeated."""
    reach = int(3 * sigma)
    if reach == 0:
        return curves
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    weights = (weights / weights.sum()).astype(curves.dtype)
    padded = np.pad(curves, [(reach, reach)] + [(0, 0)] * (curves.ndim - 1), mode="edge")
    return np.einsum("...k,k", sliding_window_view(padded, len(weights), axis=0), weights)


def runs(curve: np.ndarray, thresholds: Iterable[float]) -> np.ndarray:
    """The distinct spans over which the curve stays above one of the thresholds, by start."""
    padded = np.concatenate([[-np.inf], curve, [-np.inf]])
    edges = np.concatenate([np.flatnonzero(np.diff(padded > level)) for level in thresholds])
    keys = np.unique(edges[::2] * len(padded) + edges[1::2])
    return np.stack(np.divmod(keys, len(padded)), axis=1)


def span_sums(curve: np.ndarray, spans: np.ndarray) -> np.ndarray:
    prefix = np.concatenate([[0], np.cumsum(curve, dtype=np.float64)])
    return prefix[spans[:, 1]] - prefix[spans[:, 0]]


def span_means(curve: np.ndarray, spans: np.ndarray) -> np.ndarray:
    return span_sums(curve, spans) / (spans[:, 1] - spans[:, 0])


def outer_inner(curve: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Each span's mean, minus the mean of two flanks of a quarter of its length."""
    lengths = spans[:, 1] - spans[:, 0]
    flanks = np.maximum(lengths // 4, 1)
    wide = np.clip(spans + flanks[:, None] * [-1, 1], 0, len(curve))
    inner = span_sums(curve, spans)
    outer_lengths = np.maximum(wide[:, 1] - wide[:, 0] - lengths, 1)
    return inner / lengths - (span_sums(curve, wide) - inner) / outer_lengths


def tiou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Temporal intersection over union of spans that broadcast together."""
    shared = np.minimum(first[..., 1], second[..., 1]) - np.maximum(first[..., 0], second[..., 0])
    shared = np.maximum(shared, 0)
    union = (first[..., 1] - first[..., 0]) + (second[..., 1] - second[..., 0]) - shared
    return shared / np.maximum(union, 1e-12)


def overlapping_pairs(spans: np.ndarray, above: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lower index, the higher index and the tIoU of all pairs that overlap by more than this.

    Only spans that start inside one another are compared, so hours of video stay cheap.
    """
    order = np.argsort(spans[:, 0], kind="stable")
    starts, ends = spans[order].T
    after = np.arange(1, len(spans) + 1)
    counts = np.maximum(np.searchsorted(starts, ends - above * (ends - starts)) - after, 0)
    first = np.repeat(order, counts)
    second = order[np.arange(counts.sum()) + np.repeat(after - np.cumsum(counts) + counts, counts)]
    overlaps = tiou(spans[first], spans[second])
    close = overlaps > above
    return np.minimum(first, second)[close], np.maximum(first, second)[close], overlaps[close]


def nms(proposals: Proposals, most_tiou: float) -> Proposals:
    """Greedy non-maximum suppression, best first. Each round settles every local winner."""
    ranked = proposals.take(np.argsort(-proposals.scores, kind="stable"))
    better, worse, _ = overlapping_pairs(ranked.spans, most_tiou)
    alive = np.ones(len(ranked.scores), bool)
    while len(better):
        challenged = np.zeros_like(alive)
        challenged[worse] = True
        alive[worse[~challenged[better]]] = False
        undecided = alive[better] & alive[worse]
        better, worse = better[undecided], worse[undecided]
    return ranked.take(alive)


def soft_nms(ranked: Proposals, sigma: float) -> Proposals:
    """Gaussian soft-NMS in a fixed order, best first: each overlap with a better span costs."""
    _, worse, overlaps = overlapping_pairs(ranked.spans, 0)
    crowding = np.bincount(worse, overlaps**2, len(ranked.scores))
    return Proposals(ranked.spans, ranked.scores * np.exp(-crowding / sigma))
