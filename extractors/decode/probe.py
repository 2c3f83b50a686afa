"""What a video is, from its header and first frame, and whether it is within the limits."""

from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from extractors.decode.container import VideoFile, container_name, open_video
from extractors.decode.filters import Margins
from extractors.decode.frames import decoded_frames
from extractors.decode.picture import Orientation, is_hdr
from extractors.errors import UnreadableVideo

MAX_PIXELS = 8192 * 8192
MAX_ASPECT_RATIO = 8
MAX_SECONDS = 48 * 3600

# These store an index and a true time for every frame.
_SEEKABLE_CONTAINERS = {"mov", "matroska"}


@dataclass(frozen=True)
class VideoInfo:
    container: str
    codec: str
    visible_size: tuple[int, int]
    """Width and height, inside the margins and before any turn."""
    margins: Margins
    pixel_aspect: Fraction
    orientation: Orientation
    first_seconds: float
    """The container's time for the first frame, which is our time 0."""
    estimated_seconds: float | None
    """From the header, so fit for planning only."""
    seekable: bool
    plain: bool
    """Progressive, of standard range, and with no frames hidden by an edit."""

    @property
    def aspect_ratio(self) -> float:
        """Width over height, as displayed."""
        ratio = float(self.visible_size[0] * self.pixel_aspect / self.visible_size[1])
        return 1 / ratio if self.orientation.transposed else ratio

    def size_with_short_side(self, short_side: int) -> tuple[int, int]:
        """Width and height, as displayed."""
        if self.aspect_ratio >= 1:
            return round(short_side * self.aspect_ratio), short_side
        return short_side, round(short_side / self.aspect_ratio)


def probe(file: VideoFile) -> VideoInfo:
    with open_video(file) as (container, stream):
        name, seconds = container_name(container), _estimated_seconds(container, stream)
        check_duration(seconds or 0)
        decoder = stream.codec_context
        if decoder.width * decoder.height > MAX_PIXELS:
            raise UnreadableVideo(
                f"its {decoder.width}×{decoder.height} picture has more pixels than the limit, "
                "8192×8192: scale it down"
            )
        hides_frames = name == "mov" and _check_index(container, stream)
        with closing(decoded_frames(container, stream)) as frames:
            first = next(frames, None)
        if first is None:
            raise UnreadableVideo("none of its frames can be decoded")
        margins = Margins.of(stream)
        info = VideoInfo(
            container=name,
            codec=decoder.codec.canonical_name,
            visible_size=margins.visible_size(first.frame.width, first.frame.height),
            margins=margins,
            pixel_aspect=first.pixel_aspect,
            orientation=Orientation.of(first.frame),
            first_seconds=first.start_seconds,
            estimated_seconds=seconds,
            seekable=name in _SEEKABLE_CONTAINERS and seconds is not None,
            plain=not (hides_frames or first.frame.interlaced_frame or is_hdr(first.frame)),
        )
    if not 1 / MAX_ASPECT_RATIO <= info.aspect_ratio <= MAX_ASPECT_RATIO:
        raise UnreadableVideo(f"its picture is past the limit of {MAX_ASPECT_RATIO}:1: crop it")
    return info


def check_duration(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise UnreadableVideo(f"it is longer than the limit of {MAX_SECONDS // 3600} h: split it")


def _estimated_seconds(container: InputContainer, stream: VideoStream) -> float | None:
    if stream.duration and stream.duration > 0 and stream.time_base:
        return float(stream.duration * stream.time_base)
    return container.duration / av.time_base if container.duration else None


def _check_index(container: InputContainer, stream: VideoStream) -> bool:
    """Refuse an MP4 that ends before its last frame. True if an edit hides some frames."""
    entries = stream.index_entries
    if not len(entries):
        return False
    first, last = entries[0], entries[len(entries) - 1]
    share = (container.size or 0) / (last.pos + last.size)
    if 0 < share < 1:
        raise UnreadableVideo(f"the file is cut short: it has {share:.0%} of what its index lists")
    return first.is_discard or last.is_discard
