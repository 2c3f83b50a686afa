import csv
import json
import random
import unicodedata

import pytest

from pipeline.errors import ActionreelError
from pipeline.formats.labels import read_tags
from pipeline.storage import Location

VIDEOS = {
    "007": "007.mp4",
    "clip one": "clip one.MOV",
    "day 1/café": "day 1/café.mp4",
    "day 1/gate": "day 1/gate.mp4",
    "day 2/gate": "day 2/gate.mp4",
    "twin.avi": "twin.avi",
    "twin.mp4": "twin.mp4",
}
CLEAN = "video,label\nclip one.MOV,jump\nday 1/café.mp4,mêlée\n007.mp4,\nday 1/café.mp4,jump\n"
TAGS = {"007": [], "clip one": ["jump"], "day 1/café": ["jump", "mêlée"]}


@pytest.fixture
def read(tmp_path):
    def read(content, videos=VIDEOS, name="labels.csv", **options):
        if isinstance(content, dict):
            content, name = json.dumps(content), "labels.json"
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_tags(Location.of(tmp_path / name), videos, **options)

    return read


def database(**videos):
    return {
        "database": {
            video: {"subset": subset, "annotations": [{"label": label} for label in labels]}
            for video, (subset, *labels) in videos.items()
        }
    }


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "Windows lines": CLEAN.replace("\n", "\r\n"),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "title and blank rows": 'Our "tags, May\n,\n' + CLEAN.replace("\n", "\n ,\n\n"),
    "stray spaces": CLEAN.replace(",", " ,  ").replace("\n", "\u00a0\n"),
    "other headings": CLEAN.replace("video,label", "File Name,CLASS,notes"),
    "letter case": CLEAN.replace("clip one.MOV,jump", "CLIP ONE.mov,Jump"),
    "no suffixes": CLEAN.replace(".mp4", "").replace(".MOV", ""),
    "no folders": CLEAN.replace("day 1/", ""),
    "backslashes": CLEAN.replace("day 1/", "D:\\footage\\day 1\\"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "none spelled out": CLEAN.replace("007.mp4,", "007.mp4,None"),
    "two files joined": CLEAN + CLEAN,
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_a_table_reads_the_same_however_it_was_saved(read, form):
    assert read(SAME_AS_CLEAN[form]) == TAGS


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("clip on.MOV,jump", 'line 6: "clip on.MOV" matches no video .*closest is "clip one.MOV"'),
        ("day 3/gate.mp4,jump", "line 6: .* matches no video"),
        ("clip one.avi,jump", "line 6: .* matches no video"),
        ("other/007.mp4,", "line 6: .* matches no video"),
        ("gate.mp4,jump", "line 6: .* matches 2 videos, such as day 1/gate.mp4 and day 2/gate"),
        ("twin,jump", "line 6: .* matches 2 videos"),
        ("a/twin.avi,jump\nb/twin.avi,run", "line 7: .* both match twin.avi"),
        ("twin.avi,jump,run", 'line 6: "run" is in a column without a heading'),
        ("twin.avi,jump; run", "line 6: .* looks like several tags"),
        ('twin.avi,"jump\ntwin.mp4,run', "line 6: .* quotation marks"),
        ('twin.avi,"jump\nrun"', "line 6: .* line break"),
        ("twin.avi,N/A", "line 6: .* could mean"),
        ("007,jump", "line 6: .* no action .*line 4"),
        (",jump", "line 6: the video is missing"),
    ],
)
def test_a_doubtful_row_is_named(read, row, message):
    with pytest.raises(ActionreelError, match=f"labels.csv, {message}"):
        read(CLEAN + row)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "It is empty"),
        ("007.mp4,jump\n", 'Begin it with "video,label"'),
        ("video,label\n007,\n", "tags no video"),
        ("video,label,label\n007,jump,run\n", "two columns"),
        (CLEAN.encode("cp1252"), "line 3: this is not UTF-8"),
        (CLEAN.encode("utf-16"), "line 1: this is not UTF-8"),
        ({"results": {}}, 'no "database"'),
        ({"database": {"007": {"annotations": ["jump"]}}}, 'video "007": .* ActivityNet\'s form'),
        (database(a=("test", "jump")), "Choose among test with --train-subset"),
        (database(a=("train", "jump")), '"a" matches no video'),
    ],
)
def test_an_unusable_file_is_explained(read, content, message):
    with pytest.raises(ActionreelError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["gone.csv", "gone.json"])
def test_a_missing_file_is_named(tmp_path, name):
    with pytest.raises(ActionreelError, match=f"{name}: no such file"):
        read_tags(Location.of(tmp_path / name), VIDEOS)


def test_rows_may_carry_a_suffix_that_features_have_lost(read):
    features = {video: video for video in VIDEOS}
    assert read(CLEAN + "TWIN.AVI,jump", features) == {**TAGS, "twin.avi": ["jump"]}


def test_an_exact_name_wins_over_one_that_differs_in_case(read):
    assert read("video,label\nA.mp4,jump", {"a": "a.mp4", "A": "A.mp4"}) == {"A": ["jump"]}


def test_a_subset_column_keeps_test_videos_out_of_training(read):
    assert read("video,label,split\n007,jump,Train\nclip one,run,test") == {"007": ["jump"]}


def test_activitynet_trains_on_its_training_subset_and_prefixed_files(read, caplog):
    content = database(
        a=("training", "run", "jump", "run"),
        b=("validation", "run"),
        c=("training",),
        lost=("training", "swim"),
    )
    videos = {f"v_{name}": f"v_{name}.mp4" for name in "abc"}
    assert read(content, videos) == {"v_a": ["jump", "run"], "v_c": []}
    assert '"lost" matches no video' in caplog.text
    assert read(content, videos, train_subset="val") == {"v_b": ["run"]}


def test_thumos14_trains_on_its_validation_videos(read, tmp_path):
    videos = {name: name for name in "abc"}
    assert read(database(a=("Validation", "Diving"), b=("Test", "Golf")), videos) == {
        "a": ["Diving"]
    }
    (tmp_path / "High_Jump_val.txt").write_text("a  1.0 2.0\r\na  3.0 4.0\r\n\r\n")
    (tmp_path / "High_Jump_test.txt").write_text("b  1.0 2.0\n")
    (tmp_path / "Ambiguous_val.txt").write_text("a 5 6\nc 1 2\n")
    assert read_tags(Location.of(tmp_path), videos) == {"a": ["High_Jump"]}


def test_a_folder_per_class(tmp_path):
    files = ["jump/a.mp4", "jump/x/b.MOV", "run/a.mp4", "no-action/c.mp4", "loose.mp4"]
    for file in [*files, "jump/notes.txt", "jump/._a.mp4", ".trash/d.mp4"]:
        (tmp_path / "train" / file).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / "train" / file).touch()
    folder = Location.of(tmp_path / "train")
    tags = {"jump/a": ["jump"], "jump/x/b": ["jump"], "run/a": ["run"], "no-action/c": []}

    assert read_tags(folder, {file[:-4]: file for file in files}) == tags
    parent = {f"{split}/{f[:-4]}": f"{split}/{f}" for f in files for split in ("train", "test")}
    assert read_tags(folder, parent) == {f"train/{video}": tags[video] for video in tags}
    elsewhere = {"a": "a.mp4", "may/x/b": "may/x/b.MOV", "c": "c.mp4"}
    assert read_tags(folder, elsewhere) == {"a": ["jump", "run"], "may/x/b": ["jump"], "c": []}


@pytest.mark.parametrize("seed", range(10))
def test_any_names_survive_any_dialect(tmp_path, seed):
    rng = random.Random(seed)
    ids = [f"{''.join(rng.choices('aé ,;|.=中' + chr(34), k=6))}{n}" for n in range(30)]
    tags = {video: sorted(rng.sample(["a, b", 'c "d"', "é"], rng.randrange(3))) for video in ids}
    rows = [(f"{video}.mp4", tag) for video in ids for tag in tags[video] or [""]]
    rng.shuffle(rows)
    with (tmp_path / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=rng.choice(",;\t|"), quoting=seed % 2)
        writer.writerows([("video", "label"), *rows])
    videos = {video: f"{video}.mp4" for video in ids}
    assert read_tags(Location.of(tmp_path / "labels.csv"), videos) == tags


def test_both_forms_of_thumos14_give_the_same_tags(shared_data):
    folder = Location.of(shared_data / "thumos14")
    videos = {name: name for name in (folder / "split_train.txt").read_bytes().decode().split()}
    tags = read_tags(folder / "gt.json", videos)
    assert len(tags) == 200
    assert tags == read_tags(folder / "annotation_val", videos)
