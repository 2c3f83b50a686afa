"""`evaluate`: detections and known action times to scores."""

from collections.abc import Sequence
from typing import Any

from localizers.metrics import PROTOCOLS
from pipeline.errors import ActionreelError, check_choice
from pipeline.formats.ground_truth import read_ground_truth
from pipeline.formats.results import DETECTIONS_FILE, SEGMENTS_FILE, read_segments
from pipeline.job import plain_errors
from pipeline.run_file import read_outcomes
from pipeline.stages.scoring import score
from pipeline.storage import Location, PathLike


@plain_errors()
def evaluate(
    detections: PathLike,
    ground_truth: PathLike,
    *,
    subset: str | None = None,
    protocol: str = "activitynet",
    tious: Sequence[float] | None = None,
) -> dict[str, Any]:
    """mAP by tIoU, its average, and AP by class, as fractions.

    `detections` is a run's folder, a result file in ActivityNet's format, or a table of segments.
    For a run or a table, "answer" has the precision, recall, F1 and false alarms of the segments.
    """
    check_choice("--protocol", protocol, PROTOCOLS)
    file = Location.of(detections)
    file = file / DETECTIONS_FILE if file.is_dir() else file
    if not file.exists():
        raise ActionreelError(f"{file} does not exist. Name a run's folder, or its detections.")
    found = read_segments(file)
    answer = None if file.suffix.lower() == ".json" else found
    if file.name == DETECTIONS_FILE and (file.parent / SEGMENTS_FILE).exists():
        answer = read_segments(file.parent / SEGMENTS_FILE)
    videos = {segment.video for segment in found}
    if file.name in (DETECTIONS_FILE, SEGMENTS_FILE):
        videos |= read_outcomes(file.parent).keys()
    names, classes = {video: video for video in videos}, {segment.label for segment in found}
    truth = read_ground_truth(Location.of(ground_truth), subset, names, classes)
    return score(found, answer, truth, protocol, tious)
