import html
import json
import random
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit
from xml.etree import ElementTree

import pympi
import pytest
import webvtt

from localizers.records import Segment
from pipeline.errors import ActionreelError
from pipeline.exports import EXPORT_FORMATS, export
from pipeline.exports.text import FileNames
from pipeline.exports.thumos import THUMOS14_CLASSES
from pipeline.storage import Location
from tests.pipeline.exports.runs import make_run

MARKUP = '=<b>R&D</b> --> "é"'
SOURCES = {"day 1/gate": "/data/videos/day 1/gate.mp4", "quiet": "s3://bucket/quiet.mkv"}
SEGMENTS = [
    Segment("day 1/gate", "jump", 0.64, 2.56, 0.91),
    Segment("day 1/gate", MARKUP, 1.28, 3725.004, 0.6),
    Segment("day 1/gate", "jump", 59.9996, 61, 0.5),
    Segment("day 1/gate", "jump", 7, 8, 0.123456),
]


@pytest.fixture
def run(tmp_path):
    return make_run(tmp_path / "run", SOURCES, SEGMENTS)


def exported(run, format):
    return Path(export(run, format).path)


def test_vtt_by_an_independent_parser(run):
    folder = exported(run, "vtt")
    cues = webvtt.read(folder / "day 1_gate.vtt")
    assert [(cue.start, cue.end, html.unescape(cue.text)) for cue in cues] == [
        ("00:00:00.640", "00:00:02.560", "jump (0.91)"),
        ("00:00:01.280", "01:02:05.004", f"{MARKUP} (0.60)"),
        ("00:01:00.000", "00:01:01.000", "jump (0.50)"),
    ]
    assert len(webvtt.read(folder / "quiet.vtt")) == 0
    assert len(list(folder.iterdir())) == 2


def test_elan_by_an_independent_parser(run):
    folder = exported(run, "elan")
    document = pympi.Eaf(str(folder / "day 1_gate.eaf"))
    tiers = {tier: document.get_annotation_data_for_tier(tier) for tier in document.tiers}
    assert tiers == {
        "jump": [(640, 2560, "jump"), (60000, 61000, "jump")],
        MARKUP: [(1280, 3725004, MARKUP)],
    }
    assert document.media_descriptors == [
        {"MEDIA_URL": "file:///data/videos/day 1/gate.mp4", "MIME_TYPE": "video/mp4"}
    ]
    assert not pympi.Eaf(str(folder / "quiet.eaf")).tiers


def test_label_studio_tasks_agree_with_their_interface(run):
    folder = exported(run, "label-studio")
    gate, quiet = json.loads((folder / "tasks.json").read_text())
    assert parse_qs(urlsplit(gate["data"]["video"]).query) == {"d": ["videos/day 1/gate.mp4"]}
    assert quiet["data"]["video"] == "s3://bucket/quiet.mkv"
    regions = gate["predictions"][0]["result"]
    assert regions[0]["value"] == {"ranges": [{"start": 17, "end": 64}], "timelinelabels": ["jump"]}

    view = ElementTree.parse(folder / "config.xml").getroot()
    assert view.find("Video").get("frameRate") == "25"
    assert {(region["from_name"], region["to_name"]) for region in regions} == {
        (view.find("TimelineLabels").get("name"), view.find("Video").get("name"))
    }
    assert {label.get("value") for label in view.iter("Label")} == {"jump", MARKUP}


def test_thumos_holds_every_proposal(run):
    folder = exported(run, "thumos")
    classes = dict(map(str.split, (folder / "detclasslist.txt").read_text("utf-8").splitlines()))
    rows = map(str.split, (folder / "detections.txt").read_text().splitlines())
    assert [
        (unquote(video), unquote(classes[number]), float(start), float(end), float(score))
        for video, start, end, number, score in rows
    ] == SEGMENTS


def test_thumos14_classes_keep_their_official_numbers(tmp_path):
    run = make_run(tmp_path, {"a": None}, [Segment("a", "Diving", 1, 2)])
    assert (exported(run, "thumos") / "detections.txt").read_text() == "a 1.0 2.0 26 1.0\n"


def test_the_official_numbers_are_the_evaluation_kits(shared_data):
    lines = (shared_data / "thumos14/annotation_test/detclasslist.txt").read_text().splitlines()
    assert {name: int(number) for number, name in map(str.split, lines)} == THUMOS14_CLASSES


def test_names_and_labels_stay_text_and_choose_no_path(tmp_path):
    ids = ["../../up", "/root", "a/b", "a_b", "A_B", "..", "CON", "語" * 200]
    label = "one\n\n00:00.000 --> 00:09.000\ntwo\x0b"
    run = make_run(tmp_path / "run", dict.fromkeys(ids), [Segment(v, label, 1, 2) for v in ids])
    subtitles, documents = (list(exported(run, format).iterdir()) for format in ("vtt", "elan"))
    assert [len(webvtt.read(file)) for file in subtitles] == [1] * len(ids)
    assert [len(pympi.Eaf(str(file)).annotations) for file in documents] == [1] * len(ids)
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) == 3 + 2 * len(ids)


def test_file_names_are_plain_and_distinct():
    rng, names = random.Random(0), FileNames()
    texts = ["".join(rng.choices("aA./\\~2:*\0 -", k=rng.randrange(5))) for _ in range(3000)]
    made = [names.new(text, suffix=".vtt") for text in texts]
    assert len({name.lower() for name in made}) == len(made)
    assert not [name for name in made if name[0] in ".- " or set(name) & set("/\\:*\0")]


def test_a_new_export_replaces_the_old_only_once_complete(run):
    folder = exported(run, "label-studio")
    (folder / "stale.json").touch()
    make_run(run.path, {"features only": None}, [])
    with pytest.raises(ActionreelError, match="made from features"):
        export(run, "label-studio")
    assert len(list(folder.parent.rglob("*.*"))) == 3
    make_run(run.path, SOURCES, [])
    assert {file.name for file in exported(run, "label-studio").iterdir()} == {
        "config.xml",
        "tasks.json",
    }


@pytest.mark.parametrize("format", EXPORT_FORMATS)
def test_a_run_that_found_nothing_exports(tmp_path, format):
    assert export(make_run(tmp_path, SOURCES, []), format).is_dir()


def test_mistakes_are_explained(run, tmp_path):
    with pytest.raises(ActionreelError, match="Choose from: vtt, elan"):
        export(run, "srt")
    with pytest.raises(ActionreelError, match=r"has no run\.json"):
        export(Location.of(tmp_path), "vtt")
    for row, message in [("gone,x,1,2", '"gone", which is not among'), ("quiet,x,2,2", "empty")]:
        (run / "segments.csv").write_bytes(f"video,label,start,end\n{row}".encode())
        with pytest.raises(ActionreelError, match=message):
            export(run, "vtt")


def test_the_table_of_formats_is_light():
    code = "import sys, pipeline.exports; print({'av', 'numpy', 'fsspec'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
