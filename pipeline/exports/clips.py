"""Each segment cut into a video file of its own."""

import heapq
import shutil
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import cast

from extractors.decode.container import VideoFile
from extractors.decode.frames import TimedFrame
from extractors.decode.probe import VideoInfo, probe
from extractors.decode.pyav_reader import read_frames
from extractors.errors import UnreadableVideo
from localizers.records import Segment
from pipeline.errors import ActionreelError
from pipeline.exports.clip_writer import ClipWriter
from pipeline.exports.finished_run import FinishedRun
from pipeline.exports.sound import Sound, read_sound, sound_layout
from pipeline.exports.text import FileNames
from pipeline.formats.results import SEGMENTS_FILE
from pipeline.storage import Location

# A shorter gap is quicker to decode than to seek over.
_SEEK_GAP_SECONDS = 5.0


def write(run: FinishedRun, folder: Location) -> None:
    wanted = [video for video in run.videos if video.segments]
    run.require_sources(wanted, "clips")
    sources = {video.id: Location.of(cast(str, video.source)) for video in wanted}
    for source in sources.values():
        if not source.exists():
            raise _cannot_cut(source, "it is no longer there")

    names = FileNames()
    for video in (video for video in run if video.segments):
        try:
            for segment, clip in _cut(sources[video.id], video.segments):
                times = f"{segment.start:07.2f}-{segment.end:07.2f}"
                name = names.new(video.id, times, segment.label, suffix=".mp4")
                with clip.open("rb") as made, (folder / name).open("wb") as target:
                    shutil.copyfileobj(made, target)
        except UnreadableVideo as error:
            raise _cannot_cut(sources[video.id], str(error)) from None


def _cannot_cut(source: Location, cause: str) -> ActionreelError:
    return ActionreelError(
        f"Cannot cut clips from {source}: {cause}. "
        f"Restore the video, or remove its rows from {SEGMENTS_FILE}."
    )


def _cut(source: Location, segments: Sequence[Segment]) -> Iterator[tuple[Segment, Path]]:
    """Each segment's clip, in a temporary file: an MP4 is finished by seeking back in it."""
    with _opened(source) as picture, _opened(source) as sound:
        info, layout = probe(picture), sound_layout(sound)
        for stretch in _stretches(segments) if info.seekable else [segments]:
            yield from _cut_in_one_pass(picture, sound, info, layout, stretch)


@contextmanager
def _opened(source: Location) -> Iterator[VideoFile]:
    try:
        stream = source.open()
    except OSError as error:
        raise UnreadableVideo(error.strerror or type(error).__name__) from None
    with stream:
        yield source.path if source.is_local else stream


def _stretches(segments: Sequence[Segment]) -> list[list[Segment]]:
    """Groups of segments that overlap or follow each other closely."""
    stretches: list[list[Segment]] = []
    reached_seconds = 0.0
    for segment in segments:
        if not stretches or segment.start > reached_seconds + _SEEK_GAP_SECONDS:
            stretches.append([])
        stretches[-1].append(segment)
        reached_seconds = max(reached_seconds, segment.end)
    return stretches


def _cut_in_one_pass(
    picture: VideoFile,
    sound: VideoFile,
    info: VideoInfo,
    layout: str | None,
    segments: Sequence[Segment],
) -> Iterator[tuple[Segment, Path]]:
    """Decodes once, and hands every frame and piece of sound to the clips that it falls in."""
    waiting, writers = deque(segments), list[ClipWriter]()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback(_close_all, writers)
        frames = stack.enter_context(closing(read_frames(picture, info, segments[0].start)))
        sounds = stack.enter_context(closing(read_sound(sound, info, layout, segments[0].start)))

        tracks: list[Iterator[TimedFrame | Sound]] = [_as_shown(frames), sounds]
        for piece in heapq.merge(*tracks, key=lambda piece: piece.start_seconds):
            while waiting and waiting[0].start < piece.end_seconds:
                path = scratch / f"{len(waiting)}.mp4"
                writers.append(ClipWriter(path, waiting.popleft(), info, layout))
            for writer in list(writers):
                if piece.start_seconds < writer.segment.end:
                    writer.add(piece)
                else:
                    yield from _finished(writer)
                    writers.remove(writer)
            if not (waiting or writers):
                return
        for writer in writers:
            yield from _finished(writer)
        if waiting:
            raise UnreadableVideo(f"it ends before {waiting[0].start} s")


def _finished(writer: ClipWriter) -> Iterator[tuple[Segment, Path]]:
    writer.finish()
    yield writer.segment, writer.path
    writer.path.unlink()


def _close_all(writers: list[ClipWriter]) -> None:
    for writer in writers:
        writer.close()


def _as_shown(frames: Iterator[TimedFrame]) -> Iterator[TimedFrame]:
    """Each frame lasts until the next, whatever duration the file gives it."""
    previous = None
    for timed in frames:
        if previous:
            yield previous._replace(end_seconds=timed.start_seconds)
        previous = timed
    if previous:
        yield previous
