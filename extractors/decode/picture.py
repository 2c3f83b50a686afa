"""From a decoded frame to the picture that a player shows: shape, orientation and colour."""

from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np
from av import VideoFrame
from av.sidedata.sidedata import Type as SideData
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

_HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_SAME_SHAPE_TOLERANCE = 0.03


@dataclass(frozen=True)
class Orientation:
    """What turns the stored picture upright: a transposition first, then flips."""

    transposed: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def of(cls, frame: VideoFrame) -> "Orientation":
        matrix = frame.side_data.get(SideData.DISPLAYMATRIX)
        if matrix is None:
            return cls()
        # The matrix sends (x, y) to (a x + c y, b x + d y). `frame.rotation` would miss mirroring.
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        pixels = pixels.swapaxes(0, 1) if self.transposed else pixels
        return pixels[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]


def is_hdr(frame: VideoFrame) -> bool:
    return frame.color_trc in _HDR_TRANSFERS


class Screen:
    """Shows frames at one size. A frame of another shape is fitted in, with black bars."""

    def __init__(self, width: int, height: int, orientation: Orientation) -> None:
        self._size = (height, width) if orientation.transposed else (width, height)
        self._orientation = orientation
        self._scaler = VideoReformatter()

    def show(self, frame: VideoFrame, pixel_aspect: Fraction) -> np.ndarray:
        """RGB bytes of shape (height, width, 3). The array may be a strided view."""
        width, height = self._size
        stretch = float(frame.width * pixel_aspect / frame.height) / (width / height)
        if abs(stretch - 1) < _SAME_SHAPE_TOLERANCE:
            return self._orientation.upright(self._rgb(frame, width, height))
        inner_width = max(1, round(width * min(stretch, 1)))
        inner_height = max(1, round(height / max(stretch, 1)))
        top, left = (height - inner_height) // 2, (width - inner_width) // 2
        pixels = np.zeros((height, width, 3), np.uint8)
        inner = self._rgb(frame, inner_width, inner_height)
        pixels[top : top + inner_height, left : left + inner_width] = inner
        return self._orientation.upright(pixels)

    def _rgb(self, frame: VideoFrame, width: int, height: int) -> np.ndarray:
        # swscale's bilinear filter widens when it shrinks, which is the recipe's antialiasing.
        if not is_hdr(frame):
            return self._scaler.reformat(frame, width, height, "rgb24", threads=1).to_ndarray()
        small = self._scaler.reformat(frame, width, height, "yuv444p16le", threads=1)
        standard = _tone_mapper(width, height, frame.color_trc).reformat(
            small,
            format="rgb24",
            dst_color_trc=ColorTrc.BT709,
            dst_color_primaries=ColorPrimaries.BT709,
            threads=1,
        )
        return standard.to_ndarray()


@lru_cache(maxsize=8)
def _tone_mapper(width: int, height: int, transfer: int) -> VideoReformatter:
    """Shared between videos, since each takes two seconds to fill its colour table."""
    return VideoReformatter()
