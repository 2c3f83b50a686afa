"""Finding the videos of an archive, and giving each its ID."""

import os
import posixpath
import re
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pipeline.errors import ActionreelError
from pipeline.storage import Location

VIDEO_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in """
    264 265 3g2 3gp 3gpp asf avi dav divx dv f4v flv gif h264 h265 hevc insv ivf m1v m2t m2ts m2v
    m4v mj2 mjpeg mjpg mkv mod mov mp4 mpe mpeg mpg mts mxf nut ogm ogv qt rm rmvb tod ts vob vro
    webm wmv wtv y4m
    """.split()  # noqa: SIM905
)
# Folders that Windows, macOS and storage boxes hide without a leading dot.
_SYSTEM_FOLDERS = {"$RECYCLE.BIN", "#recycle", "@eaDir", "__MACOSX", "System Volume Information"}


@dataclass(frozen=True, slots=True)
class Video:
    id: str
    name: str
    """The file's path under the archive."""
    file: Location


@dataclass
class Archive:
    root: Location
    videos: list[Video] = field(default_factory=list)
    skipped: int = 0
    """Hidden and non-video files. A folder that is passed over counts once."""
    unlisted_folders: dict[str, str] = field(default_factory=dict)
    """Folders that could not be read, with the cause."""

    @property
    def names(self) -> dict[str, str]:
        return {video.id: video.name for video in self.videos}


def scan(sources: Sequence[Location]) -> Archive:
    """The videos in these folders and files. IDs start at the folder that holds them all."""
    for source in sources:
        if not source.exists():
            raise ActionreelError(f"{source} does not exist. Name a folder of videos, or files.")
    archive = Archive(_common_folder(sources))
    names: set[str] = set()
    for source in sources:
        prefix = source.path[len(archive.root.path) :].lstrip("/")
        if not source.is_dir():
            names.add(prefix)
            continue
        for name in _walk_local(source, archive) if source.is_local else source.files():
            if _is_video(name):
                names.add(posixpath.join(prefix, name))
            else:
                archive.skipped += 1
    if not names:
        raise ActionreelError(
            f"{archive.root} holds no videos ({archive.skipped} hidden or other files skipped). "
            "To read a video with an unusual suffix, name the file itself."
        )
    archive.videos = [
        Video(video_id, _printable(name), archive.root / name)
        for name, video_id in _ids(sorted(names)).items()
    ]
    return archive


def _common_folder(sources: Sequence[Location]) -> Location:
    folder = sources[0] if sources[0].is_dir() else sources[0].parent
    for source in sources:
        while not f"{source.path}/".startswith(folder.path.rstrip("/") + "/"):
            if folder.parent.path == folder.path or source.is_local != folder.is_local:
                raise ActionreelError(f"{source} and {sources[0]} share no folder. Run them apart.")
            folder = folder.parent
    return folder


def _is_hidden(part: str) -> bool:
    return part.startswith(".") or part in _SYSTEM_FOLDERS


def _is_video(name: str) -> bool:
    suffix = posixpath.splitext(name)[1].lower()
    return suffix in VIDEO_SUFFIXES and not any(map(_is_hidden, name.split("/")))


def _walk_local(root: Location, archive: Archive) -> Iterable[str]:
    """Each folder is entered once, under its real name if it has one in the archive."""
    folders, visited = deque([""]), set()
    while folders:
        folder = folders.popleft()
        try:
            status = os.stat(posixpath.join(root.path, folder))  # noqa: PTH116
            with os.scandir(posixpath.join(root.path, folder)) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            archive.unlisted_folders[_printable(folder or "./")] = error.strerror or str(error)
            continue
        if (status.st_dev, status.st_ino) in visited:
            archive.skipped += 1
            continue
        visited.add((status.st_dev, status.st_ino))
        is_run = {"run.json", "segments.csv"} <= {entry.name for entry in entries}
        for entry in entries:
            # Unlike DirEntry.is_dir, os.path.isdir gives False for a link to itself.
            is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112
            is_export = is_run and entry.name == "exports"  # Clips of footage are not footage.
            if (
                is_export
                or _is_hidden(entry.name)
                or not (is_folder or entry.is_symlink() or entry.is_file())
            ):
                archive.skipped += 1
            elif not is_folder:
                yield folder + entry.name
            elif entry.is_symlink():
                folders.append(f"{folder}{entry.name}/")
            else:
                folders.appendleft(f"{folder}{entry.name}/")


def _ids(names: Sequence[str]) -> dict[str, str]:
    """The name without its suffix, unless that is another file's name or would be its ID."""
    stems = {name: posixpath.splitext(name)[0] for name in names}
    uses = Counter(stems.values())
    return {
        name: _printable(stem if uses[stem] == 1 and stem not in stems else name)
        for name, stem in stems.items()
    }


def _printable(name: str) -> str:
    """Bytes of a file name that are not UTF-8 are written as %XX, so that results can hold them."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) - 0xDC00:02X}", name)
