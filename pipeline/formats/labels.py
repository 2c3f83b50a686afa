"""Video-level tags, from a table, ActivityNet JSON, THUMOS14's files or a folder per class."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence

from pipeline.archive import scan
from pipeline.errors import ActionreelError
from pipeline.formats import annotations
from pipeline.formats.annotations import AMBIGUOUS, Row
from pipeline.formats.names import VideoNames
from pipeline.formats.text import common_spellings, fold
from pipeline.storage import Location

log = logging.getLogger(__name__)


def read_tags(
    source: Location, videos: Mapping[str, str], train_subset: str | None = None
) -> dict[str, list[str]]:
    """The sorted tags of each video that `source` lists. An empty list means no action.

    `videos` maps IDs to relative file names.
    """
    names = VideoNames(videos)
    rows, is_benchmark = _read_rows(source, names)
    # THUMOS14 trains on the videos that it calls "validation".
    rows = annotations.rows_of_subset(
        source, rows, train_subset, ("train", "val"), "--train-subset"
    )
    if is_benchmark:
        rows = [row for row in rows if fold(row.label) != AMBIGUOUS]
    if not any(row.label for row in rows):
        raise ActionreelError(f"{source} tags no video with an action. Tag at least one.")

    places = annotations.first_places(rows)
    ids = names.match(places)
    if missing := [name for name in places if name not in ids]:
        message = names.describe_missing(missing, places)
        # Few copies of a benchmark are complete, whereas in a table it is a slip.
        if not (is_benchmark and ids):
            raise ActionreelError(f"{message}. Correct or remove what is not among the videos.")
        log.warning("%s. Training goes on with the other %d videos.", message, len(ids))
        rows = [row for row in rows if row.video in ids]

    spelling = common_spellings(row.label for row in rows if row.label)
    if not is_benchmark:
        _refuse_lists_of_tags(rows, spelling)
        _refuse_contradictions(rows, ids)
    tags: dict[str, set[str]] = {video: set() for video in ids.values()}
    for row in rows:
        if row.label:
            tags[ids[row.video]].add(spelling[row.label])
    return {video: sorted(tags[video]) for video in videos if video in tags}


def _read_rows(source: Location, names: VideoNames) -> tuple[list[Row], bool]:
    """The rows, and whether they are in one of the benchmarks' formats."""
    if source.is_dir():
        has_folders = any(child.is_dir() for child in source.children() if child.name[0] != ".")
        if has_folders and (rows := list(_class_folder_rows(source, names))):
            return rows, False
        if rows := list(annotations.thumos_rows(source)):
            return rows, True
        raise ActionreelError(
            f"{source} has no videos in sub-folders. Give each class a folder, "
            "and the videos without action a folder called no-action."
        )
    if annotations.is_json(source):
        return list(annotations.activitynet_rows(source)), True
    return list(annotations.csv_rows(source, ("video", "label"))), False


def _class_folder_rows(folder: Location, names: VideoNames) -> Iterator[Row]:
    for file in scan([folder]).names.values():
        label, _, below = file.partition("/")
        if not below:
            continue
        path = str(folder / file)
        # The class folders are either part of the archive, or copies and links beside it.
        in_archive = any(video.count("/") >= file.count("/") for video in names.candidates(path))
        yield Row(path, path if in_archive else below, annotations.checked_label(label, path))


def _refuse_lists_of_tags(rows: Sequence[Row], spelling: Mapping[str, str]) -> None:
    """A cell such as "jump; run" would otherwise become a class of its own."""
    classes = {fold(label) for label in spelling}
    lists = {
        label
        for label in spelling
        if len(parts := re.split(r"[,;|]", label)) > 1 and classes & set(map(fold, parts))
    }
    if row := next((row for row in rows if row.label in lists), None):
        raise ActionreelError(
            f'{row.place}: "{row.label}" looks like several tags. Give each tag its own row.'
        )


def _refuse_contradictions(rows: Sequence[Row], ids: Mapping[str, str]) -> None:
    first_rows: dict[str, Row] = {}
    for row in rows:
        first = first_rows.setdefault(ids[row.video], row)
        if bool(first.label) != bool(row.label):
            raise ActionreelError(
                f'{row.place}: "{row.video}" is both tagged "{first.label or row.label}" and '
                f"said to hold no action (see also {first.place}). Remove one of the two."
            )
