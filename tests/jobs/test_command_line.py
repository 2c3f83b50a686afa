import json
import subprocess
import sys

import pytest

from jobs.cli import main
from tests.conftest import ROOT
from tests.videos import write_clip

SCRIPTS = ["full_pipeline", "extract", "train", "localize", "evaluate", "export", "cache", "demo"]


@pytest.fixture
def actionreel(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["actionreel", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT)
    return {line.split("|")[-1].strip() for line in result.stderr.splitlines()}


@pytest.mark.parametrize("script", SCRIPTS)
def test_help_loads_nothing_heavy(script):
    assert not imported_by(f"jobs/{script}.py", "--help") & {"numpy", "fsspec"}


def test_the_driver_loads_neither_torch_nor_ray_until_it_must():
    assert not imported_by("-c", "import actionreel") & {"av", "cv2", "numba", "ray", "torch"}


def test_a_mistake_is_one_message_and_status_2(actionreel, tmp_path):
    status, _, errors = actionreel("run", "typo")
    assert (status, errors.count("\n")) == (2, 1) and f"{tmp_path}/typo does not exist" in errors
    assert actionreel("train", ".", "--labels", "x", "--out", "y", "--set", "steps")[0] == 2


def test_a_dry_run_lists_the_work_and_the_unreadable(actionreel, tmp_path):
    write_clip(tmp_path / "videos/a.mp4", frames=100)
    (tmp_path / "videos/b.mp4").touch()
    status, printed, _ = actionreel(
        "run", "videos", "--weights", "random", "--cache", "cache", "--dry-run"
    )
    assert status == 1 and "a: 0:00:04" in printed and "b: the file is empty" in printed
    assert not (tmp_path / "runs").exists()


def test_prune_deletes_only_when_told_to(actionreel, tmp_path):
    damaged = tmp_path / "cache/v1/features/rgb-0/ab/ab.safetensors"
    damaged.parent.mkdir(parents=True)
    damaged.touch()
    assert actionreel("cache", "verify", "--cache", "cache")[0] == 1
    assert "would delete 1 file" in actionreel("cache", "prune", "--cache", "cache")[1]
    assert damaged.exists()
    actionreel("cache", "prune", "--cache", "cache", "--yes")
    assert not damaged.exists()


@pytest.mark.parametrize(
    ("truth", "options", "expected"),
    [
        ("gt.json", ["--subset", "test", "--tiou", "0.5"], 0.218891),
        ("gt.json", ["--subset", "test"], 0.271881),
        ("annotation_test", ["--protocol", "thumos14", "--tiou", "0.5"], 0.189701),
    ],
)
def test_evaluate_gives_the_published_scores(actionreel, shared_data, truth, options, expected):
    folder = shared_data / "thumos14"
    arguments = [folder / "scnn-detections.json", "--ground-truth", folder / truth, *options]
    status, printed, _ = actionreel("evaluate", *arguments, "--json")
    assert status == 0 and json.loads(printed)["average"] == pytest.approx(expected, abs=2e-4)
