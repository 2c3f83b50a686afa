from dataclasses import replace

import numpy as np
import pytest
import torch

from localizers.methods.consensus import Strength
from localizers.methods.consensus_guesses import (
    LOOK_ALIKE_WEIGHT,
    Levels,
    ends_of,
    guess,
    low_point_and_peak,
    soft_labels,
    totals,
)
from localizers.metrics import answer_quality, evaluate
from localizers.records import VideoFeatures
from tests.localizers.archives import WIDTHS, answer, detections, make_archive, train


def test_training_on_tags_alone_reaches_the_ridge_solution():
    archive = make_archive()
    network = train(archive, warmup=1, first_penalty=0, weight_decay=0.16, batch_size=16).network
    rows = np.concatenate([np.hstack(list(video.streams.values())) for video in archive.videos])
    inputs = network.normalise(torch.from_numpy(rows)).double().numpy()
    tagged = [[label in archive.tags[v.video] for label in "ab"] for v in archive.videos]
    targets = 0.5 * np.repeat(tagged, [video.snippets for video in archive.videos], axis=0)
    curvature = inputs.T @ inputs + 0.01 * len(rows) * np.eye(41)
    expected = np.linalg.solve(curvature, inputs.T @ targets)
    np.testing.assert_allclose(network.weight.detach(), expected, atol=1e-4)


@pytest.mark.parametrize("share", [0.05, 0.3, 0.7])
def test_soft_labels_find_an_action_of_any_share(share):
    action = np.arange(600) < 600 * share
    curve = 3 + action + 0.05 * np.random.default_rng(0).standard_normal(600)
    assert np.array_equal(soft_labels(curve, *low_point_and_peak(curve)) > 0.5, action)


@pytest.mark.parametrize(
    "shape",
    [
        {"classes": "a"},
        {"classes": "a", "empty_every": 0},
        {"classes": "abcdefg", "empty_every": 0, "count": 48},
        {"widths": {"flow": 40}},
        {"widths": {"rgb": 400, "flow": 400}, "count": 6},
    ],
    ids=["one class", "one tag on all", "many classes", "one stream", "fewer rows than features"],
)
def test_it_needs_no_tuning(shape):
    model, unseen = train(make_archive(**shape)), make_archive(seed=1, **shape)
    assert evaluate(detections(model, unseen.videos), unseen.truth).average > 0.9
    assert answer_quality(answer(model, unseen.videos), unseen.truth).f1 > 0.85


def among_scenes(archive, snippets=200):
    """Each video goes on through scenes that all videos share, until actions are 5% of it."""
    random, width = np.random.default_rng(0), sum(WIDTHS.values())
    scenes = random.random((12, width), np.float32)
    videos = []
    for video in archive.videos:
        rows = scenes[random.integers(12, size=snippets // 10).repeat(10)]
        rows += 0.5 * random.random(rows.shape, np.float32)
        parts = dict(zip(WIDTHS, np.split(rows, [WIDTHS["rgb"]], axis=1), strict=True))
        streams = {name: np.vstack([own, parts[name]]) for name, own in video.streams.items()}
        videos.append(replace(video, streams=streams))
    return archive._replace(videos=videos)


def test_an_action_may_be_a_small_part_of_the_tagged_videos():
    archive, unseen = (among_scenes(make_archive(seed, classes="abc")) for seed in (0, 1))
    assert answer_quality(answer(train(archive), unseen.videos), unseen.truth).f1 > 0.85


def test_look_alikes_weigh_less_the_more_videos_are_untagged():
    curve = np.array([[0.0], [0], [0], [1], [1]])
    videos, tags = [curve] * 3, np.array([[1.0], [0], [0]])
    ends = ends_of(videos, tags)
    levels = Levels.of(totals(np.zeros((15, 1)), np.zeros((15, 1)), tags, ends))
    targets = guess(videos, tags, ends, levels).reshape(3, 5)
    gains = [1, -LOOK_ALIKE_WEIGHT / 2, -LOOK_ALIKE_WEIGHT / 2]
    np.testing.assert_allclose(targets, np.outer(gains, curve), atol=0.03)


def test_features_of_unit_length_have_no_strength():
    rows = torch.nn.functional.normalize(torch.rand(100, 512), dim=1)
    assert not Strength(rows, [512])(rows).any()


def test_ten_hours_are_localized_at_full_resolution():
    model, short = train(make_archive()), make_archive(seed=1)
    quiet, busy = short.videos[:2]
    streams = {
        name: np.concatenate([np.resize(rows, (72_000, rows.shape[1])), busy.streams[name]])
        for name, rows in quiet.streams.items()
    }
    [found], true = answer(model, [VideoFeatures("long", streams, 0.5)]), short.truth.segments[0]
    assert found.label == true.label
    assert found[2:4] == pytest.approx((36_000 + true.start, 36_000 + true.end), abs=0.5)
