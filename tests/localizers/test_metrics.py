import json

import pytest

from localizers.errors import LocalizerError
from localizers.metrics import answer_quality, error_kinds, evaluate
from localizers.records import GroundTruth, Segment


def truth(*spans, ambiguous=(), others=()):
    return GroundTruth(
        {"v": 1800.0},
        [Segment("v", "a", *span) for span in spans],
        [Segment("v", "Ambiguous", *span) for span in ambiguous],
        frozenset(others),
    )


def ranked(*spans):
    return [Segment("v", "a", *span, score=-rank) for rank, span in enumerate(spans)]


@pytest.mark.parametrize(
    ("found", "known", "activitynet", "thumos14"),
    [
        # Miss, hit, hit: the precisions are 1/2 and 2/3, and interpolation lifts the first.
        (ranked((50, 60), (0, 10), (20, 30)), truth((0, 10), (20, 30)), 2 / 3, 7 / 12),
        (ranked((0, 5)), truth((0, 10)), 1, 0),  # A tIoU of exactly 0.5.
        (ranked((0, 7), (0, 10)), truth((0, 10)), 1, 1 / 2),  # Who chooses whom.
        (ranked((50, 60), (0, 10)), truth((0, 10), ambiguous=[(59, 70), (0, 1)]), 1 / 2, 1),
        ([], truth((0, 10)), 0, 0),
    ],
)
def test_where_the_protocols_differ(found, known, activitynet, thumos14):
    for protocol, expected in (("activitynet", activitynet), ("thumos14", thumos14)):
        result = evaluate(found, known, protocol=protocol, tious=[0.5])
        assert result.to_json()["mAP"] == {"0.5": pytest.approx(expected)}


def test_ties_keep_their_order():
    hit, miss = Segment("v", "a", 0, 10), Segment("v", "a", 50, 60)
    assert [evaluate(s, truth((0, 10))).average for s in ([hit, miss], [miss, hit])] == [1, 0.5]


def test_other_subsets_are_ignored_and_unknown_videos_count():
    found = [Segment(video, "a", 0, 10) for video in ("training", "stranger", "v")]
    result = evaluate([*found, Segment("v", "b", 0, 10)], truth((0, 10), others=["training"]))
    assert result.average == 0.5
    assert (result.unknown_videos, result.unknown_classes) == (("stranger",), ("b",))


def test_error_kinds_and_answer_quality():
    known = truth((0, 10), (20, 30), (40, 50), ambiguous=[(90, 95)])
    found = [*ranked((0, 10), (1, 10), (20, 21), (70, 80), (90, 95)), Segment("v", "b", 40, 50)]
    assert error_kinds(found, known, 0.3) == {
        "correct": 1,
        "wrong class": 1,
        "loose boundaries": 1,
        "duplicate": 1,
        "on background": 1,
        "missed": 2,
    }
    quality = answer_quality(found, known)
    assert (quality.precision, quality.recall, quality.f1) == pytest.approx((1 / 5, 1 / 3, 1 / 4))
    assert quality.false_alarms_per_hour == 8
    assert answer_quality([], known).f1 == 0
    assert answer_quality(found, GroundTruth({"v": None}, [], [])).false_alarms_per_hour is None


@pytest.mark.parametrize("options", [{"protocol": "coco"}, {"tious": [50]}, {"tious": []}])
def test_bad_options_are_refused(options):
    with pytest.raises(LocalizerError):
        evaluate([], truth((0, 1)), **options)


@pytest.fixture(scope="module")
def scnn(shared_data):
    results = json.loads((shared_data / "thumos14/scnn-detections.json").read_text())["results"]
    return [
        Segment(video, row["label"], *row["segment"], row["score"])
        for video, rows in results.items()
        for row in rows
    ]


def test_activitynet_protocol_gives_its_evaluators_scores(scnn, shared_data):
    database = json.loads((shared_data / "thumos14/gt.json").read_text())["database"]
    segments = [
        Segment(video, row["label"], *map(float, row["segment"]))
        for video, entry in database.items()
        if entry["subset"] == "test"
        for row in entry["annotations"]
    ]
    result = evaluate(scnn, GroundTruth({s.video: None for s in segments}, segments, []))
    assert (result.mean_ap[0.5], result.average) == pytest.approx((0.218891, 0.271881), abs=1e-6)


def test_thumos14_protocol_gives_the_published_score(scnn, shared_data):
    actions, ambiguous = [], []
    for file in (shared_data / "thumos14/annotation_test").glob("*_test.txt"):
        label = file.stem.removesuffix("_test")
        for video, start, end in map(str.split, file.read_text().strip().splitlines()):
            segment = Segment(video, label, float(start), float(end))
            (ambiguous if label == "Ambiguous" else actions).append(segment)
    known = GroundTruth({s.video: None for s in actions}, actions, ambiguous)
    result = evaluate(scnn, known, protocol="thumos14", tious=[0.5])
    assert result.average == pytest.approx(0.189701, abs=1e-6)
