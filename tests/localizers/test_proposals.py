import itertools

import numpy as np
import pytest
import torch

from localizers.proposals import Proposals, nms, outer_inner, runs, smooth, soft_nms, upsample


def plain_tiou(a, b):
    first, second = set(range(*a)), set(range(*b))
    return len(first & second) / len(first | second)


def random_proposals(seed):
    random = np.random.default_rng(seed)
    starts = random.integers(60, size=80)
    spans = np.stack([starts, starts + random.integers(1, 25, size=80)], axis=1)
    return Proposals(spans, random.integers(1, 30, size=80).astype(float))


@pytest.mark.parametrize("seed", range(5))
def test_runs_and_their_scores_equal_a_plain_loop(seed):
    curve, expected = np.random.default_rng(seed).random(60), set()
    for level in (0.1, 0.5):
        for above, group in itertools.groupby(range(60), (curve > level).__getitem__):
            if above:
                members = list(group)
                expected.add((members[0], members[-1] + 1))
    spans = runs(curve, [0.1, 0.5])
    assert list(map(tuple, spans)) == sorted(expected)
    for (start, end), score in zip(spans, outer_inner(curve, spans), strict=True):
        flank = max((end - start) // 4, 1)
        outer = [*curve[max(start - flank, 0) : start], *curve[end : end + flank]]
        assert score == pytest.approx(curve[start:end].mean() - np.mean(outer or 0))


@pytest.mark.parametrize("threshold", [0, 0.3, 0.6, 1])
@pytest.mark.parametrize("seed", range(5))
def test_nms_equals_the_greedy_loop(seed, threshold):
    proposals, kept = random_proposals(seed), []
    for span, _ in sorted(zip(*proposals, strict=True), key=lambda pair: -pair[1]):
        if all(plain_tiou(span, other) <= threshold for other in kept):
            kept.append(span.tolist())
    assert nms(proposals, threshold).spans.tolist() == kept


def test_soft_nms_decays_by_each_better_span():
    spans, scores = nms(random_proposals(0), 1)
    expected = [
        score * np.prod([np.exp(-(plain_tiou(spans[i], s) ** 2) / 0.3) for s in spans[:i]])
        for i, score in enumerate(scores)
    ]
    np.testing.assert_allclose(soft_nms(Proposals(spans, scores), 0.3).scores, expected)


def test_upsampling_keeps_values_at_the_centres_of_snippets():
    curve = torch.tensor([0, 1, 0.5, 0.25], dtype=torch.float64)
    expected = torch.nn.functional.interpolate(curve[None, None], scale_factor=24, mode="linear")
    np.testing.assert_allclose(upsample(curve.numpy(), 24), expected[0, 0], atol=1e-9)


def test_smoothing_neither_shifts_nor_darkens_the_ends():
    smoothed = smooth(np.stack([np.ones(9), np.arange(9) == 4], axis=1), 1)
    bell = np.exp(-0.5 * np.arange(-4, 5) ** 2) / np.sqrt(2 * np.pi)
    np.testing.assert_allclose(smoothed, np.stack([np.ones(9), bell], axis=1), atol=1e-3)
