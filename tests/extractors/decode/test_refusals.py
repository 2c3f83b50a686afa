import av
import numpy as np
import pytest

from extractors.decode import probe as probing
from extractors.errors import UnreadableVideo
from tests.extractors.decode.reading import read
from tests.videos import drifting, numbered, write_video

FRAMES = drifting(100)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("indexed.mp4", {"container_options": {"movflags": "faststart"}}, "cut short"),
        ("index-last.mp4", {}, "index is missing"),
        ("cut.mkv", {}, "cut short"),
        ("cut.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}, "cut short"),
        ("cut.flv", {}, "cut short"),
    ],
)
def test_half_a_file_never_passes_as_a_whole_one(tmp_path, name, options, cause):
    file = write_video(tmp_path / name, FRAMES, **options)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(UnreadableVideo, match=cause):
        read(file)


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"<html>404</html>\n", "not in a video format")]
)
def test_what_is_no_video_says_so(tmp_path, content, cause):
    (tmp_path / "x.mp4").write_bytes(content)
    with pytest.raises(UnreadableVideo, match=cause):
        read(tmp_path / "x.mp4")


def test_sound_alone_is_no_video(tmp_path):
    source = write_video(tmp_path / "both.mp4", FRAMES[:5], audio_seconds=1)
    with av.open(source) as reading, av.open(tmp_path / "sound.mp4", "w") as writing:
        stream = writing.add_stream_from_template(reading.streams.audio[0])
        for packet in filter(lambda packet: packet.size, reading.demux(audio=0)):
            packet.stream = stream
            writing.mux(packet)
    with pytest.raises(UnreadableVideo, match="no video stream"):
        read(tmp_path / "sound.mp4")


def test_a_playlist_does_not_bring_in_another_file(tmp_path):
    write_video(tmp_path / "other.mp4", FRAMES[:20])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(UnreadableVideo, match="not in a video format"):
        read(tmp_path / "list.mp4")


def blank_packets(file, numbers):
    with av.open(file) as container:
        places = [(packet.pos, packet.size) for packet in container.demux(video=0)]
    content = bytearray(file.read_bytes())
    for position, size in (places[number] for number in numbers):
        content[position : position + size] = bytes(size)
    file.write_bytes(content)
    return file


def test_a_glitch_is_ridden_over_but_a_long_loss_is_not(tmp_path):
    assert read(blank_packets(write_video(tmp_path / "a.mp4", FRAMES), [50]))[1] == 100
    with pytest.raises(UnreadableVideo, match="damaged after"):
        read(blank_packets(write_video(tmp_path / "b.mp4", FRAMES), range(40, 70)))


def test_a_video_past_a_limit_is_refused_before_it_is_decoded(tmp_path, monkeypatch):
    long = write_video(tmp_path / "long.mkv", FRAMES[:2], times=[0, 49 * 3600])
    with pytest.raises(UnreadableVideo, match="limit of 48 h"):
        probing.probe(str(long))
    ribbon = write_video(tmp_path / "ribbon.mp4", [np.zeros((16, 256, 3), np.uint8)])
    with pytest.raises(UnreadableVideo, match="limit of 8:1"):
        probing.probe(str(ribbon))
    monkeypatch.setattr(probing, "MAX_PIXELS", 100)
    with pytest.raises(UnreadableVideo, match="128×96 picture"):
        probing.probe(str(write_video(tmp_path / "large.mp4", [numbered(0)])))
