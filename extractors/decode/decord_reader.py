"""The decord back end, and the table of the files that it reads right."""

import sys
from collections.abc import Generator
from importlib import import_module
from types import ModuleType

import av

from extractors.decode.container import VideoFile, open_video
from extractors.decode.frames import TimedFrame
from extractors.decode.picture import Orientation
from extractors.decode.probe import VideoInfo
from extractors.errors import UnreadableVideo

# Elsewhere it returns wrong frames or times without an error, or passes a cut file as whole.
_CODECS_BY_CONTAINER = {"mov": {"h264", "hevc", "av1", "mpeg4"}}
# It converts every frame to RGB at full size and cannot be trusted to seek, so past these PyAV,
# which splits a video between tasks, is much faster.
_MAX_DEFAULT_PIXELS = 640 * 480
_MAX_DEFAULT_SECONDS = 20


def is_worthwhile(info: VideoInfo) -> bool:
    width, height = info.visible_size
    seconds = info.estimated_seconds
    return width * height <= _MAX_DEFAULT_PIXELS and 0 < (seconds or 0) <= _MAX_DEFAULT_SECONDS


def reads_right(file: VideoFile, info: VideoInfo) -> bool:
    width = info.visible_size[0]
    return (
        isinstance(file, str)  # It would load a remote file whole.
        and info.codec in _CODECS_BY_CONTAINER.get(info.container, ())
        and 3 * (-width % 64) < width  # It takes a narrow row's padding for more channels.
        and info.plain
        and not any(info.margins)
        and info.orientation == Orientation()
        and _keeps_one_size(file, info)
    )


def read_frames(
    file: VideoFile, info: VideoInfo, start_seconds: float = 0.0, fps: float | None = None
) -> Generator[TimedFrame, None, None]:
    """Every frame in order, timed from the first."""
    decord = _import_decord()
    try:
        # Without fault_tol=0 it would repeat a good frame in place of a damaged one.
        reader = decord.VideoReader(file, num_threads=1, fault_tol=0)
        times = reader.get_frame_timestamp(range(len(reader))).astype(float)
        for start, end in (times - times[0, 0]).tolist():
            frame = av.VideoFrame.from_numpy_buffer(reader.next().asnumpy(), "rgb24")
            yield TimedFrame(frame, start, end, info.pixel_aspect)
    except (decord.DECORDError, decord.DECORDLimitReachedError, RuntimeError) as error:
        raise UnreadableVideo(f"decord cannot read it: {str(error).splitlines()[0]}") from None


def _import_decord() -> ModuleType:
    """Late, as it can crash CUDA's start-up in the same process.

    If it can find the CUDA libraries that come with torch, it loads them all: 600 MB for nothing.
    """
    hiding = "nvidia" not in sys.modules
    if hiding:
        sys.modules["nvidia"] = None  # type: ignore[assignment]
    try:
        return import_module("decord")
    finally:
        if hiding:
            del sys.modules["nvidia"]


def _keeps_one_size(file: VideoFile, info: VideoInfo) -> bool:
    """decord stretches a later picture of another shape. Only a key frame can bring one."""
    with open_video(file) as (container, stream):
        stream.codec_context.skip_frame = "NONKEY"
        try:
            return all((f.width, f.height) == info.visible_size for f in container.decode(stream))
        except av.FFmpegError:
            return False
