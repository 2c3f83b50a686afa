"""What a saved model says about itself. Importable without torch."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from localizers.errors import LocalizerError
from localizers.settings import Settings, resolve_settings

FORMAT_VERSION = 1
MANIFEST_FILE = "model.json"
WEIGHTS_FILE = "model.safetensors"
MODEL_FILES = (MANIFEST_FILE, WEIGHTS_FILE)


@dataclass(frozen=True)
class Manifest:
    settings: Settings
    classes: tuple[str, ...]
    streams: dict[str, int]
    """The width of each stream, in the order that the network takes them."""
    saw_empty_videos: bool
    """Whether any training video held no action."""
    recipe: dict[str, Any] | None

    @property
    def method(self) -> str:
        return self.settings.method


def model_files(manifest: Manifest, weights: bytes) -> dict[str, bytes]:
    document = {
        "format_version": FORMAT_VERSION,
        "method": manifest.method,
        **asdict(manifest),
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    return {MANIFEST_FILE: f"{json.dumps(document, indent=2)}\n".encode(), WEIGHTS_FILE: weights}


def read_manifest(files: Mapping[str, bytes]) -> Manifest:
    """The manifest of a saved model. The weights, if they are among the files, are verified."""
    if MANIFEST_FILE not in files:
        raise LocalizerError(f"{MANIFEST_FILE} is missing. Name a folder that `train` wrote.")
    try:
        document = json.loads(files[MANIFEST_FILE])
        if (version := document["format_version"]) != FORMAT_VERSION:
            raise LocalizerError(
                f"{MANIFEST_FILE} has format {version!r}, and this release reads format "
                f"{FORMAT_VERSION}. Upgrade actionreel, or train the model again."
            )
        expected_sha256 = document["weights_sha256"]
        manifest = Manifest(
            resolve_settings(document["method"], None, dict(document["settings"])),
            tuple(map(str, document["classes"])),
            {name: int(width) for name, width in document["streams"].items()},
            bool(document["saw_empty_videos"]),
            None if document["recipe"] is None else dict(document["recipe"]),
        )
        if not (manifest.classes and manifest.settings.snippets and manifest.settings.steps):
            raise ValueError("classes, snippets or steps are missing")
        if min(manifest.streams.values()) < 1:
            raise ValueError("a stream has no width")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise LocalizerError(
            f"{MANIFEST_FILE} is damaged ({error!r}). Copy or train the model again."
        ) from error
    if WEIGHTS_FILE in files and hashlib.sha256(files[WEIGHTS_FILE]).hexdigest() != expected_sha256:
        raise LocalizerError(
            f"{WEIGHTS_FILE} is damaged or belongs to another model. Copy or train the model again."
        )
    return manifest
