import json
import shutil

import pytest

import actionreel
from pipeline.commands.run import estimate_run
from tests.videos import write_clip


def test_labels_to_model_to_segments(tmp_path, videos, flags, ray_cluster):
    write_clip(videos / "c.mp4", seed=5)
    (videos / "broken.mp4").write_bytes(b"")
    labels, truth, out = tmp_path / "labels.csv", tmp_path / "truth.csv", tmp_path / "run"
    labels.write_text("video,label\na,jump\nb,\nbroken,jump\n")
    truth.write_text("video,label,start,end\na,jump,0,1.6\n")
    options = flags | {"streams": "rgb", "ground_truth": truth, "threshold": 0.0}

    first = actionreel.run(videos, out, labels=labels, method="cola", steps=5, **options)
    assert first.failures == {"broken": "the file is empty"}
    assert first.evaluation["mAP"] == actionreel.evaluate(out, truth)["mAP"]
    assert "mRDO" in first.evaluation
    assert {path.name for path in out.iterdir()} >= {
        "detections.json", "model", "report.html", "run.json", "segments.csv"
    }  # fmt: skip
    assert json.loads((out / "run.json").read_text())["settings"]["method"] == "cola"
    assert len((out / "segments.csv").read_text().splitlines()) == 1 + len(first.segments)

    del options["streams"]  # The model knows what it needs.
    again = actionreel.run(videos, tmp_path / "again", model=out / "model", **options)
    assert again.segments == first.segments
    with pytest.raises(actionreel.ActionreelError, match="crops: the model has 1"):
        actionreel.run(videos, tmp_path / "again", model=out, ten_crop=True, **options)

    # A run that fails leaves the earlier results as they were.
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    labels.write_text("video,label\nb,\nbroken,jump\n")
    with pytest.raises(actionreel.ActionreelError, match="nothing to learn"):
        actionreel.run(videos, out, labels=labels, streams="rgb", **flags)
    shutil.rmtree(videos / "sub")
    assert actionreel.run(videos / "broken.mp4", out, **flags).failures
    assert {path: path.read_bytes() for path in out.rglob("*") if path.is_file()} == before


def test_without_training_only_rgb_is_needed(videos, flags):
    alone, both = estimate_run(videos, **flags), estimate_run(videos, streams="rgb,flow", **flags)
    assert alone.estimated_seconds < both.estimated_seconds


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "missing.csv"}, "missing.csv"),
        ({"labels": "stranger.csv"}, "line 2"),
        ({"labels": "good.csv", "find": "a fall"}, "only one of"),
        ({"labels": "good.csv", "settings": {"learning_rat": 1}}, "Did you mean 'learning_rate'"),
        ({"labels": "good.csv", "settings_file": "typo.toml"}, "Did you mean 'batch_size'"),
        ({"method": "cola"}, "need --labels"),
        ({"model": "videos"}, "has no model.json"),
        ({"threshold": 50}, "from 0 to 1"),
        ({"find": "a fall"}, "needs the trained xclip"),
        ({"out": "good.csv"}, "is a file"),
        ({"out": "ray/runtime_resources/working_dir_files/pkg/runs"}, "would be lost"),
    ],
)
def test_mistakes_stop_the_job_before_ray_starts(
    tmp_path, videos, flags, no_ray, monkeypatch, options, message
):
    no_ray()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good.csv").write_text("video,label\na,jump\n")
    (tmp_path / "stranger.csv").write_text("video,label\nzebra,jump\n")
    (tmp_path / "typo.toml").write_text('method = "cola"\nbatchsize = 4\n')
    with pytest.raises(actionreel.ActionreelError, match=message):
        actionreel.run(videos, **flags | options)
    assert not (tmp_path / "runs").exists()
