"""WebVTT subtitles (https://www.w3.org/TR/webvtt1/): a cue per segment."""

import html

from localizers.records import Segment
from pipeline.exports.finished_run import FinishedRun
from pipeline.exports.text import FileNames, one_line
from pipeline.storage import Location


def write(run: FinishedRun, folder: Location) -> None:
    names = FileNames()
    for video in run:
        text = "\n".join(["WEBVTT\n", *map(_cue, video.segments)])
        (folder / names.new(video.id, suffix=".vtt")).write_bytes(text.encode())


def _cue(segment: Segment) -> str:
    label = html.escape(one_line(segment.label), quote=False)
    return f"{_time(segment.start)} --> {_time(segment.end)}\n{label} ({segment.score:.2f})\n"


def _time(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
