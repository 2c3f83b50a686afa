"""segments.csv, the answer for a person, and detections.json, every proposal for mAP."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import ExitStack
from types import TracebackType
from typing import Self

from localizers.records import Localization, Segment
from pipeline.errors import ActionreelError
from pipeline.formats.annotations import is_json, json_label, json_span
from pipeline.formats.table import read_table
from pipeline.formats.text import parse_number, parse_span, read_json_section
from pipeline.storage import Location

SEGMENTS_FILE = "segments.csv"
DETECTIONS_FILE = "detections.json"

# ActivityNet's evaluator requires all three keys.
_DETECTIONS_OPENING = '{"version": "actionreel 1", "external_data": {}, "results": {'
_DETECTIONS_EXAMPLE = (
    '{"results": {"VIDEO": [{"label": "jump", "segment": [1.5, 4.0], "score": 0.9}]}}'
)
# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
# Apostrophes that are already there get one more, so that reading can tell them apart.
_FORMULA = re.compile(r"'*[\s=+\-@＝＋－＠]")


class ResultWriter:
    """Writes both files one video at a time. Use it as a context manager."""

    def __init__(self, folder: Location, threshold: float) -> None:
        self._folder = folder
        self._threshold = threshold
        self._separator = "\n"

    def __enter__(self) -> Self:
        with ExitStack() as files:
            table = (self._folder / SEGMENTS_FILE).open(
                "w", encoding="utf-8", errors="backslashreplace", newline=""
            )
            self._table = csv.writer(files.enter_context(table))
            self._table.writerow(Segment._fields)
            detections = (self._folder / DETECTIONS_FILE).open("w", encoding="utf-8")
            self._detections = files.enter_context(detections)
            self._detections.write(_DETECTIONS_OPENING)
            self._files = files.pop_all()
        return self

    def add(self, localization: Localization) -> None:
        answer = [found for found in localization.candidates if found.score >= self._threshold]
        self._table.writerows(
            (_as_text(video), _as_text(label), f"{start:.3f}", f"{end:.3f}", f"{score:.4f}")
            for video, label, start, end, score in sorted(answer, key=lambda found: found.start)
        )
        # Unrounded, so that scoring the file gives exactly what scoring the run gave.
        detections = [
            {"label": label, "segment": [float(start), float(end)], "score": float(score)}
            for _, label, start, end, score in localization.detections
        ]
        self._detections.write(
            f"{self._separator}{json.dumps(localization.video)}: "
            f"{json.dumps(detections, separators=(',', ':'), allow_nan=False)}"
        )
        self._separator = ",\n"

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with self._files:
            if error is None:  # An interrupted file must not parse as a whole one.
                self._detections.write("\n}}\n")


def read_segments(source: Location) -> list[Segment]:
    """The segments of an ActivityNet result file or of a table, in the file's order."""
    return list(_from_json(source) if is_json(source) else _from_table(source))


def _as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _from_text(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def _from_table(source: Location) -> Iterator[Segment]:
    for place, cells in read_table(source, ("video", "label", "start", "end"), ("score",)):
        if not (cells["video"] and cells["label"]):
            raise ActionreelError(f"{place}: the video or the label is missing. Give both.")
        yield Segment(
            _from_text(cells["video"]),
            _from_text(cells["label"]),
            *parse_span(cells["start"], cells["end"], place),
            parse_number(cells.get("score", 1), "score", place),
        )


def _from_json(source: Location) -> Iterator[Segment]:
    for video, detections in read_json_section(source, "results", _DETECTIONS_EXAMPLE).items():
        place = f'{source}, video "{video}"'
        try:
            for found in detections:
                start, end = json_span(found["segment"])
                score = parse_number(found["score"], "score", place)
                yield Segment(
                    video, json_label(found["label"]), *parse_span(start, end, place), score
                )
        except (KeyError, TypeError, ValueError):
            raise ActionreelError(
                f"{place}: the entry is not in ActivityNet's form, {_DETECTIONS_EXAMPLE}."
            ) from None
