"""Encoding one segment as an MP4 file that plays anywhere: H.264, upright, with AAC sound."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from extractors.decode.frames import TimedFrame
from extractors.decode.picture import Screen
from extractors.decode.probe import VideoInfo
from extractors.errors import UnreadableVideo
from localizers.records import Segment
from pipeline.exports.sound import SAMPLE_FORMAT, SAMPLE_RATE, Sound

_TICKS_PER_SECOND = 90_000
# segments.csv and some containers round to milliseconds, which must not bring in another frame.
_ROUNDING_SECONDS = 0.0015
_X264_OPTIONS = {"crf": "18", "preset": "veryfast", "bf": "0"}
_BT709_MATRIX = 1


class ClipWriter:
    """Takes frames and sound in order of time, and keeps what falls in the segment."""

    def __init__(self, path: Path, segment: Segment, info: VideoInfo, layout: str | None) -> None:
        self.path, self.segment = path, segment
        width, height = _displayed_size(info)
        self._screen = Screen(width, height, info.orientation)
        self._to_yuv = VideoReformatter()
        self._container = av.open(str(path), "w", "mp4", options={"movflags": "+faststart"})

        self._picture = self._container.add_stream("libx264", options=_X264_OPTIONS)
        encoder = self._picture.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
        encoder.time_base = self._picture.time_base = Fraction(1, _TICKS_PER_SECOND)
        encoder.colorspace, encoder.color_range = _BT709_MATRIX, ColorRange.MPEG
        encoder.color_primaries, encoder.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        self._end_tick = 0
        self._ticks_of_frames: dict[int | None, int] = {}

        self._sound = layout and self._container.add_stream("aac", SAMPLE_RATE, layout=layout)
        self._next_sample = self._first_sample = round(segment.start * SAMPLE_RATE)

    def add(self, piece: TimedFrame | Sound) -> None:
        if isinstance(piece, Sound):
            self._add_sound(piece)
        else:
            self._add_frame(piece)

    def finish(self) -> None:
        if not self._end_tick:
            raise UnreadableVideo(f"it has no picture at {self.segment.start} s")
        self._encode_picture(None)
        if self._sound:
            self._container.mux(self._sound.encode(None))
        self.close()

    def close(self) -> None:
        self._container.close()

    def _add_frame(self, timed: TimedFrame) -> None:
        start, end = self.segment.start, self.segment.end
        shown_until = min(timed.end_seconds, end)
        if shown_until - max(timed.start_seconds, start) <= min(
            _ROUNDING_SECONDS, (end - start) / 4
        ):
            return
        pixels = np.ascontiguousarray(self._screen.show(timed.frame, timed.pixel_aspect))
        frame = self._to_yuv.reformat(
            av.VideoFrame.from_ndarray(pixels, format="rgb24"),
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
        )
        frame.pts, frame.time_base = self._end_tick, Fraction(1, _TICKS_PER_SECOND)
        self._end_tick = round((shown_until - start) * _TICKS_PER_SECOND)
        self._ticks_of_frames[frame.pts] = self._end_tick - frame.pts
        if not self._picture.codec_context.is_open:
            # The encoder picks its level by the rate, which the timestamps then overrule.
            rate = round(1 / (timed.end_seconds - timed.start_seconds))
            self._picture.codec_context.framerate = Fraction(min(max(rate, 1), 120))
        self._encode_picture(frame)

    def _encode_picture(self, frame: av.VideoFrame | None) -> None:
        for packet in self._picture.encode(frame):
            # Without it, the last frame would not last until the segment's end.
            packet.duration = self._ticks_of_frames.pop(packet.pts)
            self._container.mux(packet)

    def _add_sound(self, sound: Sound) -> None:
        channels = len(sound.samples)
        while (gap := sound.first_sample - self._next_sample) > 0:
            self._encode_sound(np.zeros((channels, min(gap, SAMPLE_RATE)), np.float32))
        last = round(self.segment.end * SAMPLE_RATE) - sound.first_sample
        self._encode_sound(sound.samples[:, self._next_sample - sound.first_sample : max(last, 0)])

    def _encode_sound(self, samples: np.ndarray) -> None:
        if not (self._sound and samples.size):
            return
        frame = av.AudioFrame.from_ndarray(
            np.ascontiguousarray(samples), SAMPLE_FORMAT, self._sound.codec_context.layout.name
        )
        frame.sample_rate, frame.time_base = SAMPLE_RATE, Fraction(1, SAMPLE_RATE)
        frame.pts = self._next_sample - self._first_sample
        self._next_sample += frame.samples
        self._container.mux(self._sound.encode(frame))


def _displayed_size(info: VideoInfo) -> tuple[int, int]:
    """Width and height with square pixels, made even as H.264's colour planes need."""
    width, height = info.visible_size
    sides = [max(2, 2 * round(side / 2)) for side in (width * info.pixel_aspect, Fraction(height))]
    return (sides[1], sides[0]) if info.orientation.transposed else (sides[0], sides[1])
