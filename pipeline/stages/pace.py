"""How far extraction is, and how long the rest will take."""

import time
from dataclasses import dataclass, field

from pipeline.progress import counted, format_duration


@dataclass
class Pace:
    """Work is weighed in bytes of video, since durations are known only once a file is opened."""

    videos: int
    snippet_seconds: float
    planned_videos: int = 0
    finished_videos: int = 0
    queued_bytes: int = 0
    """Of the videos that the cache lacks."""
    computed_snippets: int = 0
    _started: float | None = None
    _computed_bytes: float = 0.0
    _finished_bytes: float = 0.0
    _done_bytes: dict[str, float] = field(default_factory=dict)

    def start(self) -> None:
        self._started = self._started or time.monotonic()

    def advance(self, key: str, size: int, snippets: int, done: int, expected: int) -> None:
        """`snippets` more were computed of a video, which now has `done` of about `expected`."""
        self.computed_snippets += snippets
        self._computed_bytes += size * snippets / max(expected, done)
        self._done_bytes[key] = size * done / max(expected, done)

    def finish(self, key: str, size: int) -> None:
        self._done_bytes.pop(key, None)
        self._finished_bytes += size

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._started if self._started else 0.0

    @property
    def speed(self) -> float:
        """Against real time."""
        return self.computed_snippets * self.snippet_seconds / self.elapsed_seconds

    def report(self) -> tuple[float, str]:
        """The fraction that is done, and words for it."""
        videos = f"{self.finished_videos:,} of {counted(self.videos, 'video')}"
        if not self._computed_bytes:
            return self.finished_videos / self.videos, videos
        total_bytes = self.queued_bytes * self.videos / self.planned_videos
        left_bytes = total_bytes - self._finished_bytes - sum(self._done_bytes.values())
        left = format_duration(left_bytes / self._computed_bytes * self.elapsed_seconds)
        return 1 - left_bytes / total_bytes, f"{videos}, {self.speed:.1f}× real time, {left} left"
