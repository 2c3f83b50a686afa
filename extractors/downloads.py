"""Published weights files: where they are kept, how they are fetched and how they are checked."""

import hashlib
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from platformdirs import user_cache_path

from extractors.errors import ExtractorError

_TIMEOUT_SECONDS = 30

logger = logging.getLogger(__name__)


class DownloadFailed(Exception):
    """The message gives the cause, and the caller adds the way out."""


@dataclass(frozen=True)
class WebFile:
    """A file on a web server, kept in the user's cache folder."""

    name: str
    folder_url: str
    checksum: str | None

    @property
    def url(self) -> str:
        return f"{self.folder_url}/{self.name}"

    def cached(self) -> Path | None:
        path = _cache_folder() / self.name
        return path if path.is_file() and _matches(path, self.checksum) else None

    def download(self) -> Path:
        from http.client import HTTPException
        from urllib.request import urlopen

        path = _cache_folder() / self.name
        logger.info("Downloading %s", self.url)
        try:
            with _replacing(path) as partial:
                with urlopen(self.url, timeout=_TIMEOUT_SECONDS) as reply, partial.open("wb") as to:
                    shutil.copyfileobj(reply, to)
                if reply.length:
                    raise DownloadFailed(f"the download stopped {reply.length} bytes short")
                if not _matches(partial, self.checksum):
                    raise DownloadFailed("the download does not match its checksum")
        except (OSError, HTTPException) as error:
            raise DownloadFailed(f"the download failed ({error})") from error
        return path


@dataclass(frozen=True)
class HubFile:
    """A file on the Hugging Face Hub, kept in the cache that all its clients share."""

    name: str
    repository: str
    revision: str
    checksum: str

    @property
    def url(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{self.name}"

    def cached(self) -> Path | None:
        try:
            from huggingface_hub import try_to_load_from_cache
        except ModuleNotFoundError as error:
            raise ExtractorError(
                f"{self.repository} needs the huggingface_hub package. "
                "Install it with: pip install 'actionreel[find]'"
            ) from error
        found = try_to_load_from_cache(self.repository, self.name, revision=self.revision)
        usable = isinstance(found, str) and _matches(Path(found), self.checksum)
        return Path(str(found)) if usable else None

    def download(self) -> Path:
        from huggingface_hub import hf_hub_download

        logger.info("Downloading %s", self.url)
        try:
            # Forced, since a copy that the Hub's cache holds at this point is a damaged one.
            path = Path(
                hf_hub_download(
                    self.repository, self.name, revision=self.revision, force_download=True
                )
            )
        except Exception as error:  # The client lets its HTTP library's own errors through.
            raise DownloadFailed(f"the download failed ({error.__cause__ or error})") from error
        if not _matches(path, self.checksum):
            raise DownloadFailed("the download does not match its checksum")
        return path


PublishedFile = WebFile | HubFile


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    """The file's "sha256" or "git-blob" hash, remembered for as long as the file is unchanged."""
    stat = path.stat()
    identity = (algorithm, path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    note = _cache_folder() / "digests-v1" / hashlib.sha256(repr(identity).encode()).hexdigest()
    state = hashlib.sha256() if algorithm == "sha256" else hashlib.sha1(b"blob %d\0" % stat.st_size)
    with suppress(OSError):
        if len(remembered := note.read_bytes()) == state.digest_size:
            return remembered.hex()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: state).digest()
    # With a read-only cache, the next run only hashes again.
    with suppress(OSError), _replacing(note) as partial:
        partial.write_bytes(digest)
    return digest.hex()


def _matches(path: Path, checksum: str | None) -> bool:
    if checksum is None:
        return True
    algorithm, expected = checksum.split(":")
    return file_digest(path, algorithm) == expected


def _cache_folder() -> Path:
    return user_cache_path("actionreel") / "weights"


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A temporary path, which takes the place of `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def downloads_allowed() -> bool:
    return os.environ.get("ACTIONREEL_OFFLINE", "0") in ("", "0")
