"""The cache's file format: consecutive rows of one stream's features, with a checksum."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

FORMAT_VERSION = 1
SUFFIX = ".safetensors"


class DamagedBlock(Exception):
    pass


@dataclass(frozen=True)
class Block:
    """A chunk's features, or a whole video's."""

    first_snippet: int
    features: np.ndarray
    thumbnails: Mapping[int, bytes]
    """JPEG files by snippet."""
    made_with: Mapping[str, str]
    """Device, precision, decoder and flow back end."""
    recipe: Mapping[str, Any]
    video_frames: int | None = None
    """The video's length at the recipe's rate, once it is whole."""

    @property
    def snippets(self) -> range:
        return range(self.first_snippet, self.first_snippet + len(self.features))

    @property
    def duration_seconds(self) -> float | None:
        return self.video_frames and self.video_frames / self.recipe["fps"]

    def to_bytes(self) -> bytes:
        record = {
            "format": FORMAT_VERSION,
            "first_snippet": self.first_snippet,
            "made_with": self.made_with,
            "recipe": self.recipe,
            "video_frames": self.video_frames,
        }
        blobs = {f"thumbnail/{snippet}": jpeg for snippet, jpeg in self.thumbnails.items()}
        blobs["record"] = json.dumps(record).encode()
        tensors = {name: np.frombuffer(blob, np.uint8) for name, blob in blobs.items()}
        tensors["features"] = np.ascontiguousarray(self.features, np.float32)
        return safetensors.numpy.save(tensors | {"crc32": np.array([_checksum(tensors)], "u4")})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Block":
        try:
            tensors = safetensors.numpy.load(data)
            if tensors.pop("crc32").item() != _checksum(tensors):
                raise DamagedBlock
        except (safetensors.SafetensorError, KeyError, ValueError) as error:
            raise DamagedBlock from error
        record, features = json.loads(tensors.pop("record").tobytes()), tensors.pop("features")
        del record["format"]
        thumbnails = {int(name.split("/")[1]): jpeg.tobytes() for name, jpeg in tensors.items()}
        return cls(features=features, thumbnails=dict(sorted(thumbnails.items())), **record)


def _checksum(tensors: Mapping[str, np.ndarray]) -> int:
    checksum = 0
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {tensor.dtype.str} {tensor.shape}".encode(), checksum)
        checksum = zlib.crc32(tensor.data, checksum)
    return checksum
