"""Refuses features that no method could use."""

import math
from dataclasses import replace

import numpy as np

from localizers.errors import LocalizerError
from localizers.records import VideoFeatures

ROWS_PER_READ = 4096
LARGEST_VALUE = 1e15
"""Squares of anything larger overflow float32 once they are summed."""


def check_features(video: VideoFeatures) -> VideoFeatures:
    """The video with its streams cut to one length. Flow often has one row fewer than RGB."""
    if not video.streams:
        raise LocalizerError(f"{video.video} has no feature stream. Extract it again.")
    if not 0 < video.snippet_seconds < math.inf:
        raise LocalizerError(
            f"{video.video}: a snippet cannot last {video.snippet_seconds} s. Check the frame rate."
        )
    for name, rows in video.streams.items():
        if fault := _fault(rows):
            raise LocalizerError(f"The {name} features of {video.video} {fault}. Extract it again.")
    lengths = {name: len(rows) for name, rows in video.streams.items()}
    shortest = min(lengths.values())
    if max(lengths.values()) > shortest + 1:
        counts = ", ".join(f"{name} has {length} rows" for name, length in lengths.items())
        raise LocalizerError(
            f"The streams of {video.video} differ in length: {counts}. "
            "Extract them from the same video with one recipe."
        )
    return replace(video, streams={name: rows[:shortest] for name, rows in video.streams.items()})


def _fault(rows: np.ndarray) -> str | None:
    if rows.ndim != 2:
        return f"have the shape {rows.shape}, not (snippets, width)"
    if rows.size == 0:
        return "are empty"
    if rows.dtype.kind not in "fiu":
        return f"hold {rows.dtype}, not real numbers"
    for first in range(0, len(rows), ROWS_PER_READ):
        peaks = np.abs(rows[first : first + ROWS_PER_READ]).max(axis=1).astype(np.float64)
        usable = peaks < LARGEST_VALUE
        if not usable.all():
            return f"hold NaN, infinite or huge values, first in row {first + usable.argmin()}"
    return None
