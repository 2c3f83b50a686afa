import numpy as np
import pytest

from localizers.decoding import candidates, detect
from localizers.errors import LocalizerError
from localizers.records import VideoFeatures
from localizers.zero_shot import localize_probabilities


def video(snippets, duration=None):
    return VideoFeatures("v", {"rgb": np.zeros((snippets, 1))}, 0.5, duration)


@pytest.mark.parametrize("seed", range(10))
def test_candidates_are_disjoint_and_cover_all_that_is_confident(seed):
    probability = np.random.default_rng(seed).random(200) ** 2
    spans, scores = candidates(probability)
    edges = spans[spans[:, 0].argsort()].ravel()
    assert (np.diff(edges) > 0).all()
    assert 0 < scores.min() < 0.5 < scores.max() <= 1
    confident = spans[scores >= 0.5]
    for centre in np.flatnonzero(probability > 0.6) + 0.5:
        assert ((confident[:, 0] < centre) & (centre < confident[:, 1])).any()


@pytest.mark.parametrize(("side", "expected"), [(50, [[0, 101]]), (3, [[0, 3], [4, 7]])])
def test_a_brief_dip_does_not_split_a_long_action(side, expected):
    assert candidates(np.repeat([1.0, 0, 1], [side, 1, side])).spans.tolist() == expected


def test_the_best_detection_is_the_plateau_and_not_its_peak():
    curve = np.repeat([0, 0.8, 1, 0.8, 0], [10, 5, 1, 4, 10])
    spans, scores = detect(curve[:, None])[0]
    np.testing.assert_allclose(spans[scores.argmax()], [10, 20], atol=0.3)


def test_zero_shot_finds_the_class_and_runs_to_the_end_of_the_video():
    probabilities = np.full((40, 400), 1 / 400, np.float32)
    probabilities[20:, 7] = 0.95
    found = localize_probabilities(video(40, 20.3), probabilities, [str(c) for c in range(400)])
    [segment] = found.candidates
    assert (segment.label, segment.end, list(found.curves)) == ("7", 20.3, ["7"])
    assert segment.start == pytest.approx(10, abs=0.5)
    assert segment.score > 0.5


@pytest.mark.parametrize("level", [0, 0.02])
@pytest.mark.parametrize("snippets", [1, 30])
def test_zero_shot_answers_nothing_where_nothing_is_likely(snippets, level):
    assert not localize_probabilities(
        video(snippets), np.full((snippets, 2), level), "ab"
    ).candidates


def test_a_clip_shorter_than_a_snippet_ends_when_it_does():
    [segment] = localize_probabilities(video(1, 0.2), np.ones((1, 1)), ["a"]).candidates
    assert segment[2:] == (0, 0.2, 1)


@pytest.mark.parametrize("probabilities", [np.ones((4, 1)), np.full((3, 1), np.nan)])
def test_zero_shot_refuses_unusable_probabilities(probabilities):
    with pytest.raises(LocalizerError, match="probabilities"):
        localize_probabilities(video(3), probabilities, ["a"])
