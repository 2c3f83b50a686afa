"""Files and folders, local or behind any fsspec URL, and writing them whole or not at all."""

import json
import os
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from pipeline.errors import ActionreelError, is_storage_error, redact

PathLike = str | os.PathLike[str]

PARTIAL_PREFIX = ".partial-"
BLOCK_BYTES = 4 << 20


@dataclass(frozen=True)
class Location:
    """A file or folder. `str()` gives its absolute path, or its URL without credentials."""

    fs: fsspec.AbstractFileSystem = field(repr=False, compare=False)
    path: str = field(repr=False, compare=False)
    url: str

    @classmethod
    def of(cls, where: PathLike) -> "Location":
        text = os.fspath(where)
        if "://" not in text:
            # fsspec would read "::" in a local name as a chain of file systems.
            path = Path(os.path.normpath(Path(text).expanduser().absolute())).as_posix()
            return cls(LocalFileSystem(), path, path)
        try:
            fs, path = fsspec.url_to_fs(text, use_listings_cache=False)
        except (ImportError, ValueError, OSError) as error:
            raise ActionreelError(redact(f"Cannot open {text} : {error}")) from None
        local = isinstance(fs, LocalFileSystem)
        return cls(fs, path.rstrip("/"), path if local else redact(text).rstrip("/"))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Location":
        return Location(self.fs, posixpath.join(self.path, name), posixpath.join(self.url, name))

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def name(self) -> str:
        return posixpath.basename(self.url)

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1]

    @property
    def parent(self) -> "Location":
        return Location(self.fs, posixpath.dirname(self.path), posixpath.dirname(self.url))

    def exists(self) -> bool:
        return bool(self.fs.exists(self.path))

    def is_dir(self) -> bool:
        return bool(self.fs.isdir(self.path))

    def children(self) -> list["Location"]:
        """What the folder holds, by name. A missing folder holds nothing."""
        try:
            paths = self.fs.ls(self.path, detail=False)
        except (FileNotFoundError, NotADirectoryError):
            return []
        inside = (path.rstrip("/") for path in paths if path.rstrip("/") != self.path)
        return [self / name for name in sorted(map(posixpath.basename, inside))]

    def files(self) -> dict[str, dict[str, Any]]:
        """fsspec's details of each file below the folder, by relative path."""
        found = self.fs.find(self.path, detail=True)
        start = len(self.path) + 1
        return {path[start:]: details for path, details in found.items() if path[start:]}

    def read_bytes(self) -> bytes:
        return bytes(self.fs.cat_file(self.path))

    def read_json(self) -> Any:
        try:
            return json.loads(self.read_bytes())
        except ValueError as error:
            raise ActionreelError(f"{self} is not valid JSON: {error}") from None

    def open(self, mode: str = "rb", **text_options: Any) -> IO[Any]:
        """A stream. Writing through it is not atomic, so do that inside `staged`."""
        if "r" not in mode:
            self.parent.make_dir()
        stream: IO[Any] = self.fs.open(self.path, mode, **text_options)
        return stream

    def for_decoding(self) -> AbstractContextManager[str | IO[bytes]]:
        """A path that FFmpeg can read by itself, or else a stream."""
        return nullcontext(self.path) if self.is_local else self.open(block_size=BLOCK_BYTES)

    def make_dir(self) -> None:
        # Object stores have no folders, and s3fs would create a mistyped bucket.
        if not self.fs.async_impl:
            self.fs.makedirs(self.path, exist_ok=True)

    def write_bytes(self, data: bytes) -> None:
        """Readers see the old content or the new, never a part."""
        if self.fs.async_impl:  # An object appears only once its upload is complete.
            self.fs.pipe_file(self.path, data)
            return
        partial = self.parent / f"{PARTIAL_PREFIX}{uuid.uuid4().hex}"
        self.parent.make_dir()
        try:
            self.fs.pipe_file(partial.path, data)
            partial.move_to(self)
        except BaseException:
            with suppress(OSError):
                partial.remove()
            raise

    def write_json(self, value: object) -> None:
        self.write_bytes(json.dumps(value, indent=1).encode() + b"\n")

    def move_to(self, target: "Location") -> None:
        """Move one file within its file system, replacing the target."""
        if self.fs.async_impl:  # fsspec's `mv` would read brackets in a name as a pattern.
            self.fs.cp_file(self.path, target.path)
            self.fs.rm_file(self.path)
        else:
            self.fs.mv(self.path, target.path)

    def remove(self) -> None:
        """Delete a file, or a folder and all in it. What is already gone is no error."""
        with suppress(FileNotFoundError):
            if not self.fs.async_impl:
                self.fs.rm(self.path, recursive=True)
                return
            for path in self.fs.find(self.path):
                self.fs.rm_file(path)

    def check_lasting(self, flag: str) -> None:
        """Refuse a place that Ray deletes when the job ends."""
        if self.is_local and "/runtime_resources/working_dir_files/" in self.path:
            raise ActionreelError(
                f"{self} is in Ray's temporary copy of the working directory, and would be lost. "
                f"Give {flag} an absolute path or a URL."
            )

    def with_credentials(self) -> "Location":
        """For a worker, which may see neither this home folder nor this environment."""
        if "s3" not in self.fs.protocol or self.fs.anon:
            return self
        from pipeline.s3_credentials import resolved_options

        return replace(self, fs=type(self.fs)(**resolved_options(self.fs.storage_options)))


@contextmanager
def writing_to(folder: Location) -> Iterator[None]:
    """Turn a full disk or a read-only folder into a message."""
    try:
        yield
    except Exception as error:
        if not is_storage_error(error):
            raise
        cause = redact(getattr(error, "strerror", None) or str(error))
        raise ActionreelError(
            f"Cannot write to {folder}: {cause}. Free some space, or name a writable folder."
        ) from None


@contextmanager
def staged(folder: Location, replacing: tuple[str, ...] = ()) -> Iterator[Location]:
    """A scratch folder whose files move into `folder` only if the block ends well.

    Earlier files under the sub-folders in `replacing` are removed once the new ones are in place.
    """
    staging = folder / f"{PARTIAL_PREFIX}{uuid.uuid4().hex}"
    try:
        with writing_to(folder):
            staging.make_dir()
            yield staging
            names = staging.files()
            for parent in {posixpath.dirname(name) for name in names}:
                (folder / parent).make_dir()
            for name in names:
                (staging / name).move_to(folder / name)
            for part in replacing:
                for name in (folder / part).files():
                    if f"{part}/{name}" not in names:
                        (folder / part / name).remove()
    finally:
        with suppress(OSError):
            staging.remove()
