"""A few small pictures, spread over a video."""

from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction

import av
import numpy as np

from extractors.decode.container import VideoFile
from extractors.decode.picture import Screen
from extractors.decode.probe import VideoInfo
from extractors.decode.pyav_reader import read_frames

WIDTH = 160
_MAX_COUNT = 24
_MIN_GAP_SECONDS = 1.0
# Nearer than this, decoding on is cheaper than seeking.
_SEEK_GAP_SECONDS = 5.0
_FRAMES_PER_HEARTBEAT = 500


def read_thumbnails(
    file: VideoFile, info: VideoInfo, duration_seconds: float
) -> Iterator[tuple[float, bytes] | None]:
    """Times and JPEG files. None is a heartbeat, as in `read_chunks`."""
    count = int(np.clip(duration_seconds / _MIN_GAP_SECONDS, 1, _MAX_COUNT))
    gap_seconds = duration_seconds / count
    due = [(index + 0.5) * gap_seconds for index in range(count)]
    screen = Screen(WIDTH, 2 * round(WIDTH / info.aspect_ratio / 2), info.orientation)
    seeking = info.seekable and gap_seconds > _SEEK_GAP_SECONDS
    # After a seek, any frame of the thumbnail's own stretch will do, which favours key frames.
    early_seconds = gap_seconds / 2 if seeking else 0.0
    for wanted in [[seconds] for seconds in due] if seeking else [due]:
        with closing(read_frames(file, info, wanted[0] if seeking else 0.0)) as frames:
            for index, timed in enumerate(frames, 1):
                if timed.end_seconds > wanted[0] - early_seconds:
                    yield timed.start_seconds, _jpeg(screen.show(timed.frame, timed.pixel_aspect))
                    wanted = [s for s in wanted[1:] if s >= timed.end_seconds]
                    if not wanted:
                        break
                elif index % _FRAMES_PER_HEARTBEAT == 0:
                    yield None


def _jpeg(pixels: np.ndarray) -> bytes:
    encoder = av.CodecContext.create("mjpeg", "w")
    encoder.height, encoder.width = pixels.shape[:2]
    encoder.pix_fmt, encoder.time_base = "yuvj420p", Fraction(1, 25)
    encoder.qmin = encoder.qmax = 5
    encoder.thread_count = 1
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
    return b"".join(map(bytes, encoder.encode(frame) + encoder.encode(None)))
