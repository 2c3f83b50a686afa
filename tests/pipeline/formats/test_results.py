import csv
import json
import random

import numpy as np
import pytest

from localizers.records import Localization, Segment
from pipeline.errors import ActionreelError
from pipeline.formats.results import ResultWriter, read_segments
from pipeline.storage import Location


def write(path, segments_by_video):
    folder = Location.of(path)
    with ResultWriter(folder, threshold=0.5) as writer:
        for video, segments in segments_by_video.items():
            writer.add(Localization(video, segments, segments, {}))
    return folder


def test_the_table_holds_the_answer_and_the_json_every_proposal(tmp_path):
    found = [
        Segment("a", "run", np.float32(5), 6.4, np.float32(0.5)),
        Segment("a", "jump", 1 / 3, 2, 0.87654),
        Segment("a", "jump", 3, 4, 0.49),
    ]
    folder = write(tmp_path, {"a": found, "quiet": []})
    assert (tmp_path / "segments.csv").read_text().splitlines() == [
        "video,label,start,end,score",
        "a,jump,0.333,2.000,0.8765",
        "a,run,5.000,6.400,0.5000",
    ]
    document = json.loads((tmp_path / "detections.json").read_text())
    assert document.keys() == {"version", "results", "external_data"}
    assert document["results"]["quiet"] == []
    assert document["results"]["a"][2] == {"label": "jump", "segment": [3, 4], "score": 0.49}
    assert read_segments(folder / "detections.json") == found


@pytest.mark.parametrize("name", ["segments.csv", "detections.json"])
def test_a_run_that_found_nothing(tmp_path, name):
    assert read_segments(write(tmp_path, {}) / name) == []


def test_any_text_reads_back_and_none_is_a_formula(tmp_path):
    rng = random.Random(0)
    texts = {"".join(rng.choices("=+-@'\"\t\r\n ,;aé", k=rng.randint(1, 4))) for _ in range(600)}
    found = {text: [Segment(text, text, 1, 2, 0.75)] for text in sorted(texts)}
    folder = write(tmp_path, found)
    for name in ("segments.csv", "detections.json"):
        assert read_segments(folder / name) == [segment for (segment,) in found.values()]
    with (tmp_path / "segments.csv").open(newline="", encoding="utf-8") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell[0] in "=+-@\t\r "]


def test_a_file_name_that_is_not_utf8_does_not_stop_the_run(tmp_path):
    folder = write(tmp_path, {"caf\udce9": [Segment("caf\udce9", "jump", 1, 2)]})
    assert read_segments(folder / "segments.csv")[0].video == "caf\\udce9"


def test_an_interrupted_file_is_not_taken_for_a_whole_one(tmp_path):
    with pytest.raises(KeyboardInterrupt), ResultWriter(Location.of(tmp_path), 0.5):
        raise KeyboardInterrupt
    with pytest.raises(ActionreelError, match="not valid JSON"):
        read_segments(Location.of(tmp_path / "detections.json"))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], 'no "results"'),
        ({"results": {"a": [{"label": "x", "segment": "12", "score": 1}]}}, "ActivityNet's form"),
        ({"results": {"a": [{"label": "x", "segment": [1, 2]}]}}, "ActivityNet's form"),
        ({"results": {"a": [{"label": "x", "segment": [1, 2], "score": np.nan}]}}, "not a number"),
    ],
)
def test_bad_detections_are_explained(tmp_path, document, message):
    (tmp_path / "found.json").write_text(json.dumps(document))
    with pytest.raises(ActionreelError, match=rf"found\.json.*{message}"):
        read_segments(Location.of(tmp_path / "found.json"))
