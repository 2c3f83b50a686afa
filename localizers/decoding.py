"""From class probabilities per snippet to detections, and to the answer for a person."""

from collections.abc import Mapping, Sequence

import numpy as np

from localizers.proposals import (
    Proposals,
    joined,
    nms,
    outer_inner,
    overlapping_pairs,
    runs,
    soft_nms,
    span_means,
    span_sums,
    upsample,
)
from localizers.records import Localization, Segment, VideoFeatures
from localizers.settings import DEFAULT_THRESHOLD

SAMPLES_PER_SNIPPET = 8
CANDIDATE_LEVELS = (DEFAULT_THRESHOLD, 0.35, 0.2, 0.1)
VOTING_LEVELS = np.linspace(0.1, 0.9, 9)
FAINTEST_DETECTION = 0.05
BRIDGED_DIP = 0.025
"""The area of a dip that is closed, as a share of the length of the spans on either side."""
MOST_CURVES = 12


def detect(probabilities: np.ndarray) -> dict[int, Proposals]:
    """Ranked proposals, in snippets, of the best class and of all that are not negligible."""
    peaks = probabilities.max(axis=0)
    present = np.flatnonzero(peaks >= min(FAINTEST_DETECTION, peaks.max()))
    return {int(index): _vote(probabilities[:, index]) for index in present}


def _vote(probability: np.ndarray) -> Proposals:
    """Cut the curve at many levels. A span scores by its own merit and by the cuts that agree."""
    curve = upsample(probability, SAMPLES_PER_SNIPPET)
    spans = np.concatenate([runs(curve, [level]) for level in VOTING_LEVELS * curve.max()])
    lengths = spans[:, 1] - spans[:, 0]
    merit = (outer_inner(curve, spans) + span_means(curve, spans)).clip(min=0) / 2
    merit *= lengths / (lengths + SAMPLES_PER_SNIPPET)  # One snippet is weak evidence.
    first, second, overlaps = overlapping_pairs(spans, 0)
    votes = merit.copy()
    np.add.at(votes, first, overlaps**2 * merit[second])
    np.add.at(votes, second, overlaps**2 * merit[first])
    scored = Proposals(spans, np.sqrt(merit * votes / len(VOTING_LEVELS)))
    return soft_nms(nms(scored, 0.8), sigma=0.3).scaled(1 / SAMPLES_PER_SNIPPET)


def candidates(probability: np.ndarray) -> Proposals:
    """Disjoint spans of one class, in snippets, each scored by its mean probability.

    A span is cut at the highest level that it reaches, so weak ones never blur confident ones.
    """
    curve = _bridge_dips(upsample(probability, SAMPLES_PER_SNIPPET))
    parts = []
    for higher, level in zip((np.inf, *CANDIDATE_LEVELS), CANDIDATE_LEVELS, strict=False):
        spans = runs(curve, [level])
        spans = spans[span_sums(curve > higher, spans) == 0]
        parts.append(Proposals(spans, span_means(curve, spans).clip(0, 1)))
    return joined(parts).scaled(1 / SAMPLES_PER_SNIPPET)


def _bridge_dips(curve: np.ndarray) -> np.ndarray:
    """Lift the dips that are shallow, or brief beside the confident spans around them."""
    spans = runs(curve, [DEFAULT_THRESHOLD])
    lengths = spans[:, 1] - spans[:, 0]
    gaps = spans.ravel()[1:-1].reshape(-1, 2)
    depth = span_sums(1 - curve / DEFAULT_THRESHOLD, gaps)
    bridged = curve.copy()
    for start, end in gaps[depth < BRIDGED_DIP * (lengths[:-1] + lengths[1:])]:
        bridged[start:end] = np.nextafter(DEFAULT_THRESHOLD, 1)
    return bridged


def localization(
    video: VideoFeatures,
    classes: Sequence[str],
    probabilities: np.ndarray,
    detections: Mapping[int, Proposals],
) -> Localization:
    """The record of one video, from (snippets, classes) probabilities and proposals by class."""
    peaks = probabilities.max(axis=0)
    strongest = np.argsort(-peaks, kind="stable")
    present = strongest[: np.count_nonzero(peaks > CANDIDATE_LEVELS[-1])]
    answers = {index: candidates(probabilities[:, index]) for index in present}
    shown = strongest[: np.clip(len(present), 1, MOST_CURVES)]
    return Localization(
        video.video,
        sorted(_segments(video, classes, detections), key=lambda segment: -segment.score),
        sorted(_segments(video, classes, answers), key=lambda segment: segment.start),
        {classes[index]: probabilities[:, index].astype(np.float32).clip(0, 1) for index in shown},
    )


def _segments(
    video: VideoFeatures, classes: Sequence[str], by_class: Mapping[int, Proposals]
) -> list[Segment]:
    duration = video.duration_seconds or video.snippets * video.snippet_seconds
    segments = []
    for index, (spans, scores) in by_class.items():
        seconds = np.minimum(spans * video.snippet_seconds, duration)
        # What lasts to the final row also covers the frames too few to make another.
        seconds[spans[:, 1] > video.snippets - 1e-6, 1] = duration
        segments += [
            Segment(video.video, classes[index], start, end, score)
            for (start, end), score in zip(seconds.round(3).tolist(), scores.tolist(), strict=True)
            if end > start
        ]
    return segments
