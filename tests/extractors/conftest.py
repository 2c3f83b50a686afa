import pytest

from extractors import downloads


@pytest.fixture(autouse=True)
def user_cache(tmp_path_factory, monkeypatch):
    """An empty stand-in for the user's cache folder."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(downloads, "user_cache_path", lambda _: folder)
    return folder
