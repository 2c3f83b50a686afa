"""Ways to make things go wrong, on the tests' own files and processes."""

import errno
import os
import time
from contextlib import suppress

import fsspec
import psutil
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem

from pipeline.cache.store import Shelf

BLIND_NODE = "ACTIONREEL_TEST_BLIND_NODE"


class FaultyFileSystem(DirFileSystem):
    """The local disk as faulty:///PATH. A name in the path says how a Ray worker fares with it."""

    protocol = "faulty"
    async_impl = False
    writes_left = None
    """Once these are used up, the disk is full."""

    def __init__(self, **options):
        super().__init__("/", LocalFileSystem(), skip_instance_cache=True)

    @classmethod
    def _strip_protocol(cls, path):
        return path.removeprefix("faulty://").lstrip("/")

    def exists(self, path):
        return BLIND_NODE not in os.environ and super().exists(path)

    def ukey(self, path):
        return self.fs.ukey(self._join(path))

    def open(self, path, *arguments, **options):
        if "RAY_RAYLET_PID" in os.environ:
            assert BLIND_NODE not in os.environ
            if path.endswith("hangs.mp4"):
                time.sleep(600)
            if path.endswith("crashes.mp4"):
                os._exit(1)
        return super().open(path, *arguments, **options)

    def pipe_file(self, path, data, **options):
        if "read-only" in path:
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        if self.writes_left is not None and "features" in path:
            FaultyFileSystem.writes_left -= 1
            if self.writes_left < 0:
                super().pipe_file(path, data[: len(data) // 2])
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return super().pipe_file(path, data, **options)


fsspec.register_implementation("faulty", FaultyFileSystem, clobber=True)


def faulty(path):
    return f"faulty://{path}"


def ray_processes(title):
    """This process's descendants whose title starts so."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [process] if "".join(process.cmdline()).startswith(title) else []
    return found


def after_chunks(monkeypatch, actions):
    """Runs `actions[n]` once the nth chunk is stored. Returns the list of their first snippets."""
    stored, add_chunk = [], Shelf.add_chunk

    def add_and_act(shelf, digest, first_snippet, *rest):
        add_chunk(shelf, digest, first_snippet, *rest)
        stored.append(first_snippet)
        actions.pop(len(stored), lambda: None)()

    monkeypatch.setattr(Shelf, "add_chunk", add_and_act)
    return stored
