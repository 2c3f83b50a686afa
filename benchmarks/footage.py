"""Inputs of any length, size and number, made by looping one real video."""

from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import av

FPS = 25


def looped(
    source: Path, target: Path, seconds: float, height: int | None = None, rate: int = FPS
) -> Path:
    """H.264 at x264's usual quality. Past a minute, the first minute's packets are repeated."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if seconds <= 90:
        return _encode(source, target, round(seconds * rate), height, rate)
    minute = _encode(source, target.with_name(f".minute-{target.name}"), 60 * rate, height, rate)
    with av.open(target, "w") as writing:
        stream = None
        for repeat in range(round(seconds / 60)):
            with av.open(minute) as reading:
                stream = stream or writing.add_stream_from_template(reading.streams.video[0])
                for packet in filter(lambda packet: packet.size, reading.demux(video=0)):
                    shift = round(60 * repeat / packet.time_base)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    writing.mux(packet)
    minute.unlink()
    return target


def distinct_copies(clip: Path, folder: Path, count: int) -> Path:
    """MP4 files that differ only in an ignored box at the end, so that none is a cache hit."""
    content = clip.read_bytes()
    for number in range(count):
        file = folder / f"{number // 1000:03}" / f"{number:06}.mp4"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content + b"\0\0\0\x10free" + number.to_bytes(8))
    return folder


def _encode(source: Path, target: Path, count: int, height: int | None, rate: int) -> Path:
    with av.open(target, "w") as writing:
        stream = writing.add_stream("libx264", rate, options={"preset": "veryfast"})
        encoder = stream.codec_context
        for index, frame in enumerate(islice(cycle(_frames(source, rate)), count)):
            if index == 0:
                scale = (height or frame.height) / frame.height
                encoder.width, encoder.height = (
                    2 * round(side * scale / 2) for side in (frame.width, frame.height)
                )
            picture = frame.reformat(encoder.width, encoder.height, "yuv420p")
            picture.pts, picture.time_base = index, 1 / encoder.framerate
            picture.pict_type = av.video.frame.PictureType.NONE
            writing.mux(stream.encode(picture))
        writing.mux(stream.encode(None))
    return target


def _frames(source: Path, rate: int) -> Iterator[av.VideoFrame]:
    """Every frame of the source in turn, or more often where the rate is above 25."""
    with av.open(source) as reading:
        for index, frame in enumerate(reading.decode(video=0)):
            yield from [frame] * ((index + 1) * rate // FPS - index * rate // FPS)
