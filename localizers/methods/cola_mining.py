"""CoLA's hard and easy snippets (Section 3.3), and how near the hard ones are to the truth."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from localizers.methods.layers import uniform
from localizers.settings import ColaSettings

EASY_DROPOUT = 0.6


class Mined(NamedTuple):
    """(B, k) positions."""

    hard_action: Tensor
    hard_background: Tensor
    easy_action: Tensor
    easy_background: Tensor


def mine(actionness: Tensor, settings: ColaSettings, random: np.random.Generator) -> Mined:
    """The four sets, from the (B, T) sum of the class activations."""
    if settings.actionness == "sigmoid":
        actionness = actionness.sigmoid()  # Eq. 2
        binary = actionness >= 0.5  # Eq. 3
    else:
        binary = actionness > actionness.quantile(0.5, dim=1, keepdim=True)
    inner, outer = hard_regions(binary, settings.small_mask, settings.large_mask)

    length = actionness.shape[1]
    k_hard, k_easy = max(1, length // settings.hard_ratio), max(1, length // settings.easy_ratio)
    if settings.hard_mining == "sampled":
        hard = [_sample(region, k_hard, random) for region in (inner, outer)]  # Eq. 5, 6
    else:
        hard = [_top(actionness * region, k_hard) for region in (inner, outer)]

    scores = (actionness, actionness.amax(dim=1, keepdim=True) - actionness)
    if settings.easy_mining == "exclusive":
        easy = [_top(score.masked_fill(inner | outer, -1), k_easy) for score in scores]  # Eq. 7
    else:
        kept = uniform(actionness.shape, random, actionness.device) >= EASY_DROPOUT
        easy = [_top(score * kept, k_easy) for score in scores]
    return Mined(*hard, *easy)


def hard_regions(binary: Tensor, small_mask: int, large_mask: int) -> tuple[Tensor, Tensor]:
    """Eq. 4: the inner and outer regions of (B, T) booleans. A mask of 0 changes nothing."""

    def eroded(size: int) -> Tensor:
        return functional.pad(binary, (size // 2, (size - 1) // 2)).unfold(1, size, 1).all(dim=2)

    def dilated(size: int) -> Tensor:
        return functional.pad(binary, ((size - 1) // 2, size // 2)).unfold(1, size, 1).any(dim=2)

    small_mask = max(small_mask, 1)
    return eroded(small_mask) & ~eroded(large_mask), dilated(large_mask) & ~dilated(small_mask)


def relative_distance_offsets(
    mined_seconds: np.ndarray, true_spans: np.ndarray, delta: float, duration_seconds: float
) -> np.ndarray:
    """Section 4.4: the distance to the nearest error-prone region, over the video's length."""
    starts, ends = true_spans.T
    margins = delta * (ends - starts) / 2
    seconds = mined_seconds[:, None]
    distances = np.maximum(starts - margins - seconds, seconds - ends - margins)
    return distances.min(axis=1).clip(min=0) / duration_seconds


def _top(scores: Tensor, count: int) -> Tensor:
    # Ties are common, and a stable sort settles them alike on every device.
    return scores.argsort(dim=1, descending=True, stable=True)[:, :count]


def _sample(region: Tensor, count: int, random: np.random.Generator) -> Tensor:
    """Positions in the region, with replacement. An empty region stands for the whole video."""
    members = (region | ~region.any(dim=1, keepdim=True)).cumsum(dim=1)
    draws = uniform((len(region), count), random, region.device) * members[:, -1:]
    return torch.searchsorted(members, draws.long(), right=True)
