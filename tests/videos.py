"""Generated videos whose frames say what they are."""

from fractions import Fraction

import av
import numpy as np

WIDTH, HEIGHT, BITS = 128, 96, 8
FAST = {
    "libx264": {"preset": "veryfast", "crf": "12", "g": "20"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:crf=12:keyint=20:pools=none"},
    "libsvtav1": {"preset": "12", "crf": "10", "g": "20", "svtav1-params": "lp=1"},
    "libvpx": {"cpu-used": "8", "g": "20"},
    "libvpx-vp9": {"cpu-used": "8", "deadline": "realtime", "g": "20"},
}
MARKER = (200, 60, 40)


def numbered(number, width=WIDTH, height=HEIGHT):
    """A red marker at the top left, and the number in binary along the bottom half."""
    pixels = np.full((height, width, 3), 110, np.uint8)
    pixels[: height // 2, : width // 4] = MARKER
    bits = (number >> (np.arange(width) * BITS // width)) & 1
    pixels[height // 2 :] = (30 + 190 * bits)[None, :, None]
    return pixels


def number_of(pixels):
    height, width, _ = pixels.shape
    columns = ((np.arange(BITS) + 0.5) * width / BITS).astype(int)
    return int((pixels[height * 3 // 4, columns].mean(axis=1) > 125) @ (1 << np.arange(BITS)))


def drifting(count, seed=0, width=WIDTH, height=HEIGHT):
    """A smooth texture that pans, so that no two snippets look alike in either stream."""
    coarse = np.random.default_rng(seed).integers(0, 255, (12, 16 + count // 8, 3), np.uint8)
    frame = av.VideoFrame.from_ndarray(coarse, format="rgb24")
    texture = frame.reformat(width + count, height, interpolation="BICUBIC").to_ndarray()
    return [texture[:, shift : shift + width] for shift in range(count)]


def write_video(
    file,
    frames,
    *,
    rate=25,
    times=None,
    codec="libx264",
    pix_fmt="yuv420p",
    options=None,
    container_format=None,
    container_options=None,
    prepare=None,
    convert=None,
    audio_seconds=0,
):
    """`prepare` adjusts the stream, and `convert` holds arguments for `VideoFrame.reformat`."""
    tick = 1 / Fraction(rate) if times is None else Fraction(1, 1000)
    with av.open(file, "w", container_format, container_options=container_options) as container:
        stream = container.add_stream(codec, Fraction(rate), FAST.get(codec, {}) | (options or {}))
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt, encoder.time_base = pix_fmt, tick
        encoder.bit_rate = 0 if codec in ("libx264", "libx265", "libsvtav1") else 2_000_000
        encoder.thread_count = 1
        if prepare:
            prepare(stream)
        audio = container.add_stream("aac", 8000, layout="mono") if audio_seconds else None
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame = frame.reformat(format=pix_fmt, **(convert or {}))
            frame.pts = index if times is None else round(times[index] * 1000)
            frame.time_base = tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
        if audio:
            silence = np.zeros((1, 8000 * audio_seconds), np.float32)
            sound = av.AudioFrame.from_ndarray(silence, format="fltp", layout="mono")
            sound.sample_rate, sound.pts = 8000, 0
            container.mux(audio.encode(sound) + audio.encode(None))
    return file


def write_clip(file, frames=40, seed=0):
    file.parent.mkdir(parents=True, exist_ok=True)
    return write_video(file, drifting(frames, seed))


def remux(source, target, shift_seconds=0.0):
    """The same packets in another container, as `ffmpeg -c copy` writes them."""
    with av.open(source) as reading, av.open(target, "w") as writing:
        stream = writing.add_stream_from_template(reading.streams.video[0])
        for packet in reading.demux(video=0):
            if packet.dts is not None:
                shift = round(shift_seconds / packet.time_base)
                packet.pts, packet.dts, packet.stream = (
                    packet.pts + shift,
                    packet.dts + shift,
                    stream,
                )
                writing.mux(packet)
    return target
