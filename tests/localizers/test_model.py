import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from localizers.errors import LocalizerError
from localizers.manifest import MODEL_FILES, read_manifest
from localizers.methods import network
from localizers.metrics import answer_quality
from localizers.model import Model
from localizers.settings import METHODS
from tests.localizers.archives import WIDTHS, answer, detections, make_archive, train

ARCHIVE = make_archive()
STORED = {name: (Path(__file__).parent / "format_1" / name).read_bytes() for name in MODEL_FILES}


def edited(**changes):
    return STORED | {"model.json": json.dumps(json.loads(STORED["model.json"]) | changes).encode()}


@pytest.fixture(scope="module", params=METHODS)
def model(request):
    return train(ARCHIVE, request.param, steps=20)


def test_a_saved_model_gives_the_same_detections(model):
    found = detections(model, ARCHIVE.videos)
    assert found
    assert detections(Model.from_files(model.to_files()), ARCHIVE.videos) == found


def test_windows_do_not_change_the_outputs(model, monkeypatch):
    whole = model.network.outputs(ARCHIVE.videos[1])
    monkeypatch.setattr(network, "WINDOW_SNIPPETS", 5)
    np.testing.assert_allclose(model.network.outputs(ARCHIVE.videos[1]), whole, atol=1e-5)


def test_a_model_of_format_1_still_works():
    manifest = read_manifest(STORED)
    assert (manifest.method, manifest.classes, manifest.streams) == (
        "consensus",
        ("a", "b"),
        WIDTHS,
    )
    assert manifest.recipe == {"fps": 32}
    assert answer_quality(answer(Model.from_files(STORED), ARCHIVE.videos), ARCHIVE.truth).f1 == 1


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "model.json is missing"),
        ({"model.json": STORED["model.json"]}, "model.safetensors is missing"),
        (STORED | {"model.safetensors": b"\x80\x04pickle"}, "model.safetensors is damaged"),
        *[
            (STORED | {"model.json": text}, "model.json is damaged")
            for text in (b"{", b"[]", b"\xff")
        ],
        (edited(format_version=2), "Upgrade"),
        (edited(streams={}), "model.json is damaged"),
        (edited(classes=["a"]), "does not fit"),
    ],
)
def test_unusable_files_are_explained(files, message):
    with pytest.raises(LocalizerError, match=message):
        Model.from_files(files)


def test_streams_are_matched_by_name_and_width():
    model, video = Model.from_files(STORED), ARCHIVE.videos[1]
    rgb, flow = video.streams.values()
    extra = replace(video, streams={"depth": rgb, "flow": flow, "rgb": rgb})
    assert detections(model, [extra]) == detections(model, [video])
    for streams in ({"rgb": rgb}, {"rgb": flow, "flow": rgb}):
        with pytest.raises(LocalizerError, match=r"takes the streams rgb \(24 wide\).*0-01"):
            model.localize(replace(video, streams=streams))
