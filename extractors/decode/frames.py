"""Decoding with PyAV: frames in display order, each with a time that can be trusted."""

from collections.abc import Generator, Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

import av
from av import VideoFrame
from av.container import InputContainer
from av.format import Flags
from av.video.stream import VideoStream

from extractors.decode.container import container_name
from extractors.errors import UnreadableVideo

# A player rides over a glitch. A longer loss would pass frozen frames off as footage.
_MAX_LOSS_SECONDS = 0.5
# FFmpeg's own threshold for a jump in a broadcast stream's clock.
_CLOCK_JUMP_SECONDS = 10.0
_CONTAINERS_THAT_STATE_LENGTH = {"asf", "avi", "flv", "matroska", "mxf"}


class TimedFrame(NamedTuple):
    frame: VideoFrame
    start_seconds: float
    end_seconds: float
    pixel_aspect: Fraction


def decoded_frames(
    container: InputContainer, stream: VideoStream, packets: Iterable[av.Packet] | None = None
) -> Generator[TimedFrame, None, None]:
    """Frames from the container's present position, on its own clock with jumps removed."""
    codec, tick = stream.codec_context, float(stream.time_base or 0)
    coded_aspect, stated_aspect = codec.sample_aspect_ratio, stream.sample_aspect_ratio
    # AVI stores decode times only, from which FFmpeg guesses wrongly around B-frames.
    by_decode_time = container_name(container) == "avi"
    clock_jumps = Flags.ts_discont in Flags(container.format.flags)
    offset, previous = 0.0, None
    for frame in _decode(stream, whole_packets(container, stream) if packets is None else packets):
        stamp = frame.dts if by_decode_time else frame.best_effort_timestamp
        expected = previous.end_seconds if previous else 0.0
        start = expected if stamp is None else stamp * tick + offset
        if previous:
            step = start - previous.start_seconds
            if clock_jumps and not -_MAX_LOSS_SECONDS < step < _CLOCK_JUMP_SECONDS:
                offset, start = offset + expected - start, expected
            elif step < 0:  # Frames come in display order, so the stamp is what is wrong.
                start = expected
        # The container's pixel aspect outranks the codec's, until the codec's changes.
        changed = coded_aspect and codec.sample_aspect_ratio != coded_aspect
        ratio = codec.sample_aspect_ratio if changed else stated_aspect
        aspect = Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(1)
        seconds = frame.duration * tick if frame.duration > 0 else _frame_seconds(stream)
        previous = TimedFrame(frame, start, start + seconds, aspect)
        yield previous


def whole_packets(container: InputContainer, stream: VideoStream) -> Iterator[av.Packet]:
    """The stream's packets. Raises at the end if the file stops short of its stated length."""
    reached_seconds = None
    for packet in container.demux():
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is not None and packet.time_base:
            end_seconds = (stamp + (packet.duration or 0)) * float(packet.time_base)
            reached_seconds = max(reached_seconds or 0.0, end_seconds)
        if packet.stream_index == stream.index and packet.size:
            yield packet
    stated_seconds = _stated_seconds(container, stream)
    slack_seconds = max(_MAX_LOSS_SECONDS, 2 * _frame_seconds(stream))
    if reached_seconds is not None and reached_seconds + slack_seconds < stated_seconds:
        raise UnreadableVideo(
            f"the file is cut short: it ends at {reached_seconds:.1f} s of {stated_seconds:.1f} s"
        )


def _stated_seconds(container: InputContainer, stream: VideoStream) -> float:
    name = container_name(container)
    if name not in _CONTAINERS_THAT_STATE_LENGTH:
        return 0.0
    if name == "avi":  # FFmpeg scales the duration of a cut AVI down, but not its frame count.
        return float(stream.frames * (stream.time_base or 0))
    return (container.duration or 0) / av.time_base


def _frame_seconds(stream: VideoStream) -> float:
    return float(1 / (stream.guessed_rate or stream.average_rate or Fraction(25)))


def _decode(stream: VideoStream, packets: Iterable[av.Packet]) -> Iterator[VideoFrame]:
    lost_packets, last_frame = 0, None
    for packet in packets:
        try:
            frames = stream.codec_context.decode(packet)
        except av.FFmpegError:
            # A broadcast recording may begin in the middle of a group of pictures.
            lost_packets += last_frame is not None
            if last_frame and lost_packets > max(1, _MAX_LOSS_SECONDS / _frame_seconds(stream)):
                seconds = float((last_frame.pts or 0) * (stream.time_base or 0))
                raise UnreadableVideo(f"its data is damaged after {seconds:.1f} s") from None
            continue
        for last_frame in frames:
            lost_packets = 0
            yield last_frame
    yield from stream.codec_context.decode(None)
