"""Looking after a cache: what it holds, what is damaged, and what can go."""

import json
import posixpath
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.cache.block import SUFFIX, Block, DamagedBlock
from pipeline.cache.content import Stamp
from pipeline.cache.store import CHUNKS_SUFFIX, Cache
from pipeline.storage import PARTIAL_PREFIX, Location, writing_to

# Younger than this, a half-written file may belong to a job that is still running.
_ABANDONED_SECONDS = 3600


@dataclass(frozen=True)
class ShelfStatus:
    name: str
    description: str
    videos: int
    unfinished_videos: int
    size_bytes: int


@dataclass(frozen=True)
class Leftover:
    file: Location
    reason: str
    size_bytes: int


class _Stored(NamedTuple):
    file: Location
    size_bytes: int
    digest: str
    is_chunk: bool


def status(cache: Cache) -> list[ShelfStatus]:
    """One row for each stream and recipe."""
    rows = []
    for shelf in cache.features.children():
        stored = [item for item in _stored(shelf) if item.file.suffix == SUFFIX]
        whole = {item.digest for item in stored if not item.is_chunk}
        unfinished = {item.digest for item in stored} - whole
        if block := next(filter(None, (_read(item.file) for item in stored)), None):
            about = f"{block.recipe['backbone']}, weights {block.recipe['weights'][:12]}"
            size = sum(item.size_bytes for item in stored)
            rows.append(ShelfStatus(shelf.name, about, len(whole), len(unfinished), size))
    return rows


def verify(cache: Cache) -> tuple[int, list[Leftover]]:
    """How many files were read, and those whose checksum fails."""
    stored = [item for item in _stored(cache.features) if item.file.suffix == SUFFIX]
    damaged = (item for item in stored if _read(item.file) is None and item.file.exists())
    return len(stored), [Leftover(item.file, "damaged", item.size_bytes) for item in damaged]


def prunable(cache: Cache) -> list[Leftover]:
    """Damaged and abandoned files, and features of videos that are no longer where they were."""
    leftovers = {leftover.file: leftover for leftover in verify(cache)[1]}
    present = set()
    for name, details in cache.index.folder.files().items():
        note = cache.index.folder / name
        if digest := _digest_if_present(note):
            present.add(digest)
        elif not note.name.startswith(PARTIAL_PREFIX):
            leftovers[note] = Leftover(note, "note on a video that is gone", details["size"])
    for file, size_bytes, digest, _ in _stored(cache.features):
        if not file.name.startswith(PARTIAL_PREFIX):
            if digest not in present:
                leftovers[file] = Leftover(file, "its video is gone or has changed", size_bytes)
        elif time.time() - file.fs.modified(file.path).timestamp() > _ABANDONED_SECONDS:
            leftovers[file] = Leftover(file, "half-written", size_bytes)
    return list(leftovers.values())


def delete(cache: Cache, leftovers: list[Leftover]) -> None:
    with writing_to(cache.root):
        for leftover in leftovers:
            leftover.file.remove()


def _stored(folder: Location) -> Iterator[_Stored]:
    for name, details in folder.files().items():
        is_chunk = posixpath.dirname(name).endswith(CHUNKS_SUFFIX)
        owner = posixpath.basename(posixpath.dirname(name) if is_chunk else name)
        yield _Stored(folder / name, details["size"], posixpath.splitext(owner)[0], is_chunk)


def _read(file: Location) -> Block | None:
    with suppress(DamagedBlock, FileNotFoundError):
        return Block.from_bytes(file.read_bytes())
    return None


def _digest_if_present(note: Location) -> str | None:
    """A video of the same size counts as present, and so does one that cannot be reached."""
    try:
        known = json.loads(note.read_bytes())
        digest, size, file = str(known["digest"]), known["stamp"][0], Location.of(known["file"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    try:
        return digest if Stamp.of(file).size == size else None
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return digest
