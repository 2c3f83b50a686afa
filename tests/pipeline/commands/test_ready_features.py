"""`train`, `localize` and `evaluate`, on features laid out as the papers' authors publish them."""

import json

import numpy as np
import pytest

import actionreel
from extractors.recipe import Recipe
from pipeline.features import FeatureFolder
from pipeline.recipes import check_same_recipe
from pipeline.stages import training
from pipeline.storage import Location
from tests.pipeline.faults import ray_processes


@pytest.fixture
def archive(tmp_path):
    """Each video's action lifts its own features for eight snippets of 30."""
    random, database = np.random.default_rng(0), {}
    for split, count in (("train", 12), ("test", 4)):
        for number in range(count):
            start, kind = int(random.integers(2, 20)), number % 3
            span = {
                "label": ("run", "jump", "")[kind],
                "segment": [0.64 * start, 0.64 * (start + 8)],
            }
            database[f"{split}{number}"] = {"subset": split, "annotations": [span] * (kind < 2)}
            for stream in ("rgb", "flow"):
                rows = random.random((30, 24), np.float32)
                rows[start : start + 8, 8 * kind : 8 * kind + 8] += 2 * (kind < 2)
                (tmp_path / "features" / split / stream).mkdir(parents=True, exist_ok=True)
                np.save(tmp_path / f"features/{split}/{stream}/{split}{number}.npy", rows)
    (tmp_path / "gt.json").write_text(json.dumps({"database": database}))
    return tmp_path


def test_train_localize_evaluate(archive, ray_cluster):
    model = actionreel.train(archive, archive / "gt.json", archive / "model", steps=300)
    assert model.classes == ("jump", "run") and model.losses[-1]["loss"] < model.losses[0]["loss"]
    assert (archive / "model/losses.csv").read_text().startswith("step,loss")
    run = actionreel.localize(archive / "features", model.out, archive / "out", subset="test")
    assert list(run.videos) == ["test0", "test1", "test2", "test3"]
    scores = actionreel.evaluate(archive / "out", archive / "gt.json", subset="test", tious=[0.5])
    assert scores["mAP"]["0.5"] > 0.9 and scores["answer"]["f1"] > 0.8


def test_training_outlasts_its_actor_and_its_job(archive, ray_cluster, monkeypatch):
    def train(name):
        options = {"method": "cola", "steps": 6, "settings": {"width": 32}}
        actionreel.train(archive, archive / "gt.json", archive / name, **options)
        return (archive / name / "model.safetensors").read_bytes()

    unbroken = train("unbroken")
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "_REPORT_SECONDS", 0)
    write_bytes, checkpoints = Location.write_bytes, []

    def write_and_break(file, data):
        write_bytes(file, data)
        checkpoints.extend([file] * (file.name == "checkpoint.safetensors"))
        if len(checkpoints) == 2 and file is checkpoints[-1]:
            for actor in ray_processes("ray::Actor"):
                actor.kill()
        if len(checkpoints) == 4 and file is checkpoints[-1]:
            raise actionreel.ActionreelError("cut short")

    monkeypatch.setattr(Location, "write_bytes", write_and_break)
    with pytest.raises(actionreel.ActionreelError, match="cut short"):
        train("broken")
    assert train("broken") == unbroken
    assert len(checkpoints) == 6 and not (archive / "broken/checkpoint.safetensors").exists()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (np.full((30, 24), np.nan), "NaN"),
        (np.zeros((20, 24)), "differ in length"),
        (np.array([{"runs": "code"}]), "not a whole array of numbers"),
    ],
)
def test_a_bad_feature_file_is_named(archive, rows, cause):
    np.save(archive / "features/train/flow/train3.npy", rows)
    with pytest.raises(actionreel.ActionreelError, match=rf"flow/train3\.npy.*{cause}"):
        FeatureFolder.open(Location.of(archive)).load("train3")


def test_a_model_refuses_features_of_another_recipe():
    ours = Recipe("i3d", {"rgb": "aaa", "flow": "bbb"})
    check_same_recipe(Recipe("i3d", {"rgb": "aaa"}), ours, None)
    check_same_recipe(None, None, None)
    check_same_recipe(None, ours, "i3d")
    for model, features, message in [
        (ours, Recipe("i3d", {"rgb": "aaa", "flow": "ccc"}), "flow stream's weights"),
        (ours, Recipe("i3d", {"rgb": "aaa"}), "needs the flow stream"),
        (None, ours, "--assume-recipe i3d"),
        (ours, None, "--assume-recipe i3d"),
    ]:
        with pytest.raises(actionreel.ActionreelError, match=message):
            check_same_recipe(model, features, None)
