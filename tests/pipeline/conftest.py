from functools import cache

import numpy as np
import pytest

from extractors.decode.chunks import Chunk, read_chunks
from extractors.decode.probe import probe
from extractors.weights import make_recipe, resolve_weights
from tests.videos import write_clip


@pytest.fixture
def flags(tmp_path):
    return {"weights": "random", "cache": tmp_path / "cache"}


@pytest.fixture
def videos(tmp_path):
    """Two videos of two snippets."""
    write_clip(tmp_path / "videos/a.mp4", seed=1)
    write_clip(tmp_path / "videos/sub/b.mkv", seed=2)
    return tmp_path / "videos"


@pytest.fixture(scope="session")
def long_video(tmp_path_factory):
    """Five chunks."""
    return write_clip(tmp_path_factory.mktemp("long") / "long.mkv", frames=20 * 16 + 5, seed=3)


@pytest.fixture(scope="session")
def assert_unbroken():
    """Compares a feature folder's rows with those of one call, made with no Ray and no cache."""
    from extractors.extractor import Extractor

    weights = resolve_weights("i3d", ["rgb", "flow"], "random")
    recipe = make_recipe("i3d", weights)
    extractor = Extractor(recipe, weights, "cpu")

    @cache
    def expected(file, stream, decoder):
        items = read_chunks(
            str(file), probe(str(file)), recipe, decoder=decoder, chunk_snippets=999
        )
        (chunk,) = (item for item in items if isinstance(item, Chunk))
        return extractor.extract(chunk.frames, [stream])[stream]

    def check(folder, video, file, streams=("rgb",), decoder="pyav"):
        for stream in streams:
            found, rows = np.load(folder / stream / f"{video}.npy"), expected(file, stream, decoder)
            assert found.shape == rows.shape and found.dtype == np.float32
            # Measured against the rows' differences, since all of a video's rows are much alike.
            spread = np.linalg.norm(rows - np.roll(rows, 1, axis=0), axis=1).min()
            assert np.linalg.norm(found - rows, axis=1).max() < 0.3 * spread

    return check


@pytest.fixture
def no_ray(monkeypatch):
    """Call it, and from then on starting Ray fails the test."""

    def forbid():
        monkeypatch.setattr(
            "pipeline.cluster.session.ray_session", lambda: pytest.fail("Ray was started")
        )

    return forbid
