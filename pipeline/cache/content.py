"""A video's identity: the hash of its whole content, remembered so that it is read only once."""

import hashlib
import json
import os
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pipeline.storage import BLOCK_BYTES, Location, writing_to


class ChangedWhileRead(Exception):
    def __init__(self) -> None:
        super().__init__("it changed while it was read: run again once it is complete")


class Stamp(NamedTuple):
    """Differs once a file has been written to."""

    size: int
    version: str

    @classmethod
    def of(cls, file: Location) -> "Stamp":
        if file.is_local:
            # The change time also catches a copy that restores the modification time.
            status = Path(file.path).stat()
            return cls(status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns}")
        return cls(file.fs.size(file.path), str(file.fs.ukey(file.path)))


@dataclass(slots=True)
class Content:
    digest: str
    stamp: Stamp


class ContentIndex:
    """One small file per path, so that jobs which share the cache need no lock."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self.stopping = threading.Event()
        """Set to abandon the hashing of large files in other threads."""

    def identify(self, file: Location) -> Content:
        stamp = Stamp.of(file)
        key = hashlib.sha256(os.fsencode(file.url)).hexdigest()[:32]
        note = self.folder / key[:2] / f"{key}.json"
        with suppress(OSError, ValueError, KeyError, TypeError):
            known = json.loads(note.read_bytes())
            if Stamp(*known["stamp"]) == stamp and len(bytes.fromhex(known["digest"])) == 32:
                return Content(known["digest"], stamp)
        digest = self._hash(file, stamp)
        with writing_to(self.folder.parent):
            note.write_json({"file": file.url, "stamp": stamp, "digest": digest})
        return Content(digest, stamp)

    def check_unchanged(self, file: Location, content: Content) -> None:
        stamp = Stamp.of(file)
        if stamp == content.stamp:
            return
        # A backup's hard link or a new owner moves the stamp too.
        if stamp.size != content.stamp.size or self._hash(file, stamp) != content.digest:
            raise ChangedWhileRead
        content.stamp = stamp

    def _hash(self, file: Location, stamp: Stamp) -> str:
        digest = hashlib.sha256()
        with file.open(block_size=BLOCK_BYTES) as stream:
            while block := stream.read(BLOCK_BYTES):
                if self.stopping.is_set():
                    raise InterruptedError
                digest.update(block)
        if Stamp.of(file) != stamp:
            raise ChangedWhileRead
        return digest.hexdigest()
