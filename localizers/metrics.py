"""Detection mAP under both protocols, and the quality of the thresholded answer."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from localizers.errors import LocalizerError
from localizers.proposals import tiou as span_tiou
from localizers.records import GroundTruth, Segment

DEFAULT_TIOUS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)
ERROR_KINDS = ("correct", "wrong class", "loose boundaries", "duplicate", "on background", "missed")


@dataclass(frozen=True)
class Evaluation:
    """Average precisions, as fractions."""

    protocol: str
    tious: tuple[float, ...]
    class_ap: dict[str, dict[float, float]]
    """By class of the ground truth, then tIoU."""
    unknown_videos: tuple[str, ...]
    """Not in the ground truth. Their detections count as false positives."""
    unknown_classes: tuple[str, ...]
    """Detected, but with no instance in the ground truth, and so with no AP."""

    @property
    def mean_ap(self) -> dict[float, float]:
        return {t: float(np.mean([ap[t] for ap in self.class_ap.values()])) for t in self.tious}

    @property
    def average(self) -> float:
        return float(np.mean(list(self.mean_ap.values())))

    def to_json(self) -> dict[str, Any]:
        def keyed(by_tiou: dict[float, float]) -> dict[str, float]:
            return {f"{threshold:g}": value for threshold, value in by_tiou.items()}

        return {
            "mAP": keyed(self.mean_ap),
            "average": self.average,
            "protocol": self.protocol,
            "classes": {label: keyed(ap) for label, ap in self.class_ap.items()},
            "unknown_videos": list(self.unknown_videos),
            "unknown_classes": list(self.unknown_classes),
        }


@dataclass(frozen=True)
class AnswerQuality:
    tiou: float
    precision: float
    recall: float
    f1: float
    false_alarms: int
    false_alarms_per_hour: float | None
    """None unless the ground truth gives every video's duration."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def _detections_choose(overlaps: np.ndarray, threshold: float) -> np.ndarray:
    """Hits among (detections, truths): each detection in turn takes its best free truth."""
    return _greedy_choices(overlaps, overlaps >= threshold) >= 0


def _truths_choose(overlaps: np.ndarray, threshold: float) -> np.ndarray:
    """Hits among (detections, truths): each truth in turn takes its best free detection."""
    chosen = _greedy_choices(overlaps.T, threshold < overlaps.T)
    return np.isin(np.arange(len(overlaps)), chosen)


def _greedy_choices(overlaps: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The column that each row takes, or -1."""
    choices = np.full(len(overlaps), -1)
    free = np.ones(overlaps.shape[1], bool)
    for row in np.flatnonzero(allowed.any(axis=1)):
        options = np.flatnonzero(allowed[row] & free)
        if len(options):
            choices[row] = options[overlaps[row, options].argmax()]
            free[choices[row]] = False
    return choices


class Protocol(NamedTuple):
    match: Callable[[np.ndarray, float], np.ndarray]
    interpolated: bool
    excuses_ambiguous: bool


PROTOCOLS = {
    "activitynet": Protocol(_detections_choose, interpolated=True, excuses_ambiguous=False),
    "thumos14": Protocol(_truths_choose, interpolated=False, excuses_ambiguous=True),
}


def evaluate(
    detections: Iterable[Segment],
    ground_truth: GroundTruth,
    *,
    protocol: str = "activitynet",
    tious: Sequence[float] = DEFAULT_TIOUS,
) -> Evaluation:
    """AP of each class of the ground truth at each tIoU. Equal scores keep their order."""
    if protocol not in PROTOCOLS:
        raise LocalizerError(f"Unknown protocol {protocol!r}. Choose from: {', '.join(PROTOCOLS)}.")
    if not tious or not all(0 < threshold <= 1 for threshold in tious):
        raise LocalizerError(f"tIoU thresholds must be above 0 and at most 1, not {list(tious)}.")
    if not ground_truth.segments:
        raise LocalizerError("The ground truth holds no action, so mAP is undefined.")
    rules, tious = PROTOCOLS[protocol], tuple(dict.fromkeys(map(float, tious)))
    ranked = _ranked(detections, ground_truth)
    hits = _hits(ranked, ground_truth, rules, tious)
    counted = hits | ~_ambiguous(ranked, ground_truth) if rules.excuses_ambiguous else hits | True
    found = _positions(segment.label for segment in ranked)
    class_ap = {}
    for label, truths in sorted(_positions(s.label for s in ground_truth.segments).items()):
        own = found.pop(label, [])
        class_ap[label] = {
            threshold: _average_precision(hit[own][count[own]], len(truths), rules.interpolated)
            for threshold, hit, count in zip(tious, hits, counted, strict=True)
        }
    unknown = {segment.video for segment in ranked} - ground_truth.videos.keys()
    return Evaluation(protocol, tious, class_ap, tuple(sorted(unknown)), tuple(sorted(found)))


def answer_quality(
    segments: Iterable[Segment], ground_truth: GroundTruth, tiou: float = 0.3
) -> AnswerQuality:
    """Precision and recall of the answer. With nothing to get wrong, either is 1."""
    kinds = error_kinds(segments, ground_truth, tiou)
    correct, missed = kinds.pop("correct"), kinds.pop("missed")
    false_alarms = sum(kinds.values())
    precision = correct / (correct + false_alarms) if correct + false_alarms else 1.0
    recall = correct / (correct + missed) if correct + missed else 1.0
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    durations = list(ground_truth.videos.values())
    hours = 0 if None in durations else sum(filter(None, durations)) / 3600
    return AnswerQuality(
        tiou, precision, recall, f1, false_alarms, false_alarms / hours if hours else None
    )


def error_kinds(
    segments: Iterable[Segment], ground_truth: GroundTruth, tiou: float = 0.3
) -> dict[str, int]:
    """How many segments are of each of `ERROR_KINDS`, and how many true actions were missed.

    An unmatched segment that touches an ambiguous interval is not counted.
    """
    ranked = _ranked(segments, ground_truth)
    [hits] = _hits(ranked, ground_truth, PROTOCOLS["activitynet"], [tiou])
    same_class = _best_overlaps(ranked, ground_truth.segments, _video_and_label)
    any_class = _best_overlaps(ranked, ground_truth.segments, _video)
    kinds = np.select(
        [hits, same_class >= tiou, any_class >= tiou, same_class > 0, any_class > 0],
        ["correct", "duplicate", "wrong class", "loose boundaries", "wrong class"],
        "on background",
    )[hits | ~_ambiguous(ranked, ground_truth)]
    counts = {kind: int((kinds == kind).sum()) for kind in ERROR_KINDS}
    return counts | {"missed": len(ground_truth.segments) - counts["correct"]}


def _ranked(detections: Iterable[Segment], ground_truth: GroundTruth) -> list[Segment]:
    ignored = ground_truth.other_videos.difference(ground_truth.videos)
    return sorted((s for s in detections if s.video not in ignored), key=lambda s: -s.score)


def _hits(
    ranked: list[Segment], ground_truth: GroundTruth, rules: Protocol, tious: Sequence[float]
) -> np.ndarray:
    """(tious, detections): which detections are true positives."""
    hits = np.zeros((len(tious), len(ranked)), bool)
    for own, overlaps in _overlaps(ranked, ground_truth.segments, _video_and_label):
        hits[:, own] = [rules.match(overlaps, threshold) for threshold in tious]
    return hits


def _average_precision(hits: np.ndarray, truths: int, interpolated: bool) -> float:
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    if interpolated:
        precision = np.maximum.accumulate(precision[::-1])[::-1]
    return float(precision[hits].sum() / truths)


def _ambiguous(ranked: list[Segment], ground_truth: GroundTruth) -> np.ndarray:
    return _best_overlaps(ranked, ground_truth.ambiguous, _video) > 0


def _best_overlaps(found: list[Segment], truths: list[Segment], key: Callable) -> np.ndarray:
    best = np.zeros(len(found))
    for own, overlaps in _overlaps(found, truths, key):
        best[own] = overlaps.max(axis=1)
    return best


def _overlaps(
    found: list[Segment], truths: list[Segment], key: Callable
) -> Iterable[tuple[list[int], np.ndarray]]:
    """For each key on both sides: its positions in `found`, and their tIoU with its truths."""
    found_spans, true_spans = _spans(found), _spans(truths)
    groups = _positions(map(key, found))
    for group, true in _positions(map(key, truths)).items():
        if own := groups.get(group):
            yield own, span_tiou(found_spans[own, None], true_spans[true])


def _spans(segments: list[Segment]) -> np.ndarray:
    return np.array([(segment.start, segment.end) for segment in segments], float)


def _positions(keys: Iterable[Any]) -> dict[Any, list[int]]:
    positions = defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    return positions


def _video(segment: Segment) -> str:
    return segment.video


def _video_and_label(segment: Segment) -> tuple[str, str]:
    return segment.video, segment.label
