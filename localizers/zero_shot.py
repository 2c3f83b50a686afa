"""Segments from a pretrained classifier's probabilities, with no training."""

from collections.abc import Sequence

import numpy as np

from localizers.decoding import detect, localization
from localizers.errors import LocalizerError
from localizers.proposals import smooth
from localizers.records import Localization, VideoFeatures

SMOOTHING_SNIPPETS = 1.5
"""A classifier that sees one snippet at a time flickers."""


def localize_probabilities(
    video: VideoFeatures, probabilities: np.ndarray, classes: Sequence[str]
) -> Localization:
    """Localize from (snippets, classes) probabilities, which need not sum to one."""
    if probabilities.shape != (video.snippets, len(classes)) or probabilities.size == 0:
        raise LocalizerError(
            f"{video.video} has {video.snippets} snippets and {len(classes)} classes, "
            f"but its probabilities have the shape {probabilities.shape}."
        )
    if not np.isfinite(probabilities).all():
        raise LocalizerError(f"The class probabilities of {video.video} hold NaN or infinity.")
    smoothed = smooth(probabilities.astype(np.float32, copy=False), SMOOTHING_SNIPPETS)
    return localization(video, classes, smoothed, detect(smoothed))
