import json

import pytest

from localizers.records import GroundTruth, Segment
from pipeline.errors import ActionreelError
from pipeline.formats.ground_truth import read_ground_truth
from pipeline.storage import Location

DATABASE = {
    "a": {"subset": "training", "annotations": [{"label": "jump", "segment": [0, 1]}]},
    "b": {
        "subset": "validation",
        "duration": "9.5",
        "annotations": [{"label": "jump", "segment": ["1.5", "4"]}],
    },
    "c": {"subset": "validation", "annotations": []},
    "d": {"subset": "testing", "annotations": []},
}


@pytest.fixture
def activitynet(tmp_path):
    (tmp_path / "gt.json").write_text(json.dumps({"database": DATABASE}))
    return Location.of(tmp_path / "gt.json")


@pytest.fixture
def table(tmp_path):
    def table(text):
        (tmp_path / "gt.csv").write_text(text)
        return Location.of(tmp_path / "gt.csv")

    return table


@pytest.mark.parametrize("subset", ["validation", "Val", None])
def test_activitynet_json(activitynet, subset):
    assert read_ground_truth(activitynet, subset) == GroundTruth(
        {"b": 9.5, "c": None}, [Segment("b", "jump", 1.5, 4)], [], frozenset("ad")
    )


def test_names_follow_the_run_and_an_absent_video_still_counts(activitynet, caplog):
    videos = {"x/v_a": "x/v_a.mp4", "x/v_b": "x/v_b.mkv"}
    truth = read_ground_truth(activitynet, "validation", videos, classes=["Jump"])
    assert truth == GroundTruth(
        {"x/v_b": 9.5, "c": None}, [Segment("x/v_b", "Jump", 1.5, 4)], [], frozenset({"x/v_a", "d"})
    )
    assert '"c" matches no video' in caplog.text
    ids_alone = {video: video for video in videos}
    assert read_ground_truth(activitynet, "validation", ids_alone, ["Jump"]) == truth


@pytest.mark.parametrize(
    ("subset", "videos", "message"),
    [
        ("dev", None, 'no subset "dev". Choose among testing, training, validation'),
        ("testing", None, "holds no action"),
        ("validation", {"a": "a.mp4"}, "None of the videos to be scored"),
    ],
)
def test_a_subset_that_cannot_be_scored(activitynet, subset, videos, message):
    with pytest.raises(ActionreelError, match=message):
        read_ground_truth(activitynet, subset, videos)


def test_a_table_with_decimal_commas_and_clock_times(table):
    source = table(
        "Video;Label;Start (s);End (s)\na.mp4;jump;1,500;1:02,25\na;Jump;1:00:00;3601\nb;;;"
    )
    truth = read_ground_truth(source, None, {"a": "a.mp4", "b": "b.mp4"})
    assert truth.segments == [Segment("a", "jump", 1.5, 62.25), Segment("a", "jump", 3600, 3601)]
    assert list(truth.videos) == ["a", "b"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,jump,4,2", "the end .* is before the start"),
        ("a,jump,1,", "the end is missing"),
        ("a,jump,nan,2", 'the start is "nan", which is not a number'),
        ('a,jump,1,"1,234"', "the end .* two ways"),
        ("a,jump,1,5,2,5", '"25" is in a column without a heading'),
        ("a,,1,2", "there are times but no action"),
    ],
)
def test_bad_times_are_named(table, row, message):
    with pytest.raises(ActionreelError, match=f"gt.csv, line 2: {message}"):
        read_ground_truth(table(f"video,label,start,end\n{row}"), None)


def test_a_thumos14_folder(tmp_path):
    with pytest.raises(ActionreelError, match="holds no CLASS_test"):
        read_ground_truth(Location.of(tmp_path), None)
    (tmp_path / "Diving_test.txt").write_text("a  1.0 2.5\r\n")
    (tmp_path / "Diving_val.txt").write_text("b  1.0 2.5\r\n")
    (tmp_path / "Ambiguous_test.txt").write_text("c  3 4\n")
    assert read_ground_truth(Location.of(tmp_path), None) == GroundTruth(
        {"a": None, "c": None},
        [Segment("a", "Diving", 1, 2.5)],
        [Segment("c", "Ambiguous", 3, 4)],
        frozenset("b"),
    )
    (tmp_path / "Golf_test.txt").write_text("\na 1.0\n")
    with pytest.raises(ActionreelError, match=r"Golf_test\.txt, line 2"):
        read_ground_truth(Location.of(tmp_path), None)


def test_thumos14_has_its_published_size(shared_data):
    truth = read_ground_truth(Location.of(shared_data / "thumos14/annotation_test"), "test")
    assert (len(truth.videos), len(truth.segments)) == (213, 3358)
