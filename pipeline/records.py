"""What the public functions return."""

from dataclasses import dataclass, field
from typing import Any, Literal

from localizers.records import Segment


@dataclass(frozen=True, slots=True)
class VideoOutcome:
    status: Literal["extracted", "cached", "failed"]
    error: str | None = None
    source: str | None = None
    duration_seconds: float | None = None


@dataclass(frozen=True)
class Extraction:
    out: str
    videos: dict[str, VideoOutcome]

    @property
    def failures(self) -> dict[str, str]:
        """The cause, for each video that could not be read."""
        return {video: outcome.error for video, outcome in self.videos.items() if outcome.error}


@dataclass(frozen=True)
class Run(Extraction):
    segments: list[Segment] = field(default_factory=list)
    """The rows of segments.csv."""
    evaluation: dict[str, Any] | None = None
    """As `evaluate` gives it, if there was ground truth."""


@dataclass(frozen=True)
class TrainedModel:
    out: str
    method: str
    classes: tuple[str, ...]
    losses: list[dict[str, float]]


@dataclass(frozen=True)
class DryRun:
    """What a job would compute."""

    cached: list[str]
    pending_seconds: dict[str, float | None]
    """Footage still to extract, by video. None where the file does not say how long it is."""
    failures: dict[str, str]
    estimated_seconds: float
    measured: bool
    """Whether the estimate comes from an earlier job with this cache, or is a guess."""
