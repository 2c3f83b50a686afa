"""What a player does to frames before it scales them: deinterlacing, and the container's crop."""

import struct
from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import groupby
from typing import NamedTuple

from av.filter import Graph
from av.video.stream import VideoStream

from extractors.decode.frames import TimedFrame


class Margins(NamedTuple):
    """The stored pixels that a container hides. The decoder has applied the codec's own crop."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0

    @classmethod
    def of(cls, stream: VideoStream) -> "Margins":
        tag = stream.codec_context.coded_side_data.get("frame_cropping")
        return cls(*struct.unpack_from("<4I", tag)) if tag else cls()

    def visible_size(self, width: int, height: int) -> tuple[int, int]:
        return width - self.left - self.right, height - self.top - self.bottom


def filtered(frames: Iterable[TimedFrame], margins: Margins) -> Iterator[TimedFrame]:
    """The same frames, with the interlaced ones made whole and the margins cut off."""

    def kind(timed: TimedFrame) -> tuple[bool, int, int, str]:
        frame = timed.frame
        return frame.interlaced_frame, frame.width, frame.height, frame.format.name

    for (interlaced, width, height, _), run in groupby(frames, kind):
        filters = {"bwdif": "mode=send_frame"} if interlaced else {}
        if any(margins):
            width, height = margins.visible_size(width, height)
            filters["crop"] = f"w={width}:h={height}:x={margins.left}:y={margins.top}:exact=1"
        yield from _through(filters, run)


def _through(filters: dict[str, str], frames: Iterator[TimedFrame]) -> Iterator[TimedFrame]:
    if not filters:
        yield from frames
        return
    waiting = deque([next(frames)])
    first = waiting[0].frame
    graph = Graph()
    graph.threads = 1
    source = graph.add_buffer(
        width=first.width, height=first.height, format=first.format, time_base=Fraction(1, 25)
    )
    steps = [graph.add(name, arguments) for name, arguments in filters.items()]
    graph.link_nodes(source, *steps, graph.add("buffersink"))
    graph.configure()
    graph.vpush(first)
    while waiting:  # The deinterlacer gives a frame back once it has seen the next.
        if following := next(frames, None):
            waiting.append(following)
        graph.vpush(following.frame if following else None)
        yield waiting.popleft()._replace(frame=graph.vpull())
