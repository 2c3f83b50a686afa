"""A video's sound, on the clock of its frames and in one sample format."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import chain, groupby
from typing import NamedTuple, cast

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.format import Flags

from extractors.decode.container import VideoFile, open_video
from extractors.decode.probe import VideoInfo

SAMPLE_RATE = 48_000
SAMPLE_FORMAT = "fltp"

# Sound is stored up to about this far from its picture, and a decoder needs a run-up.
_SEEK_MARGIN_SECONDS = 1.0
# Timestamps are rounded, so a smaller step is no real gap.
_JITTER_SECONDS = 0.02
# The steps in a broadcast stream's clock that the decoding of frames also removes.
_CLOCK_JUMP_SECONDS = (-0.5, 10.0)


class Sound(NamedTuple):
    samples: np.ndarray
    """(channels, samples)"""
    first_sample: int
    """Counted from the video's first frame."""

    @property
    def start_seconds(self) -> float:
        return self.first_sample / SAMPLE_RATE

    @property
    def end_seconds(self) -> float:
        return (self.first_sample + self.samples.shape[1]) / SAMPLE_RATE


def sound_layout(file: VideoFile) -> str | None:
    """The layout to give a clip, or None if there is no sound that FFmpeg can decode."""
    with open_video(file) as (container, _):
        if stream := _main_stream(container):
            return "mono" if stream.codec_context.channels == 1 else "stereo"
        return None


def read_sound(
    file: VideoFile, info: VideoInfo, layout: str | None, start_seconds: float
) -> Generator[Sound, None, None]:
    """The sound from at or before `start_seconds` on."""
    if layout is None:
        return
    with open_video(file) as (container, picture):
        aim_seconds = start_seconds - _SEEK_MARGIN_SECONDS
        if info.seekable and aim_seconds > 0 and picture.time_base:
            aim = int((info.first_seconds + aim_seconds) / picture.time_base)
            container.seek(aim, stream=picture)
        clock_jumps = Flags.ts_discont in Flags(container.format.flags)
        origin, expected = info.first_seconds, None
        for frame in _resampled(_decoded(container), layout):
            position = expected or 0
            if frame.time is not None:
                step = frame.time - origin - position / SAMPLE_RATE
                back, ahead = _CLOCK_JUMP_SECONDS
                if expected is not None and clock_jumps and not back < step < ahead:
                    origin += step
                elif expected is None or abs(step) > _JITTER_SECONDS:
                    position += round(step * SAMPLE_RATE)
            yield Sound(frame.to_ndarray(), position)
            expected = position + frame.samples


def _main_stream(container: InputContainer) -> AudioStream | None:
    stream = cast(AudioStream | None, container.streams.best("audio"))
    return stream if stream and stream.codec_context else None


def _decoded(container: InputContainer) -> Iterator[av.AudioFrame]:
    for packet in container.demux(cast(AudioStream, _main_stream(container))):
        with suppress(av.InvalidDataError):  # A glitch becomes silence, as in a player.
            yield from cast(list[av.AudioFrame], packet.decode())


def _resampled(frames: Iterator[av.AudioFrame], layout: str) -> Iterator[av.AudioFrame]:
    """A resampler serves one kind of input, and broadcasts switch between stereo and surround."""
    for _, run in groupby(frames, lambda f: (f.format.name, f.layout.name, f.sample_rate)):
        resampler = av.AudioResampler(SAMPLE_FORMAT, layout, SAMPLE_RATE)
        for frame in chain(run, [None]):
            yield from resampler.resample(frame)
