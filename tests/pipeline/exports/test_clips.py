from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from localizers.records import Segment
from pipeline.errors import ActionreelError
from pipeline.exports import export
from pipeline.storage import Location
from tests.pipeline.exports.runs import make_run

FRAMES = 250
BEEP_SECONDS = (1.5, 8.5)
RED = (200, 40, 40)


def picture(number):
    """The frame's number in eight stripes, over a red band."""
    pixels = np.full((48, 64, 3), RED, np.uint8)
    pixels[:32] = 255 * np.unpackbits(np.uint8([number])).repeat(8)[None, :, None]
    return pixels


def number_of(pixels):
    return int(np.packbits(pixels[16, 4::8, 1] > 127)[0])


def write_video(path, codec="libx264", sound=None, numbers=range(FRAMES), offset=0, prepare=None):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options={"g": "30", "bf": "2", "qmax": "10"})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = 64, 48, "yuv420p"
        encoder.thread_count = 1
        if prepare:
            prepare(stream)
        audio = sound and container.add_stream(sound, 44100, layout="mono")
        for number in numbers:
            frame = av.VideoFrame.from_ndarray(picture(number), format="rgb24")
            frame.pts, frame.time_base = number + 25 * offset, Fraction(1, 25)
            container.mux(stream.encode(frame))
            if audio:
                seconds = (number * 1764 + np.arange(1764)) / 44100
                loud = sum((at <= seconds) & (seconds < at + 0.1) for at in BEEP_SECONDS)
                wave = np.float32(0.8 * loud * np.sin(6000 * seconds))
                block = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
                block.sample_rate, block.time_base = 44100, Fraction(1, 44100)
                block.pts = frame.pts * 1764
                container.mux(audio.encode(block))
        container.mux(stream.encode(None))
        if audio:
            container.mux(audio.encode(None))
    return path


def cut(tmp_path, source, *spans):
    segments = [Segment("a/b", "../jump", *span) for span in spans]
    run = make_run(tmp_path / "run", {"a/b": source}, segments)
    return sorted(Path(export(run, "clips").path).iterdir())


def frames_of(clip):
    with av.open(str(clip)) as container:
        return [(f.time, f.to_ndarray(format="rgb24")) for f in container.decode(video=0)]


def seconds_of(clip):
    with av.open(str(clip)) as container:
        return container.duration / av.time_base


def beep_seconds(clip):
    with av.open(str(clip)) as container:
        wave = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    return np.flatnonzero(abs(wave) > 0.4)[0] / 48000


@pytest.mark.parametrize(
    ("name", "codec", "sound", "offset"),
    [
        ("phone.mp4", "libx264", "aac", 0),
        ("late.mkv", "libx264", "flac", 3),
        ("broadcast.ts", "mpeg2video", "mp2", 10),
        ("silent.avi", "mpeg4", None, 0),
    ],
)
def test_clips_hold_exactly_their_frames_and_sound(tmp_path, name, codec, sound, offset):
    source = write_video(tmp_path / name, codec, sound, offset=offset)
    clips = cut(tmp_path, source, (0, 1.92), (1.28, 2.56), (8.32, 10))
    assert clips[1].name == "a_b_0001.28-0002.56_.._jump.mp4"
    for clip, numbers in zip(clips, [range(48), range(32, 64), range(208, 250)], strict=True):
        times, pictures = zip(*frames_of(clip), strict=True)
        assert [number_of(pixels) for pixels in pictures] == list(numbers)
        assert times == pytest.approx(np.arange(len(numbers)) / 25, abs=1e-3)
        assert seconds_of(clip) == pytest.approx(len(numbers) / 25, abs=0.005)
        assert pictures[0][42].mean(axis=0) == pytest.approx(RED, abs=8)
    if sound:
        assert [beep_seconds(clip) for clip in clips] == pytest.approx([1.5, 0.22, 0.18], abs=0.005)


def test_a_held_frame_fills_its_clip(tmp_path):
    source = write_video(tmp_path / "screen.mkv", numbers=[0, 1, 100, 101, 200])
    still, moving = cut(tmp_path, source, (1, 2), (3, 5))
    assert [number_of(pixels) for _, pixels in frames_of(still)] == [1]
    shown = [(round(time, 2), number_of(pixels)) for time, pixels in frames_of(moving)]
    assert shown == [(0, 1), (1, 100), (1.04, 101)]
    assert (seconds_of(still), seconds_of(moving)) == pytest.approx((1, 2))


def test_a_clip_is_upright_with_square_pixels(tmp_path):
    def turn_and_stretch(stream):
        stream.set_display_rotation(90)
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    source = write_video(tmp_path / "a.mp4", numbers=range(200, 210), prepare=turn_and_stretch)
    [(_, pixels)] = frames_of(*cut(tmp_path, source, (0.04, 0.08)))
    assert pixels.shape == (128, 48, 3)
    assert number_of(np.rot90(pixels, -1)[:, ::2]) == 201


def test_videos_and_run_behind_urls(tmp_path):
    remote = Location.of(f"memory://{tmp_path.name}")
    (remote / "a.mp4").write_bytes(write_video(tmp_path / "a.mp4", sound="aac").read_bytes())
    run = make_run(f"{remote}/run", {"a": remote / "a.mp4"}, [Segment("a", "jump", 8, 9)])
    [clip] = export(run, "clips").children()
    (tmp_path / "clip.mp4").write_bytes(clip.read_bytes())
    remote.remove()
    assert number_of(frames_of(tmp_path / "clip.mp4")[0][1]) == 200
    assert beep_seconds(tmp_path / "clip.mp4") == pytest.approx(0.5, abs=0.005)


def test_a_video_that_cannot_be_cut_is_named_and_earlier_clips_survive(tmp_path):
    source = write_video(tmp_path / "a.mp4", numbers=range(25))
    [clip] = cut(tmp_path, source, (0, 0.5))
    with pytest.raises(ActionreelError, match=r"a\.mp4: it ends before 2\.0 s"):
        cut(tmp_path, source, (0.2, 0.4), (2, 3))
    source.write_bytes(b"")
    with pytest.raises(ActionreelError, match=r"a\.mp4: the file is empty"):
        cut(tmp_path, source, (0, 1))
    source.unlink()
    with pytest.raises(ActionreelError, match=r"a\.mp4: it is no longer there"):
        cut(tmp_path, source, (0, 1))
    assert list((tmp_path / "run").rglob("*.mp4")) == [clip]
