"""Where features live in the cache, chunk by chunk and then whole.

Only the driver reads and writes here, so a cluster's workers need not see the cache.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from extractors.recipe import SNIPPET_FRAMES, Recipe
from pipeline.cache.block import FORMAT_VERSION, SUFFIX, Block, DamagedBlock
from pipeline.cache.content import ContentIndex
from pipeline.storage import Location, PathLike, writing_to

CHUNKS_SUFFIX = ".chunks"
_MAX_THUMBNAILS = 24


class Cache:
    def __init__(self, folder: PathLike | None = None) -> None:
        self.root = Location.of(user_cache_path("actionreel") if folder is None else folder)
        self.folder = self.root / f"v{FORMAT_VERSION}"
        self.features = self.folder / "features"
        self.index = ContentIndex(self.folder / "paths")

    def check_writable(self) -> None:
        with writing_to(self.root):
            (self.folder / "format.json").write_json({"format_version": FORMAT_VERSION})

    def shelf(self, recipe: Recipe, stream: str, flow_backend: str | None = None) -> "Shelf":
        fields = recipe.of_stream(stream)
        key = hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:16]
        required = {"flow": flow_backend} if stream == "flow" and flow_backend else {}
        return Shelf(self.features / f"{stream}-{key}", fields, required)


@dataclass(frozen=True)
class Shelf:
    """One stream's features under one recipe, for any number of videos, by content hash."""

    folder: Location
    recipe: Mapping[str, Any]
    required: Mapping[str, str]
    """What `Block.made_with` must hold for a block to count."""

    def read(self, digest: str) -> Block | None:
        """The whole video's features, unless they are absent, damaged or made another way."""
        return self._read(self._whole(digest))

    def stored_snippets(self, digest: str) -> set[int]:
        return {snippet for block in self._chunks(digest) for snippet in block.snippets}

    def add_chunk(
        self,
        digest: str,
        first_snippet: int,
        features: np.ndarray,
        thumbnails: Mapping[int, bytes],
        made_with: Mapping[str, str],
    ) -> None:
        block = Block(first_snippet, features, thumbnails, made_with, self.recipe)
        name = f"{block.snippets.start:07}-{block.snippets.stop:07}{SUFFIX}"
        with writing_to(self.folder):
            try:
                (self._chunk_folder(digest) / name).write_bytes(block.to_bytes())
            except FileNotFoundError:
                if not self._whole(digest).exists():  # Else another job has just tidied up.
                    raise

    def assemble(self, digest: str, video_frames: int) -> bool:
        """Join the chunks into the whole video's block. False if some are missing."""
        rows = max(1, video_frames // SNIPPET_FRAMES)
        features, done = None, 0
        thumbnails: dict[int, bytes] = {}
        made_with: dict[str, set[str]] = {}
        for block in self._chunks(digest):
            if block.snippets.start > done or block.snippets.stop > rows:
                break
            if features is None:
                features = np.empty((rows, *block.features.shape[1:]), np.float32)
            features[block.snippets.start : block.snippets.stop] = block.features
            done = max(done, block.snippets.stop)
            thumbnails |= block.thumbnails
            for name, value in block.made_with.items():
                made_with.setdefault(name, set()).add(value)
        if features is None or done < rows:
            return False
        kept = sorted(thumbnails.items())[:: -(-len(thumbnails) // _MAX_THUMBNAILS) or 1]
        joined = {name: "+".join(sorted(values)) for name, values in made_with.items()}
        whole = Block(0, features, dict(kept), joined, self.recipe, video_frames)
        with writing_to(self.folder):
            self._whole(digest).write_bytes(whole.to_bytes())
        self.drop_chunks(digest)
        return True

    def drop_chunks(self, digest: str) -> None:
        with writing_to(self.folder):
            self._chunk_folder(digest).remove()

    def _whole(self, digest: str) -> Location:
        return self.folder / f"{digest[:2]}/{digest}{SUFFIX}"

    def _chunk_folder(self, digest: str) -> Location:
        return self.folder / f"{digest[:2]}/{digest}{CHUNKS_SUFFIX}"

    def _chunks(self, digest: str) -> Iterator[Block]:
        files = (file for file in self._chunk_folder(digest).children() if file.suffix == SUFFIX)
        return filter(None, map(self._read, files))

    def _read(self, file: Location) -> Block | None:
        try:
            block = Block.from_bytes(file.read_bytes())
        except (FileNotFoundError, NotADirectoryError, DamagedBlock):
            return None
        return block if self.required.items() <= block.made_with.items() else None
