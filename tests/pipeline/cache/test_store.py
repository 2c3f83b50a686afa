import os
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from extractors.recipe import FlowSettings, Recipe
from pipeline.cache import upkeep
from pipeline.cache.block import Block, DamagedBlock
from pipeline.cache.store import Cache
from pipeline.storage import Location

RECIPE = Recipe("i3d", {"rgb": "a" * 64, "flow": "b" * 64})
ROWS = np.random.default_rng(0).random((30, 4), np.float32)


def store(cache, digest, stream="rgb", made_with=None):
    shelf = cache.shelf(RECIPE, stream)
    shelf.add_chunk(digest, 0, ROWS, {0: b"jpeg"}, made_with or {})
    assert shelf.assemble(digest, 16 * len(ROWS) + 3)
    return shelf


def test_any_chunks_that_cover_a_video_assemble_to_the_same_rows(tmp_path):
    random, shelf = np.random.default_rng(1), Cache(tmp_path).shelf(RECIPE, "rgb")
    for trial in range(20):
        digest = f"{trial:064}"
        cuts = [0, *sorted(set(random.integers(1, 30, 5).tolist())), 30]
        chunks = [(start, min(30, stop + random.integers(2))) for start, stop in pairwise(cuts)]
        for start, stop in random.permutation(chunks).tolist():
            if len(shelf.stored_snippets(digest)) < 30:
                assert not shelf.assemble(digest, 480) and shelf.read(digest) is None
            shelf.add_chunk(digest, start, ROWS[start:stop], {}, {})
        assert shelf.assemble(digest, 480) and not shelf.stored_snippets(digest)
        np.testing.assert_array_equal(shelf.read(digest).features, ROWS)


def test_every_changed_byte_is_noticed():
    data = Block(0, ROWS[:2], {0: b"jpeg"}, {"flow": "numba"}, {"fps": 25}, 32).to_bytes()
    for index in range(len(data)):
        with pytest.raises(DamagedBlock):
            Block.from_bytes(data[:index] + bytes([data[index] ^ 0x40]) + data[index + 1 :])


def test_a_flow_setting_or_a_named_back_end_concerns_flow_alone(tmp_path):
    cache, digest = Cache(tmp_path), "c" * 64
    store(cache, digest, "rgb")
    store(cache, digest, "flow", {"flow": "numba"})
    coarse = replace(RECIPE, flow=FlowSettings(warps=2))
    assert cache.shelf(coarse, "rgb").read(digest) and not cache.shelf(coarse, "flow").read(digest)
    assert cache.shelf(RECIPE, "flow", "numba").read(digest)
    assert not cache.shelf(RECIPE, "flow", "opencv").read(digest)
    assert cache.shelf(RECIPE, "rgb", "opencv").read(digest)


def test_a_hash_is_remembered_until_the_file_changes(tmp_path, monkeypatch):
    index, file = Cache(tmp_path / "cache").index, tmp_path / "a.mp4"
    file.write_bytes(b"abc")
    abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"  # FIPS 180-2, B.1
    assert index.identify(Location.of(file)).digest == abc
    with monkeypatch.context() as unreadable:
        unreadable.setattr(index, "_hash", None)
        assert index.identify(Location.of(file)).digest == abc
    file.write_bytes(b"abd")
    os.utime(file, (0, 0))
    assert index.identify(Location.of(file)).digest != abc


def test_status_verify_and_prune(tmp_path):
    cache, digests = Cache(tmp_path / "cache"), {}
    for name in ("kept", "renamed", "deleted", "damaged"):
        (tmp_path / name).write_text(name)
        digests[name] = cache.index.identify(Location.of(tmp_path / name)).digest
        shelf = store(cache, digests[name])
    cache.index.identify(Location.of((tmp_path / "renamed").rename(tmp_path / "new name")))
    (tmp_path / "deleted").unlink()
    next(tmp_path.rglob(f"{digests['damaged']}*")).write_bytes(b"")

    assert [(row.videos, row.unfinished_videos) for row in upkeep.status(cache)] == [(4, 0)]
    files, damaged = upkeep.verify(cache)
    assert files == 4 and [item.file.name[:64] for item in damaged] == [digests["damaged"]]
    upkeep.delete(cache, upkeep.prunable(cache))
    assert [name for name, digest in digests.items() if shelf.read(digest)] == ["kept", "renamed"]
    assert upkeep.prunable(cache) == []


def test_a_cache_of_format_1_opens():
    """Pins the folder names as well as the file format. Never write this fixture again."""
    cache = Cache(Path(__file__).parent / "format-1")
    whole = cache.shelf(RECIPE, "rgb").read("c" * 64)
    np.testing.assert_array_equal(whole.features, [[0, 1], [2, 3]])
    assert (whole.duration_seconds, whole.thumbnails) == (1.4, {0: b"jpeg"})
    assert cache.shelf(RECIPE, "flow", "numba").stored_snippets("c" * 64) == {4, 5}
