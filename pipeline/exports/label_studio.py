"""Label Studio: tasks with predictions for its TimelineLabels tag, and a labelling interface."""

import os
from typing import Any, cast
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement

from localizers.records import Segment
from pipeline.exports.finished_run import FinishedRun, RunVideo
from pipeline.exports.text import one_line, xml_bytes
from pipeline.storage import Location

# Label Studio turns frames into seconds by the interface's rate, whatever the video's own.
FRAME_RATE = 25
_VIDEO_TAG, _LABELS_TAG = "video", "actions"


def write(run: FinishedRun, folder: Location) -> None:
    run.require_sources(run.videos, "label-studio")
    (folder / "tasks.json").write_json([_task(video) for video in run])

    view = Element("View")
    tag = SubElement(view, "TimelineLabels", name=_LABELS_TAG, toName=_VIDEO_TAG)
    for label in sorted({_label(segment) for video in run.videos for segment in video.segments}):
        SubElement(tag, "Label", value=label)
    SubElement(view, "Video", name=_VIDEO_TAG, value="$video", frameRate=str(FRAME_RATE))
    (folder / "config.xml").write_bytes(xml_bytes(view, declaration=False))


def _task(video: RunVideo) -> dict[str, Any]:
    prediction = {
        "model_version": "actionreel",
        "score": max((segment.score for segment in video.segments), default=0.0),
        "result": [_region(number, segment) for number, segment in enumerate(video.segments)],
    }
    return {"data": {"video": _url(video), "video_id": video.id}, "predictions": [prediction]}


def _region(number: int, segment: Segment) -> dict[str, Any]:
    # Frames count from 1, and a range includes its last.
    first = round(segment.start * FRAME_RATE) + 1
    last = max(first, round(segment.end * FRAME_RATE))
    return {
        "id": f"segment{number}",
        "type": "timelinelabels",
        "from_name": _LABELS_TAG,
        "to_name": _VIDEO_TAG,
        "score": segment.score,
        "value": {"ranges": [{"start": first, "end": last}], "timelinelabels": [_label(segment)]},
    }


def _label(segment: Segment) -> str:
    # "$name" would be replaced by a field of the task, and there is no escape for it.
    return one_line(segment.label).replace("$", "＄")


def _url(video: RunVideo) -> str:
    """Local files are served from a document root: the parent of the folder of videos."""
    source = cast(str, video.source)
    if not video.is_local:
        return source
    below_root = source.split("/")[-(video.id.count("/") + 2) :]
    return "/data/local-files/?d=" + quote(os.fsencode("/".join(below_root)))
