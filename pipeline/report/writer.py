"""Collects a run's videos and writes the page.

The page holds what the index needs: each video's name, length and segments. Curves, thumbnails
and ground truth go to numbered files beside it, which it loads when a video is on screen. Those
are scripts, as a page opened from disk may not fetch anything else.
"""

import json
import math
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from localizers.records import GroundTruth, Localization, Segment
from pipeline.storage import Location, redact

REPORT_FILE = "report.html"
DETAILS_FOLDER = "report"

DETAILS_FILE_BYTES = 400_000
MAX_CURVE_POINTS = 4096


class Report:
    """Call `add` for each video, then `write`. Nothing written depends on `folder`'s path."""

    def __init__(
        self, folder: Location, threshold: float, ground_truth: GroundTruth | None
    ) -> None:
        self._folder = folder
        self._threshold = threshold
        self._videos_with_truth = ground_truth.videos if ground_truth else {}
        self._truth = _by_video(ground_truth.segments if ground_truth else ())
        self._ambiguous = _by_video(ground_truth.ambiguous if ground_truth else ())
        self._class_numbers: dict[str, int] = {}
        self._index: list[str] = []
        self._details: list[str] = []
        self._details_bytes = 0
        self._details_files = 0

    def add(
        self,
        localization: Localization,
        *,
        source: Location | None = None,
        duration_seconds: float | None,
        snippet_seconds: float,
        thumbnails: Sequence[tuple[float, bytes]] = (),
    ) -> None:
        """`thumbnails` are seconds and JPEG bytes. Without a duration, the curves give one."""
        video = localization.video
        duration_seconds = duration_seconds or max(
            snippet_seconds * max(map(len, localization.curves.values()), default=1),
            max((segment.end for segment in localization.candidates), default=0),
        )
        segments = [
            # Scores are rounded down, so that none crosses the threshold.
            (*self._span(segment), math.floor(float(segment.score) * 1000 + 1e-9))
            for segment in sorted(localization.candidates, key=lambda segment: segment.start)
        ]
        place = [self._details_files, len(self._details)]
        row = [video, _rounded(duration_seconds), *place]
        self._index.append(_script_json([*row, [value for s in segments for value in s]]))

        known = video in self._videos_with_truth
        details = {
            "source": source and str(source),
            "url": source and _playable_url(source),
            "curves": [
                [self._class_number(label), *_packed_curve(curve, snippet_seconds)]
                for label, curve in localization.curves.items()
            ],
            "thumbnails": [[_rounded(at), b64encode(jpeg).decode()] for at, jpeg in thumbnails],
            "truth": [self._span(s) for s in self._truth.get(video, ())] if known else None,
            "ambiguous": [[s.start, s.end] for s in self._ambiguous.get(video, ())],
        }
        self._details.append(json.dumps(details, separators=(",", ":")))
        self._details_bytes += len(self._details[-1])
        if self._details_bytes >= DETAILS_FILE_BYTES:
            self._write_details()

    def write(
        self, *, title: str, failures: Mapping[str, str], evaluation: Mapping[str, Any] | None
    ) -> None:
        """`failures` maps IDs to causes. `evaluation` is `Evaluation.to_json()`, with
        `answer_quality` under "answer" and `error_kinds` under "errors"."""
        import jinja2

        if self._details:
            self._write_details()
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent / "page"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        settings = {
            "threshold": float(self._threshold),
            "classes": list(self._class_numbers),
            "detailsFolder": DETAILS_FOLDER,
        }
        page = templates.get_template("report.html").stream(
            title=redact(title),
            failures=sorted((video, redact(cause)) for video, cause in failures.items()),
            evaluation=evaluation,
            settings=_script_json(settings),
            index=self._index,
        )
        with (self._folder / REPORT_FILE).open("wb") as file:
            page.dump(file, encoding="utf-8", errors="backslashreplace")

    def _write_details(self) -> None:
        script = f"receiveDetails({self._details_files},[{','.join(self._details)}]);\n"
        file = self._folder / DETAILS_FOLDER / f"{self._details_files}.js"
        file.write_bytes(script.encode())
        self._details, self._details_bytes = [], 0
        self._details_files += 1

    def _span(self, segment: Segment) -> tuple[int, float, float]:
        return self._class_number(segment.label), _rounded(segment.start), _rounded(segment.end)

    def _class_number(self, label: str) -> int:
        return self._class_numbers.setdefault(label, len(self._class_numbers))


def _by_video(segments: Iterable[Segment]) -> dict[str, list[Segment]]:
    grouped = defaultdict(list)
    for segment in segments:
        grouped[segment.video].append(segment)
    return grouped


def _rounded(seconds: float) -> float:
    return round(float(seconds), 2)


def _packed_curve(curve: np.ndarray, snippet_seconds: float) -> tuple[float, str]:
    """Seconds per point, and a byte per point. A long curve keeps its peaks."""
    stride = max(1, math.ceil(len(curve) / MAX_CURVE_POINTS))
    peaks = np.maximum.reduceat(curve, np.arange(0, len(curve), stride))
    levels = np.rint(255 * peaks.clip(0, 1)).astype(np.uint8)
    return stride * float(snippet_seconds), b64encode(levels.tobytes()).decode()


def _playable_url(source: Location) -> str | None:
    if source.is_local:
        return Path(source.path).as_uri()
    return str(source) if str(source).startswith(("http://", "https://")) else None


def _script_json(value: object) -> str:
    """JSON that cannot end the script element that holds it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
