"""The PyAV back end: exact seeking, and no decoding of frames that nothing needs."""

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from itertools import chain, dropwhile

import av
from av.video.stream import VideoStream

from extractors.decode.container import VideoFile, open_video
from extractors.decode.filters import filtered
from extractors.decode.frames import TimedFrame, decoded_frames, whole_packets
from extractors.decode.probe import VideoInfo
from extractors.decode.timeline import first_tick

# The deinterlacer must see the frame before the first one that is used.
_SEEK_MARGIN_SECONDS = 0.2
_LOOKAHEAD_PACKETS = 16


def read_frames(
    file: VideoFile, info: VideoInfo, start_seconds: float = 0.0, fps: float | None = None
) -> Generator[TimedFrame, None, None]:
    """Frames timed from the video's first, beginning at or before `start_seconds`.

    With `fps`, frames that picking at that rate would pass over may be left out.
    """
    # Demuxers seek by decode time, so one can land too late. Then aim further back.
    aim_seconds, back_seconds = start_seconds - _SEEK_MARGIN_SECONDS, 1.0
    while True:
        seeking = info.seekable and aim_seconds > 0
        with open_video(file) as (container, stream):
            if seeking and stream.time_base:
                aim = int((info.first_seconds + aim_seconds) / stream.time_base)
                container.seek(aim, stream=stream)
            packets = whole_packets(container, stream)
            if fps and info.seekable and info.plain and info.codec == "h264":
                packets = _skipping_unpicked(packets, stream, info.first_seconds, fps)
            frames = _from_zero(decoded_frames(container, stream, packets), info.first_seconds)
            if seeking:
                frames = _from_key_frame(frames, start_seconds - _SEEK_MARGIN_SECONDS)
            if first := next(frames, None):
                yield from filtered(chain([first], frames), info.margins)
            if first or not seeking:
                return
        aim_seconds, back_seconds = aim_seconds - back_seconds, 4 * back_seconds


def _from_zero(frames: Iterable[TimedFrame], origin: float) -> Iterator[TimedFrame]:
    for frame, start_seconds, end_seconds, pixel_aspect in frames:
        yield TimedFrame(frame, start_seconds - origin, end_seconds - origin, pixel_aspect)


def _from_key_frame(frames: Iterator[TimedFrame], latest_seconds: float) -> Iterator[TimedFrame]:
    """The frames from the first key frame on, or none if that comes too late."""
    frames = dropwhile(
        lambda t: not t.frame.key_frame and t.start_seconds <= latest_seconds, frames
    )
    first = next(frames, None)
    return chain([first], frames) if first and first.start_seconds <= latest_seconds else iter(())


def _skipping_unpicked(
    packets: Iterator[av.Packet], stream: VideoStream, origin: float, fps: float
) -> Iterator[av.Packet]:
    """Lets the decoder drop a frame that is never picked, if no other frame refers to it.

    Neighbours that are not yet known can only narrow the time for which a frame is shown.
    """
    tick = float(stream.time_base or 0)
    ahead: deque[av.Packet] = deque()
    times: list[float] = []
    for packet in packets:
        ahead.append(packet)
        if packet.pts is not None:
            insort(times, packet.pts * tick - origin)
            del times[: -4 * _LOOKAHEAD_PACKETS]
        if len(ahead) > _LOOKAHEAD_PACKETS:
            due = ahead.popleft()
            at = 0 if due.pts is None else bisect_left(times, due.pts * tick - origin)
            unpicked = 0 < at < len(times) - 1 and (
                first_tick(times[at - 1], times[at], fps)
                == first_tick(times[at], times[at + 1], fps)
            )
            stream.codec_context.skip_frame = "NONREF" if unpicked else "DEFAULT"
            yield due
    stream.codec_context.skip_frame = "DEFAULT"
    yield from ahead
