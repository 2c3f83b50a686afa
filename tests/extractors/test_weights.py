import hashlib
import os
import pickle
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from extractors.backbones import BACKBONES
from extractors.downloads import HubFile, WebFile, file_digest
from extractors.errors import ExtractorError
from extractors.weights import MissingWeights, make_recipe, resolve_weights

CONTENT = b"hello world\n"
SHA256 = hashlib.sha256(CONTENT).hexdigest()
GIT_BLOB = "3b18e512dba79e4c8300dd08aeb37f8e728b8dad"  # What `git hash-object` prints.
REVISION = "a" * 40


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.send_header("ETag", f'"{SHA256}"')
        self.send_header("X-Repo-Commit", REVISION)
        self.end_headers()

    def do_GET(self):
        self.server.requests.append(self.path)
        self.do_HEAD()
        self.wfile.write(self.server.body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    """A loopback server, which takes the place of every published address."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.body, server.requests = 200, CONTENT, []
        server.url = url = f"http://127.0.0.1:{server.server_port}"
        published = {
            "i3d": {
                "rgb": (WebFile("rgb_imagenet.pt", url, f"sha256:{SHA256}"),),
                "flow": (WebFile("flow_imagenet.pt", url, f"git-blob:{GIT_BLOB}"),),
            },
            "x3d-m": {"rgb": (WebFile("X3D_M.pyth", url, None),)},
        }
        for name, files in published.items():
            monkeypatch.setitem(BACKBONES, name, replace(BACKBONES[name], files=files))
        monkeypatch.setenv("ACTIONREEL_OFFLINE", "0")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def hub(server, user_cache, monkeypatch):
    from huggingface_hub import constants

    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(user_cache / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    files = {"rgb": (HubFile("model.safetensors", "a/b", REVISION, f"sha256:{SHA256}"),)}
    monkeypatch.setitem(BACKBONES, "xclip", replace(BACKBONES["xclip"], files=files))
    return server


def test_downloads_once_and_then_works_offline(server, monkeypatch):
    weights = resolve_weights("i3d", ["flow", "rgb"], None)
    assert list(weights.digests.items()) == [("rgb", SHA256), ("flow", SHA256)]
    assert [path.read_bytes() for path in weights.files.values()] == [CONTENT, CONTENT]
    monkeypatch.setenv("ACTIONREEL_OFFLINE", "1")
    assert resolve_weights("i3d", ["rgb", "flow"], None) == weights
    assert server.requests == ["/rgb_imagenet.pt", "/flow_imagenet.pt"]
    assert pickle.loads(pickle.dumps(weights)) == weights


def test_hub_files_are_pinned_and_then_work_offline(hub, monkeypatch):
    weights = resolve_weights("xclip", ["rgb"], None)
    monkeypatch.setenv("ACTIONREEL_OFFLINE", "1")
    assert resolve_weights("xclip", ["rgb"], None) == weights
    assert weights.checkpoint("rgb").read_bytes() == CONTENT
    assert hub.requests == [f"/a/b/resolve/{REVISION}/model.safetensors"]


@pytest.mark.parametrize("backbone", ["i3d", "xclip"])
def test_a_damaged_copy_is_downloaded_again(hub, backbone):
    resolve_weights(backbone, ["rgb"], None).checkpoint("rgb").write_bytes(b"damaged")
    assert resolve_weights(backbone, ["rgb"], None).checkpoint("rgb").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("backbone", "stream", "status", "body", "cause"),
    [
        ("i3d", "rgb", 200, CONTENT.upper(), "checksum"),
        ("i3d", "flow", 200, CONTENT.upper(), "checksum"),
        ("i3d", "rgb", 404, CONTENT, "404"),
        ("x3d-m", "rgb", 200, CONTENT[:5], "7 bytes short"),
    ],
)
def test_a_bad_download_leaves_nothing(server, user_cache, backbone, stream, status, body, cause):
    server.status, server.body = status, body
    with pytest.raises(MissingWeights, match=cause):
        resolve_weights(backbone, [stream], None)
    assert not [path for path in (user_cache / "weights").iterdir() if path.is_file()]


@pytest.mark.parametrize(("status", "cause"), [(200, "checksum"), (404, "404")])
def test_a_bad_hub_download_is_refused(hub, status, cause):
    hub.status, hub.body = status, CONTENT.upper()
    with pytest.raises(MissingWeights, match=cause):
        resolve_weights("xclip", ["rgb"], None)


def test_offline_asks_for_nothing_and_says_what_to_do(hub, monkeypatch):
    monkeypatch.setenv("ACTIONREEL_OFFLINE", "1")
    with pytest.raises(MissingWeights, match=r"model\.safetensors"):
        resolve_weights("xclip", ["rgb"], None)
    with pytest.raises(MissingWeights) as caught:
        resolve_weights("i3d", ["rgb", "flow"], None)
    for advice in (
        "rgb_imagenet.pt",
        "flow_imagenet.pt",
        "--weights",
        "--backbone xclip",
        "--find",
    ):
        assert advice in str(caught.value)
    assert hub.requests == []


def test_a_folder_needs_only_the_files_of_the_streams_in_use(tmp_path, monkeypatch):
    (tmp_path / "rgb_imagenet.pt").write_bytes(CONTENT)
    monkeypatch.chdir(tmp_path)
    weights = resolve_weights("i3d", ["rgb"], ".")
    assert weights.files == {"rgb_imagenet.pt": tmp_path / "rgb_imagenet.pt"}
    assert make_recipe("i3d", weights).weights == {"rgb": SHA256}
    with pytest.raises(MissingWeights, match=r"lacks flow_imagenet\.pt"):
        resolve_weights("i3d", ["rgb", "flow"], ".")
    with pytest.raises(MissingWeights, match="nowhere is not a folder"):
        resolve_weights("i3d", ["rgb"], "nowhere")


def test_a_digest_is_remembered_until_the_file_changes(tmp_path, monkeypatch):
    path = tmp_path / "weights"
    path.write_bytes(CONTENT.upper())
    os.utime(path, (1, 1))
    assert file_digest(path) != SHA256
    path.write_bytes(CONTENT)
    assert file_digest(path) == SHA256
    monkeypatch.delattr(hashlib, "file_digest")
    assert file_digest(path) == SHA256


def test_a_digest_needs_no_cache_folder(tmp_path, user_cache):
    (user_cache / "weights").write_bytes(CONTENT)
    assert file_digest(user_cache / "weights") == SHA256


def test_random_weights_are_named_in_the_recipe():
    weights = resolve_weights("xclip", ["rgb"], "random")
    recipe = make_recipe("xclip", weights)
    assert (weights.files, recipe.weights, recipe.short_side) == ({}, {"rgb": "random"}, 224)


@pytest.mark.parametrize(
    ("backbone", "streams", "crops", "message"),
    [
        ("i4d", ["rgb"], 1, "one of: i3d, xclip"),
        ("xclip", ["rgb", "flow"], 1, "no stream 'flow'. Use --streams rgb"),
        ("i3d", [], 1, "no stream"),
        ("x3d-m", ["rgb"], 10, "cannot take 10 crops"),
        ("i3d", ["rgb"], 5, "Use 1 or 10"),
    ],
)
def test_what_a_backbone_lacks_is_named(backbone, streams, crops, message):
    with pytest.raises(ExtractorError, match=message):
        make_recipe(backbone, resolve_weights(backbone, streams, "random"), crops)


def test_resolving_weights_imports_no_network_library():
    code = "import sys, extractors.weights, extractors.heads; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"torch", "numba", "cv2", "huggingface_hub"} & set(run.stdout.split())
