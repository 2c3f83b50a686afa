"""Faults on a real cluster. Each test ends with the features of an unbroken run."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import actionreel
from tests.pipeline.faults import FaultyFileSystem, after_chunks, faulty, ray_processes
from tests.videos import write_clip

pytestmark = pytest.mark.usefixtures("ray_cluster")


@pytest.fixture
def flags(flags):
    return flags | {"streams": "rgb"}


def test_a_decoder_that_hangs_or_crashes_fails_its_video_alone(
    tmp_path, videos, flags, assert_unbroken, monkeypatch
):
    monkeypatch.setattr("pipeline.stages.video_extraction.MAX_ATTEMPTS", 2)
    write_clip(videos / "hangs.mp4", seed=7)
    write_clip(videos / "crashes.mp4", seed=8)
    result = actionreel.extract(faulty(videos), tmp_path / "out", decode_deadline=10, **flags)
    assert result.failures.keys() == {"hangs", "crashes"}, result.failures
    assert "hung for more than 10 s, 2 times over" in result.failures["hangs"]
    assert "died" in result.failures["crashes"]
    assert_unbroken(tmp_path / "out", "a", videos / "a.mp4")
    assert_unbroken(tmp_path / "out", "sub/b", videos / "sub/b.mkv")


def test_actors_and_decoders_killed_mid_chunk(
    tmp_path, long_video, flags, assert_unbroken, monkeypatch
):
    def kill():
        victims = ray_processes("ray::Actor") + ray_processes("ray::decode_span")
        assert victims
        for process in victims:
            process.kill()

    after_chunks(monkeypatch, {1: kill})
    assert not actionreel.extract(long_video, tmp_path / "out", **flags).failures
    assert_unbroken(tmp_path / "out", "long", long_video)


def test_a_file_that_changes_while_it_is_read_is_not_cached(
    tmp_path, long_video, flags, monkeypatch
):
    file = shutil.copy2(long_video, tmp_path)

    def overwrite_keeping_size_and_date():
        with (tmp_path / "long.mkv").open("r+b") as stream:
            stream.seek(-3, os.SEEK_END)
            stream.write(b"new")
        shutil.copystat(long_video, file)

    after_chunks(monkeypatch, {1: overwrite_keeping_size_and_date})
    result = actionreel.extract(file, tmp_path / "out", **flags)
    assert "changed while it was read" in result.failures["long"]
    assert not list(flags["cache"].rglob("*.safetensors"))


def test_a_full_disk_and_a_read_only_cache(
    tmp_path, long_video, flags, assert_unbroken, monkeypatch
):
    out, cache = tmp_path / "out", flags.pop("cache")
    with pytest.raises(actionreel.ActionreelError, match=r"read-only.*Read-only file system"):
        actionreel.extract(long_video, out, cache=faulty(tmp_path / "read-only"), **flags)
    with monkeypatch.context() as full:
        full.setattr(FaultyFileSystem, "writes_left", 2)
        with pytest.raises(actionreel.ActionreelError, match="No space left"):
            actionreel.extract(long_video, out, cache=faulty(cache), **flags)
    assert not list(out.iterdir()) and not list(cache.rglob(".partial*"))
    stored = after_chunks(monkeypatch, {})
    actionreel.extract(long_video, out, cache=cache, **flags)
    assert len(stored) == 3
    assert_unbroken(out, "long", long_video)


def test_two_jobs_share_a_cache(tmp_path, long_video, flags, assert_unbroken, monkeypatch):
    # With one actor each, both jobs run at once on two CPUs.
    monkeypatch.setattr("pipeline.cluster.workers.WorkerPool.capacity", 1)
    outs = [tmp_path / "first", tmp_path / "second"]
    with ThreadPoolExecutor() as threads:
        results = list(threads.map(lambda out: actionreel.extract(long_video, out, **flags), outs))
    for out, result in zip(outs, results, strict=True):
        assert not result.failures
        assert_unbroken(out, "long", long_video)
    assert len(list(flags["cache"].rglob("*.safetensors"))) == 1
