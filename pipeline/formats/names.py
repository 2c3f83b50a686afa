"""Which video a name in a user's file stands for."""

import difflib
import posixpath
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from pipeline.archive import VIDEO_SUFFIXES
from pipeline.errors import ActionreelError
from pipeline.formats.text import fold

# ActivityNet's files are called v_ID, and its annotations leave the prefix out.
_ACTIVITYNET_PREFIX = "v_"

_Parts = tuple[str, ...]


class VideoNames:
    """An index of `videos`, which maps IDs to relative file names."""

    def __init__(self, videos: Mapping[str, str]) -> None:
        self._files = videos
        self._exact = {video: video for video in videos}
        self._exact.update({file: video for video, file in videos.items()})

    def match(self, places: Mapping[str, str]) -> dict[str, str]:
        """The ID of each name that has one. `places` says where each name was read."""
        matched: dict[str, str] = {}
        loose: dict[str, str] = {}
        for name, place in places.items():
            found = self.candidates(name)
            if len(found) > 1:
                files = " and ".join(self._files[video] for video in found[:2])
                raise ActionreelError(
                    f'{place}: "{name}" matches {len(found)} videos, such as {files}. '
                    "Write its folder and suffix too."
                )
            if found:
                in_place = name in self._exact or _folder(name) == _folder(self._files[found[0]])
                (matched if in_place else loose)[name] = found[0]

        # "train/1.mp4" and "test/1.mp4" both end in "1.mp4", but at most one of them is it.
        taken = set(matched.values())
        first_names: dict[str, str] = {}
        for name, video in loose.items():
            if video in taken:
                continue
            first = first_names.setdefault(video, name)
            if _folder(first) != _folder(name):
                raise ActionreelError(
                    f'{places[name]}: "{name}" and "{first}" both match {self._files[video]}. '
                    "Write paths from the folder of videos, or name the folder that holds both."
                )
            matched[name] = video
        return matched

    def candidates(self, name: str) -> list[str]:
        """The IDs that `name` could mean, by the strictest rule that finds any."""
        if name in self._exact:
            return [self._exact[name]]
        parts, suffix = _split(name)
        if not parts:
            return []
        whole, tails = self._index
        for spelling in (parts, (*parts[:-1], _ACTIVITYNET_PREFIX + parts[-1])):
            groups = [whole.get(spelling), tails.get(spelling)]
            groups += [whole.get(spelling[start:]) for start in range(1, len(spelling))]
            for group in filter(None, groups):
                if found := [
                    video for video, own in group if not (suffix and own and own != suffix)
                ]:
                    return found
        return []

    def describe_missing(self, names: list[str], places: Mapping[str, str]) -> str:
        """A message about names that match nothing."""
        name = names[0]
        message = f'{places[name]}: "{name}" matches no video'
        if close := difflib.get_close_matches(name.strip(), self._files.values(), n=1):
            message += f' (the closest is "{close[0]}")'
        if len(names) > 1:
            others = ", ".join(f'"{other}"' for other in names[1:4])
            message += f", nor do {len(names) - 1} more: {others}{', …' if names[4:] else ''}"
        return message

    @cached_property
    def _index(self) -> tuple[dict[_Parts, list[tuple[str, str]]], ...]:
        """ID and suffix by whole path, and by every shorter ending of the path."""
        whole, tails = defaultdict(list), defaultdict(list)
        for video, file in self._files.items():
            parts, suffix = _split(file)
            whole[parts].append((video, suffix))
            for start in range(1, len(parts)):
                tails[parts[start:]].append((video, suffix))
        return whole, tails


def _split(name: str) -> tuple[_Parts, str]:
    """A name's folded folders and stem, and its video suffix if it has one."""
    path = fold(name).replace("\\", "/").removesuffix(".npy")
    stem, suffix = posixpath.splitext(path)
    if suffix not in VIDEO_SUFFIXES:
        stem, suffix = path, ""
    parts = (part.strip() for part in stem.split("/"))
    return tuple(part for part in parts if part not in ("", ".")), suffix


def _folder(name: str) -> _Parts:
    return _split(name)[0][:-1]
