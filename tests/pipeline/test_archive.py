import os

import numpy as np
import pytest

from pipeline.archive import scan
from pipeline.errors import ActionreelError
from pipeline.storage import Location


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def ids(*paths):
    return [video.id for video in scan([Location.of(path) for path in paths]).videos]


def test_the_scan_is_recursive_and_counts_what_it_skips(tmp_path):
    touch(tmp_path, "a.MP4", "deep/er/b.mts", "notes.txt", "._a.MP4", ".git/c.mp4", "@eaDir/d.mp4")
    touch(tmp_path, "runs/1/run.json", "runs/1/segments.csv", "runs/1/exports/clips/e.mp4")
    os.mkfifo(tmp_path / "pipe.mp4")
    archive = scan([Location.of(tmp_path)])
    assert archive.names == {"a": "a.MP4", "deep/er/b": "deep/er/b.mts"}
    assert archive.skipped == 8


def test_links_are_followed_but_never_in_a_loop(tmp_path):
    touch(tmp_path, "videos/real/a.mp4", "elsewhere/b.mp4")
    (tmp_path / "videos/real/up").symlink_to(tmp_path / "videos")
    (tmp_path / "videos/alias").symlink_to(tmp_path / "videos/real")
    (tmp_path / "videos/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "videos/itself").symlink_to(tmp_path / "videos/itself")
    assert ids(tmp_path / "videos") == ["linked/b", "real/a"]


def test_ids_keep_the_suffix_only_where_they_would_collide(tmp_path):
    touch(tmp_path, "a/clip.mp4", "a/clip.avi", "b/clip.mp4", os.fsdecode(b"caf\xe9.mp4"))
    assert ids(tmp_path) == ["a/clip.avi", "a/clip.mp4", "b/clip", "caf%E9"]
    assert ids(tmp_path / "a/clip.mp4") == ["clip"]
    assert ids(tmp_path / "a/clip.mp4", tmp_path / "b") == ["a/clip", "b/clip"]


def test_ids_are_always_distinct(tmp_path):
    random = np.random.default_rng(0)
    for trial in range(20):
        suffixes = (random.choice([".mp4", ".avi"], random.integers(1, 4)) for _ in range(8))
        names = {"x" + "".join(chain) for chain in suffixes}
        touch(tmp_path / str(trial), *names)
        assert len(set(ids(tmp_path / str(trial)))) == len(names)


def test_a_missing_or_empty_folder_is_a_mistake(tmp_path):
    with pytest.raises(ActionreelError, match="does not exist"):
        ids(tmp_path / "typo")
    touch(tmp_path, "notes.txt")
    with pytest.raises(ActionreelError, match="holds no videos"):
        ids(tmp_path)
