"""Scores against known action times, in the form that `evaluate --json` prints."""

from collections.abc import Iterable, Sequence
from typing import Any

from localizers.metrics import DEFAULT_TIOUS, answer_quality, error_kinds, evaluate
from localizers.records import GroundTruth, Segment


def score(
    detections: Iterable[Segment],
    answer: Sequence[Segment] | None,
    truth: GroundTruth,
    protocol: str = "activitynet",
    tious: Sequence[float] | None = None,
) -> dict[str, Any]:
    """mAP of the detections and, if there is an answer, its precision, recall and errors."""
    scores = evaluate(detections, truth, protocol=protocol, tious=tious or DEFAULT_TIOUS).to_json()
    if answer is not None:
        scores["answer"] = answer_quality(answer, truth).to_json()
        scores["errors"] = error_kinds(answer, truth)
    return scores
