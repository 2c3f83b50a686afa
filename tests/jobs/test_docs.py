"""The manual's commands and examples, run in the order in which a reader meets them."""

import json
import re
import shlex
import sys

import pytest

from extractors import weights
from jobs.cli import main
from tests.conftest import ROOT
from tests.videos import write_clip

PAGES = ["docs/your-videos.md", "docs/results.md", "docs/commands.md", "README.md"]
# These need a download or a bucket. Other tests cover them on stand-ins.
NOT_RUN = ("--find", "s3://")


def examples():
    for page in PAGES:
        text = (ROOT / page).read_text()
        for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                yield language, block
            for line in map(str.strip, block.splitlines()):
                if line.startswith("actionreel ") and not any(word in line for word in NOT_RUN):
                    yield language, line


@pytest.fixture
def workplace(tmp_path, monkeypatch, i3d_folder):
    """What the examples assume: videos, their tags and times, and weights that were downloaded."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))
    monkeypatch.setattr(weights, "_published", lambda *a: weights._in_folder(*a, i3d_folder))
    for seed, name in enumerate(["fight/monday", "fall/tuesday", "no-action/wednesday", "friday"]):
        write_clip(tmp_path / f"videos/{name}.mp4", seed=seed)
    write_clip(tmp_path / "new-videos/saturday.mp4", seed=0)
    (tmp_path / "labels.csv").write_text("video,label\nmonday,fight\ntuesday,fall\nwednesday,\n")
    friday = {"subset": "test", "annotations": [{"label": "fight", "segment": [0, 1]}]}
    (tmp_path / "truth.json").write_text(json.dumps({"database": {"friday": friday}}))


def test_the_examples_work(workplace, ray_cluster, monkeypatch):
    found = list(dict.fromkeys(examples()))
    assert len(found) > 12
    for language, example in found:
        if language == "python":
            exec(example, {})
            continue
        monkeypatch.setattr(sys, "argv", shlex.split(example, comments=True))
        with pytest.raises(SystemExit) as stop:
            main()
        assert stop.value.code == 0, example


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                file,
                anchor,
            )
