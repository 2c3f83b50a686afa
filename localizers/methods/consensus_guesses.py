"""Consensus's guesses at which snippets are the action, and the levels that it judges them by."""

import math
from typing import NamedTuple, Self

import numpy as np

MIDPOINT = 0.55
"""Where action begins, on a scale from the level of background to that of action."""
SHARPNESS = 12.0
"""The slope of the logistic curve around the midpoint."""
LOOK_ALIKE_WEIGHT = 2.5
"""The target of a look-alike is minus this, times the tagged videos for each untagged one."""
MOST_TAGGED_SHARE = 0.5
"""Past this, look-alikes weigh no more, or a few untagged videos would outweigh all the tags."""


class Levels(NamedTuple):
    """How the training videos score, by class."""

    action: np.ndarray
    background_power: np.ndarray
    """The mean square of the other snippets."""
    low_point: np.ndarray
    """Of the evidence: the mean over the videos that are tagged with the class, as is `peak`."""
    peak: np.ndarray
    rarity: np.ndarray
    """The log odds that a snippet is not the action."""
    tagged_videos: np.ndarray
    """In a batch."""

    @classmethod
    def of(cls, totals: np.ndarray) -> Self:
        """From a running mean of `totals`."""
        sums, weights = totals[0], totals[1].clip(min=1e-12)
        action, power, low, high = sums / weights
        rarity = np.log(weights[1] / weights[0])
        return cls(action.clip(min=1e-6), power, low, high, rarity, weights[2])


def ends_of(videos: list[np.ndarray], tags: np.ndarray) -> np.ndarray:
    """(2, B, C): the low point and the peak of each video's (L, C) evidence, for its tags."""
    ends = np.zeros((2, *tags.shape))
    for video, label in np.argwhere(tags):
        ends[:, video, label] = low_point_and_peak(videos[video][:, label])
    return ends


def low_point_and_peak(curve: np.ndarray) -> tuple[float, float]:
    """The means of the lowest quarter and of the top √L, so an action may be brief."""
    ranked = np.sort(curve)
    lowest, highest = max(1, len(curve) // 4), math.ceil(math.sqrt(len(curve)))
    return ranked[:lowest].mean(), ranked[-highest:].mean()


def guess(
    videos: list[np.ndarray], tags: np.ndarray, ends: np.ndarray, levels: Levels
) -> np.ndarray:
    """(N, C) targets: near 1 for the action, and below 0 for its look-alikes in untagged videos.

    At 0, background that all videos share would pass for the action wherever most are tagged.
    """
    share = (levels.tagged_videos / len(videos)).clip(max=MOST_TAGGED_SHARE)
    gains = np.where(tags, 1, -LOOK_ALIKE_WEIGHT * share / (1 - share))
    lows = np.where(tags, np.minimum(ends[0], levels.low_point), levels.low_point)
    peaks = np.where(tags, ends[1], levels.peak)
    each = zip(videos, gains, lows, peaks, strict=True)
    return np.concatenate([gain * soft_labels(video, low, peak) for video, gain, low, peak in each])


def totals(
    scores: np.ndarray, targets: np.ndarray, tags: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """(2, 4, C): one batch's sums for the first four `Levels`, then their weights."""
    action, tagged = targets.clip(min=0), tags.sum(axis=0)
    sums = [(action * scores).sum(axis=0), ((1 - action) * scores**2).sum(axis=0)]
    weights = [action.sum(axis=0), (1 - action).sum(axis=0)]
    return np.array([[*sums, *ends.sum(axis=1)], [*weights, tagged, tagged]])


def soft_labels(curves: np.ndarray, low: np.ndarray, peak: np.ndarray) -> np.ndarray:
    """Near 1 where a curve is past the midpoint from `low` to `peak`, or is flat."""
    return soft_step(1 - (peak - curves) / np.maximum(peak - low, 1e-6))


def soft_step(levels: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(SHARPNESS / 2 * (levels - MIDPOINT))
