import pytest

from benchmarks.i3d_reference import write_random_checkpoints
from extractors import downloads


@pytest.fixture(autouse=True)
def user_cache(tmp_path_factory, monkeypatch):
    """An empty stand-in for the user's cache folder."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(downloads, "user_cache_path", lambda _: folder)
    return folder


@pytest.fixture(scope="session")
def i3d_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("i3d")
    write_random_checkpoints(folder)
    return folder
