"""From class probabilities per snippet to detections, and to the answer for a person."""

from collections.abc import Mapping, Sequence

import numpy as np

from localizers.proposals import (
    Proposals,
    joined,
    nms,
    outer_inner,
    runs,
    span_means,
    span_sums,
    upsample,
)
from localizers.records import Localization, Segment, VideoFeatures
from localizers.settings import DEFAULT_THRESHOLD

SAMPLES_PER_SNIPPET = 8
CANDIDATE_LEVELS = (DEFAULT_THRESHOLD, 0.35, 0.2, 0.1)
MOST_CURVES = 12


def detect(probability: np.ndarray) -> Proposals:
    """Ranked proposals of one class, in snippets, from cuts at many levels."""
    curve = upsample(probability, SAMPLES_PER_SNIPPET)
    spans = runs(curve, np.linspace(0.1, 0.9, 9) * curve.max())
    return nms(Proposals(spans, outer_inner(curve, spans)), 0.5).scaled(1 / SAMPLES_PER_SNIPPET)


def candidates(probability: np.ndarray) -> Proposals:
    """Disjoint spans of one class, in snippets, each scored by its mean probability.

    A span is cut at the highest level that it reaches, so weak ones never blur confident ones.
    """
    curve = upsample(probability, SAMPLES_PER_SNIPPET)
    parts = []
    for higher, level in zip((np.inf, *CANDIDATE_LEVELS), CANDIDATE_LEVELS, strict=False):
        spans = runs(curve, [level])
        spans = spans[span_sums(curve > higher, spans) == 0]
        parts.append(Proposals(spans, span_means(curve, spans).clip(0, 1)))
    return joined(parts).scaled(1 / SAMPLES_PER_SNIPPET)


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
