"""Small pictures for the report, taken from chunks that are decoded anyway."""

import math
from fractions import Fraction

import av
import numpy as np

from extractors.decode.chunks import Chunk
from extractors.recipe import SNIPPET_FRAMES

_WIDTH = 160
_PER_VIDEO = 24


def thumbnails_of(chunk: Chunk, video_snippets: int) -> dict[int, bytes]:
    """JPEG files by snippet, for this chunk's share of a video of about `video_snippets`."""
    stride = max(2, math.ceil(video_snippets / _PER_VIDEO))
    return {
        snippet: _jpeg(chunk.frames[index * SNIPPET_FRAMES + SNIPPET_FRAMES // 2])
        for index, snippet in enumerate(chunk.snippets)
        if snippet % stride == 0
    }


def _jpeg(pixels: np.ndarray) -> bytes:
    height = round(_WIDTH * pixels.shape[0] / pixels.shape[1])
    frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
    frame = frame.reformat(_WIDTH, height, "yuvj420p", dst_colorspace="itu601", threads=1)
    encoder = av.CodecContext.create("mjpeg", "w")
    encoder.width, encoder.height, encoder.pix_fmt = _WIDTH, height, "yuvj420p"
    encoder.time_base, encoder.thread_count = Fraction(1, 25), 1
    encoder.qmin = encoder.qmax = 5
    return b"".join(map(bytes, encoder.encode(frame) + encoder.encode(None)))
