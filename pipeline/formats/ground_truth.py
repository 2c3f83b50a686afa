"""Known action times, from ActivityNet JSON, THUMOS14's annotation folder or a table."""

import logging
from collections.abc import Iterable, Mapping, Sequence

from localizers.records import GroundTruth, Segment
from pipeline.errors import ActionreelError
from pipeline.formats import annotations
from pipeline.formats.annotations import AMBIGUOUS, Row
from pipeline.formats.names import VideoNames
from pipeline.formats.text import common_spellings, fold, parse_number, parse_span
from pipeline.storage import Location

log = logging.getLogger(__name__)


def read_ground_truth(
    source: Location,
    subset: str | None,
    videos: Mapping[str, str] | None = None,
    classes: Iterable[str] = (),
) -> GroundTruth:
    """The actions in `subset`: by default the only one, else the test, else the validation subset.

    `videos` (IDs to relative file names) and `classes` only change how names are spelled, so that
    they agree with the detections. A video that is not among `videos` stays, under its own name,
    and its actions count as missed: a score never improves because a video was left out.
    """
    every_row = _read_rows(source)
    rows = every_row
    if subset is not None or len({fold(row.subset) for row in rows}) > 1:
        rows = annotations.rows_of_subset(source, rows, subset, ("test", "val"), "--subset")
    ids = _ids(every_row, rows, videos or {})
    spelling = common_spellings((row.label for row in rows), classes)

    durations: dict[str, float | None] = {}
    segments: list[Segment] = []
    ambiguous: list[Segment] = []
    for row in rows:
        video = ids[row.video]
        durations.setdefault(video, None)
        if row.duration not in (None, ""):
            durations[video] = parse_number(row.duration, "duration", row.place)
        if row.label:
            segment = Segment(
                video, spelling[row.label], *parse_span(row.start, row.end, row.place)
            )
            (ambiguous if fold(row.label) == AMBIGUOUS else segments).append(segment)
    if not segments:
        which = f'The subset "{subset}" of {source}' if subset else source
        raise ActionreelError(f"{which} holds no action, so there is nothing to score against.")
    return GroundTruth(durations, segments, ambiguous, frozenset(ids.values() - durations.keys()))


def _read_rows(source: Location) -> list[Row]:
    if source.is_dir():
        if rows := list(annotations.thumos_rows(source)):
            return rows
        raise ActionreelError(
            f"{source} holds no CLASS_test.txt or CLASS_val.txt. "
            "Name THUMOS14's annotation folder, an ActivityNet JSON file or a CSV file."
        )
    if annotations.is_json(source):
        return list(annotations.activitynet_rows(source))
    return list(annotations.csv_rows(source, ("video", "label", "start", "end")))


def _ids(
    every_row: Sequence[Row], rows: Sequence[Row], videos: Mapping[str, str]
) -> dict[str, str]:
    """The ID of every name in the file."""
    names = VideoNames(videos)
    places = annotations.first_places(every_row)
    ids = names.match(places)
    if videos and (missing := annotations.first_places(r for r in rows if r.video not in ids)):
        message = names.describe_missing(list(missing), places)
        if not any(row.video in ids for row in rows):
            raise ActionreelError(
                f"{message}. None of the videos to be scored is here: check the file and --subset."
            )
        log.warning("%s. Any actions in them count as missed.", message)
    return {name: ids.get(name, name.strip()) for name in places}
