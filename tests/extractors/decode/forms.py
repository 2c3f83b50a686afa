"""The same 100 numbered frames, four seconds at 25 a second, in the forms that archives hold."""

import struct
from fractions import Fraction

import numpy as np

from tests.videos import HEIGHT, WIDTH, numbered, remux, write_video

FRAMES = [numbered(number) for number in range(100)]


def encoded(**options):
    return lambda file: write_video(file, FRAMES, **options)


def at_rate(rate, **options):
    """Each frame shows the number that is nearest in time."""
    numbers = np.minimum(np.round(np.arange(round(4 * rate)) * 25 / float(rate)), 99).astype(int)
    return lambda file: write_video(file, [FRAMES[n] for n in numbers], rate=rate, **options)


def variable_rate(file):
    times = [*np.arange(0, 2, 0.01), *np.arange(2, 3.99, 0.04)]
    return write_video(file, [FRAMES[round(t * 25)] for t in times], times=times)


def turned(degrees, hflip=False):
    """Stored so that a player must turn it anticlockwise, and then mirror it."""
    stored = [np.rot90(f[:, ::-1] if hflip else f, -degrees // 90) for f in FRAMES]
    return lambda file: write_video(
        file, stored, prepare=lambda stream: stream.set_display_rotation(degrees, hflip=hflip)
    )


def anamorphic(file):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(WIDTH, HEIGHT)

    return write_video(file, [numbered(n, HEIGHT, HEIGHT) for n in range(100)], prepare=widen)


def coloured(colorspace, color_range):
    def tag(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = colorspace, color_range

    matrix = {1: "itu709", 6: "itu601"}[colorspace]
    return encoded(prepare=tag, convert={"dst_colorspace": matrix, "dst_color_range": color_range})


def trimmed(file):
    """Cut without re-encoding, so that an edit list hides the first seven frames."""
    whole = write_video(file.with_stem("untrimmed"), [numbered(255)] * 7 + FRAMES)
    return remux(whole, file, shift_seconds=-7 / 25)


def late_start(file):
    return remux(write_video(file.with_suffix(".source.mp4"), FRAMES), file, shift_seconds=10)


def joined(second_half=FRAMES[50:]):
    """Two recordings end to end, whose clocks both start at zero."""

    def write(file):
        halves = [write_video(file, half).read_bytes() for half in (FRAMES[:50], second_half)]
        file.write_bytes(b"".join(halves))
        return file

    return write


def resized_midway(file):
    larger = [numbered(n, 2 * WIDTH, 2 * HEIGHT) for n in range(50, 100)]
    return joined(larger)(file)


def with_clean_aperture(**options):
    """White margins, which the `clap` box of ISO/IEC 14496-12 hides."""
    top, bottom, left, right = 8, 24, 48, 16
    margins = [(top, bottom), (left, right), (0, 0)]
    # Each is a fraction: the size that remains, and how far its centre is from the picture's.
    aperture = (WIDTH, 1, HEIGHT, 1, left - right, 2, top - bottom, 2)
    box = struct.pack(">I4s8i", 40, b"clap", *aperture)

    def write(file):
        stored = [np.pad(frame, margins, constant_values=255) for frame in FRAMES]
        content = bytearray(write_video(file, stored, **options).read_bytes())
        at = content.rindex(b"moov")
        for parent in b"moov trak mdia minf stbl stsd avc1".split():
            at = content.index(parent, at)
            size = int.from_bytes(content[at - 4 : at])
            content[at - 4 : at] = (size + len(box)).to_bytes(4)
        end = at - 4 + size
        file.write_bytes(content[:end] + box + content[end:])
        return file

    return write


def cropped_matroska(file):
    return remux(with_clean_aperture()(file.with_suffix(".source.mp4")), file)


def latin_1_title(file):
    """As older cameras and Windows programs write their tags."""
    write_video(file, FRAMES, prepare=lambda stream: stream.metadata.update(title="caf?"))
    file.write_bytes(file.read_bytes().replace(b"caf?", "café".encode("latin-1")))
    return file


FORMS = {
    "clean.mp4": encoded(),
    "CAMÉRA 1 [día.2] 100%d.MP4": encoded(),
    "open-gop.mp4": encoded(options={"x264-params": "open-gop=1:bframes=3:b-adapt=0"}),
    "intra-refresh.mp4": encoded(options={"x264-params": "intra-refresh=1"}),
    "fragmented.mp4": encoded(container_options={"movflags": "frag_keyframe+empty_moov"}),
    "trimmed.mp4": trimmed,
    "ntsc.mp4": at_rate(Fraction(30000, 1001)),
    "60fps.mp4": at_rate(60, options={"x264-params": "bframes=3:b-adapt=0"}),
    "variable-rate.mp4": variable_rate,
    "turned-90.mov": turned(90),
    "turned-180.mp4": turned(180),
    "turned-270.mp4": turned(270),
    "mirrored.mp4": turned(0, hflip=True),
    "turned-and-mirrored.mp4": turned(90, hflip=True),
    "anamorphic.mp4": anamorphic,
    "cropped.mov": with_clean_aperture(),
    "cropped-interlaced.mp4": with_clean_aperture(options={"flags": "+ildct+ilme"}),
    "cropped.mkv": cropped_matroska,
    "bt709.mp4": coloured(1, 1),
    "full-range.mp4": coloured(6, 2),
    "hevc-10bit.mp4": encoded(codec="libx265", pix_fmt="yuv420p10le"),
    "av1.mp4": encoded(codec="libsvtav1"),
    "mpeg4.mp4": encoded(codec="mpeg4", options={"bf": "2"}),
    "prores.mov": encoded(codec="prores_ks", pix_fmt="yuv422p10le"),
    "interlaced.mp4": encoded(options={"flags": "+ildct+ilme"}),
    "odd-size.mkv": lambda file: write_video(
        file, [numbered(n, 129, 97) for n in range(100)], pix_fmt="yuv444p"
    ),
    "longer-audio.mkv": encoded(audio_seconds=9),
    "latin-1-title.mkv": latin_1_title,
    "vp8.webm": encoded(codec="libvpx"),
    "no-duration.webm": encoded(codec="libvpx-vp9", container_options={"live": "1"}),
    "xvid.avi": encoded(codec="mpeg4", options={"bf": "2"}),
    "h264-b-frames.avi": encoded(options={"x264-params": "bframes=3:b-adapt=0"}),
    "mjpeg.avi": encoded(codec="mjpeg", pix_fmt="yuvj420p"),
    "mpeg2.mpg": encoded(codec="mpeg2video", options={"bf": "2"}),
    "late-start.ts": late_start,
    "joined.ts": joined(),
    "resized-midway.ts": resized_midway,
    "windows.wmv": encoded(codec="wmv2"),
    "flash.flv": encoded(),
    "bare.h264": encoded(),
}
