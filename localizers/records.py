"""What goes into a localizer and what comes out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class VideoFeatures:
    """One video's features. Snippet i covers the seconds from i to i + 1 times `snippet_seconds`.

    `localizers.checks.check_features` refuses unusable ones and trims the streams to one length.
    Training and localizing call it themselves.
    """

    video: str
    streams: Mapping[str, np.ndarray]
    """(snippets, width) for each stream. The arrays may be memory-mapped."""
    snippet_seconds: float
    duration_seconds: float | None = None
    """Known for raw video, which ends up to one snippet after its last row."""

    @property
    def snippets(self) -> int:
        return min(len(rows) for rows in self.streams.values())

    @property
    def widths(self) -> dict[str, int]:
        return {name: rows.shape[1] for name, rows in self.streams.items()}


class Segment(NamedTuple):
    """An action in a video, from `start` to `end` in seconds."""

    video: str
    label: str
    start: float
    end: float
    score: float = 1.0


@dataclass(frozen=True)
class Localization:
    """What a localizer found in one video."""

    video: str
    detections: list[Segment]
    """Every scored proposal, for mAP."""
    candidates: list[Segment]
    """Merged, disjoint within a class and scored in [0, 1]. Those at a threshold are the answer."""
    curves: dict[str, np.ndarray]
    """Activation per snippet, in [0, 1], of the classes worth showing."""


@dataclass(frozen=True)
class GroundTruth:
    """The known action times of the videos under evaluation."""

    videos: Mapping[str, float | None]
    """Duration in seconds, where known, of each video. Those without action are included."""
    segments: list[Segment]
    ambiguous: list[Segment]
    other_videos: frozenset[str] = frozenset()
    """Videos of other subsets, whose detections are ignored."""
