"""What an export starts from: a run's videos, each with its segments."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from localizers.records import Segment
from pipeline.errors import ActionreelError
from pipeline.formats.results import SEGMENTS_FILE, read_segments
from pipeline.progress import Progress
from pipeline.run_file import RUN_FILE, read_outcomes
from pipeline.storage import Location


@dataclass(frozen=True)
class RunVideo:
    id: str
    source: str | None
    """An absolute path or a URL. A run on features has none."""
    segments: list[Segment] = field(default_factory=list)
    """Those of segments.csv, by start."""

    @property
    def is_local(self) -> bool:
        return self.source is not None and "://" not in self.source


class FinishedRun:
    """The videos that did not fail. Iterating over them moves the progress bar."""

    def __init__(self, folder: Location, progress: Progress) -> None:
        for name in (RUN_FILE, SEGMENTS_FILE):
            if not (folder / name).exists():
                raise ActionreelError(
                    f"{folder} has no {name}. Name the --out folder of `run` or `localize`."
                )
        self.folder = folder
        self._progress = progress
        videos = {
            video: RunVideo(video, outcome.source)
            for video, outcome in read_outcomes(folder).items()
            if outcome.status != "failed"
        }
        for segment in sorted(read_segments(folder / SEGMENTS_FILE), key=lambda s: s.start):
            if segment.video not in videos:
                raise ActionreelError(
                    f'{folder / SEGMENTS_FILE} names "{segment.video}", which is not among the '
                    f"finished videos of {RUN_FILE}. Correct or remove its rows."
                )
            if not 0 <= segment.start < segment.end:
                raise ActionreelError(
                    f'{folder / SEGMENTS_FILE}: "{segment.video}" has a segment from '
                    f"{segment.start} to {segment.end} s, which is empty or starts before the "
                    "video. Correct or remove its row."
                )
            videos[segment.video].segments.append(segment)
        self.videos = list(videos.values())

    def __iter__(self) -> Iterator[RunVideo]:
        for done, video in enumerate(self.videos):
            self._progress.update(done / len(self.videos), f"{done:,}/{len(self.videos):,} videos")
            yield video

    def require_sources(self, videos: list[RunVideo], format: str) -> None:
        if any(video.source is None for video in videos):
            raise ActionreelError(
                f"{self.folder} was made from features, but {format} needs the videos. "
                "Use `run VIDEOS --model MODEL`, and export its folder."
            )
