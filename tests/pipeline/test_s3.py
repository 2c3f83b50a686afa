"""Videos, cache and results on a real S3-protocol server on loopback."""

import fsspec
import pytest
from moto.server import ThreadedMotoServer

import actionreel
from pipeline.cache import upkeep
from pipeline.cache.store import Cache
from pipeline.errors import redact

SECRET = "wJalr/secret-for-the-test"


@pytest.fixture
def bucket(ray_cluster, monkeypatch):
    """Ray is already running, so its workers know nothing of these settings."""
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key-for-the-test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    fs = fsspec.filesystem("s3", skip_instance_cache=True, use_listings_cache=False)
    fs.mkdir("archive")
    yield fs
    server.stop()


def test_everything_can_live_on_s3(tmp_path, videos, bucket, assert_unbroken, no_ray, capsys):
    bucket.pipe_file("archive/videos/a [1].mp4", (videos / "a.mp4").read_bytes())
    bucket.pipe_file("archive/videos/sub/b.mkv", (videos / "sub/b.mkv").read_bytes())
    bucket.pipe_file("archive/videos/.hidden/c.mp4", b"")
    bucket.pipe_file("archive/labels.csv", b"video,label\na [1],jump\nsub/b,\n")
    flags = {"weights": "random", "cache": "s3://archive/cache", "streams": "rgb", "progress": True}
    source, out = "s3://archive/videos", "s3://archive/run"

    result = actionreel.run(source, out, labels="s3://archive/labels.csv", steps=5, **flags)
    assert list(result.videos) == ["a [1]", "sub/b"] and not result.failures
    written = bucket.find("archive/run")
    assert {"archive/run/segments.csv", "archive/run/model/model.json"} <= set(written)
    assert not [name for name in written if ".partial" in name]
    texts = [bucket.cat_file(name) for name in bucket.find("archive")]
    assert not any(SECRET.encode() in text for text in [*texts, capsys.readouterr().err.encode()])

    no_ray()
    actionreel.extract(source, "s3://archive/features", **flags)
    (tmp_path / "rgb").mkdir()
    (tmp_path / "rgb/a.npy").write_bytes(bucket.cat_file("archive/features/rgb/a [1].npy"))
    assert_unbroken(tmp_path, "a", videos / "a.mp4")
    assert upkeep.prunable(Cache("s3://archive/cache")) == []


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("sftp://me:pa/ss@host/videos", "sftp://host/videos"),
        (
            "Cannot read https://host/a.mp4?X-Amz-Signature=abc now",
            "Cannot read https://host/a.mp4 now",
        ),
        ("s3://bucket/me@2x.mp4", "s3://bucket/me@2x.mp4"),
    ],
)
def test_credentials_in_urls_are_never_shown(text, safe):
    assert redact(text) == safe
