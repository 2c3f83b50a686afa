import json
import shutil

import numpy as np
import pytest

import actionreel
from pipeline.commands.extract import estimate
from tests.pipeline.faults import after_chunks
from tests.videos import write_clip


def statuses(result):
    return {video: outcome.status for video, outcome in result.videos.items()}


def test_an_archive_through_its_life(
    tmp_path, videos, flags, ray_cluster, assert_unbroken, no_ray, monkeypatch
):
    out = tmp_path / "features"
    shutil.copy(videos / "a.mp4", videos / "copy.mp4")
    (videos / "page.mp4").write_text("<html>404</html>")
    assert estimate(videos, **flags).pending_seconds == {"a": 1.6, "sub/b": 1.6}

    first = actionreel.extract(videos, out, **flags)
    assert statuses(first) == {
        "a": "extracted", "copy": "cached", "page": "failed", "sub/b": "extracted"
    }  # fmt: skip
    assert_unbroken(out, "a", videos / "a.mp4", ("rgb", "flow"), "decord")
    assert_unbroken(out, "sub/b", videos / "sub/b.mkv", ("rgb", "flow"))
    recorded = json.loads((out / "run.json").read_text())
    assert "not in a video format" in recorded["videos"]["page"]["error"]
    assert recorded["recipe"]["weights"] == {"rgb": "random", "flow": "random"}
    assert recorded["settings"]["made_with"]["decoder"] == ["decord", "pyav"]

    # A changed flow setting recomputes flow alone: one chunk for each of the two contents.
    (videos / "page.mp4").unlink()
    stored = after_chunks(monkeypatch, {})
    actionreel.extract(videos, tmp_path / "coarse", flow_settings={"warps": 1}, **flags)
    assert len(stored) == 2
    coarse, fine = (np.load(folder / "flow/a.npy") for folder in (tmp_path / "coarse", out))
    assert not np.array_equal(coarse, fine)

    # So do a new video and a damaged entry.
    write_clip(videos / "new.mp4", seed=9)
    for entry in flags["cache"].glob("v1/features/rgb-*/*/*.safetensors"):
        entry.write_bytes(entry.read_bytes()[:-5] + b"12345")
    stored.clear()
    actionreel.extract(videos, out, **flags)
    assert len(stored) == 4
    assert_unbroken(out, "a", videos / "a.mp4", decoder="decord")

    forced = actionreel.extract(videos / "a.mp4", out, force=True, **flags)
    assert statuses(forced) == {"a": "extracted"}
    assert estimate(videos, flow="opencv", **flags).cached == ["copy"]

    no_ray()
    (videos / "a.mp4").rename(videos / "renamed.mp4")
    assert set(statuses(actionreel.extract(videos, out, **flags)).values()) == {"cached"}
    np.testing.assert_array_equal(np.load(out / "rgb/renamed.npy"), np.load(out / "rgb/a.npy"))
    with pytest.raises(actionreel.ActionreelError, match="another recipe"):
        actionreel.extract(videos, out, streams="rgb", **flags)


def test_spans_of_one_video_are_decoded_side_by_side(
    tmp_path, long_video, flags, ray_cluster, assert_unbroken, monkeypatch
):
    monkeypatch.setattr("pipeline.stages.video_extraction._MIN_SPAN_SNIPPETS", 3)
    stored = after_chunks(monkeypatch, {})
    actionreel.extract(long_video, tmp_path / "out", streams="rgb", **flags)
    assert sorted(stored) == [0, 4, 8, 10, 14, 18]
    assert_unbroken(tmp_path / "out", "long", long_video)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": None}, "rgb_imagenet.pt"),
        ({"flow": "farneback"}, "--flow cannot be 'farneback'"),
        ({"streams": "depth"}, "no stream 'depth'"),
        ({"flow_settings": {"warps": "2.5"}}, "warps must be a whole number"),
        ({"device": "tpu"}, "--device cannot be"),
        ({"cache": "/tmp/ray/s/runtime_resources/working_dir_files/pkg/c"}, "would be lost"),
    ],
)
def test_mistakes_stop_the_job_before_ray_starts(
    tmp_path, videos, flags, no_ray, monkeypatch, options, message
):
    no_ray()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "no-downloads"))
    with pytest.raises(actionreel.ActionreelError, match=message):
        actionreel.extract(videos, tmp_path / "out", **flags | options)
