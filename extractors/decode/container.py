"""Opening a file's video stream with PyAV, and putting FFmpeg's refusals into plain words."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from extractors.errors import UnreadableVideo

VideoFile = str | IO[bytes]
"""An absolute local path, or a seekable stream."""

# Playlists would bring in other files under this one's hash, and FFmpeg "plays" text too.
_NOT_VIDEO_FORMATS = {"concat", "dash", "hls", "imf", "tty"}
_ALLOWED_FORMATS = ",".join(sorted(av.formats_available - _NOT_VIDEO_FORMATS))


@contextmanager
def open_video(file: VideoFile) -> Iterator[tuple[InputContainer, VideoStream]]:
    """The container and the stream that a player would show, decoding on one thread."""
    if not isinstance(file, str):
        file.seek(0)
    options = {"format_whitelist": _ALLOWED_FORMATS, "protocol_whitelist": "file"}
    try:
        container = av.open(file, "r", container_options=options)
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        raise UnreadableVideo(_why_it_does_not_open(file)) from None
    with container:
        stream = _main_stream(container)
        stream.codec_context.thread_count = 1
        try:
            yield container, stream
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            raise UnreadableVideo(f"it is damaged: {error.strerror}") from None


def container_name(container: InputContainer) -> str:
    """FFmpeg's name for the family: "mov" covers MP4, and "matroska" WebM."""
    return container.format.name.split(",")[0]


def _main_stream(container: InputContainer) -> VideoStream:
    moving = [s for s in container.streams.video if Disposition.attached_pic not in s.disposition]
    if not moving:
        raise UnreadableVideo("it has no video stream")
    best = container.streams.best("video")
    stream = next((s for s in moving if best and s.index == best.index), moving[0])
    if stream.codec_context is None:
        raise UnreadableVideo("FFmpeg has no decoder for its video codec")
    return stream


def _why_it_does_not_open(file: VideoFile) -> str:
    if isinstance(file, str):
        with open(file, "rb") as local:  # noqa: PTH123
            return _why_it_does_not_open(local)
    file.seek(0)
    head = file.read(8)
    if not head:
        return "the file is empty"
    if head[4:] == b"ftyp":
        return "its index is missing or damaged: the recording or the copy was cut short"
    return "it is not in a video format that FFmpeg knows"
