"""ELAN's annotation format, EAF 3.0: a tier per class and an annotation per segment."""

import mimetypes
from datetime import UTC, datetime
from xml.etree.ElementTree import Element, SubElement

from pipeline.exports.finished_run import FinishedRun, RunVideo
from pipeline.exports.text import FileNames, one_line, xml_bytes
from pipeline.storage import Location

_SCHEMA = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}
_TIER_TYPE = "action"


def write(run: FinishedRun, folder: Location) -> None:
    names = FileNames()
    date = datetime.now(UTC).isoformat(timespec="seconds")
    for video in run:
        document = xml_bytes(_document(video, date), declaration=True)
        (folder / names.new(video.id, suffix=".eaf")).write_bytes(document)


def _document(video: RunVideo, date: str) -> Element:
    """The schema fixes the order of the elements."""
    root = Element(
        "ANNOTATION_DOCUMENT", _SCHEMA, AUTHOR="actionreel", DATE=date, FORMAT="3.0", VERSION="3.0"
    )
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if video.source:
        # ELAN takes what follows "file://" as the path, with no percent-decoding.
        url = f"file:///{video.source.lstrip('/')}" if video.is_local else video.source
        kind = mimetypes.guess_type(video.source)[0] or ""
        kind = kind if kind.startswith("video/") else "video/*"
        SubElement(header, "MEDIA_DESCRIPTOR", MEDIA_URL=one_line(url), MIME_TYPE=kind)
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(video.segments))

    # Each edge has a slot of its own, so that dragging one in ELAN moves no other.
    edges = sorted(
        (round(1000 * seconds), number, side)
        for number, segment in enumerate(video.segments, start=1)
        for side, seconds in enumerate((segment.start, segment.end))
    )
    order, slots = SubElement(root, "TIME_ORDER"), {}
    for position, (milliseconds, number, side) in enumerate(edges, start=1):
        slots[number, side] = f"ts{position}"
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=f"ts{position}", TIME_VALUE=str(milliseconds))

    tiers = {
        label: SubElement(root, "TIER", TIER_ID=label, LINGUISTIC_TYPE_REF=_TIER_TYPE)
        for label in sorted({one_line(segment.label) for segment in video.segments})
    }
    for number, segment in enumerate(video.segments, start=1):
        label = one_line(segment.label)
        annotation = SubElement(
            SubElement(tiers[label], "ANNOTATION"),
            "ALIGNABLE_ANNOTATION",
            ANNOTATION_ID=f"a{number}",
            TIME_SLOT_REF1=slots[number, 0],
            TIME_SLOT_REF2=slots[number, 1],
        )
        SubElement(annotation, "ANNOTATION_VALUE").text = label
    SubElement(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID=_TIER_TYPE, TIME_ALIGNABLE="true")
    return root
