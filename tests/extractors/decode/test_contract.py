"""What holds for every decoder, on every form of video."""

from functools import cache

import numpy as np
import pytest

from extractors.decode import DECODERS
from extractors.decode.chunks import choose_decoder
from extractors.decode.probe import probe
from tests.extractors.decode.forms import FORMS, FRAMES
from tests.extractors.decode.reading import pictures, read
from tests.videos import HEIGHT, MARKER, WIDTH, number_of, write_video

pytestmark = pytest.mark.parametrize("decoder", DECODERS)


@pytest.fixture(scope="module")
def form(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    return cache(lambda name: FORMS[name](folder / name))


@pytest.mark.parametrize("name", FORMS)
def test_frames_come_out_as_a_player_shows_them(form, name, decoder):
    chunks, length = read(form(name), decoder)
    frames = pictures(chunks)
    assert length == 100
    assert frames.shape == (96, HEIGHT // 2, WIDTH // 2, 3)
    assert [number_of(frame) for frame in frames] == list(range(96))
    assert np.abs(frames[:, 4:18, 3:12].mean(axis=(1, 2)) - MARKER).max() < 6
    assert [number_of(chunk.frames[-1]) for chunk in chunks] == [32, 64, 96]


@pytest.mark.parametrize("name", FORMS)
def test_spans_and_chunk_sizes_change_nothing(form, name, decoder):
    whole = pictures(read(form(name), decoder, chunk_snippets=100)[0])
    spans = [(0, 1), (1, 3), (3, 4), (4, 5), (5, None)]
    parts = [read(form(name), decoder, 1, first_snippet=a, stop_snippet=b)[0] for a, b in spans]
    assert [chunk.first_snippet for part in parts for chunk in part] == list(range(6))
    np.testing.assert_array_equal(np.concatenate([pictures(part) for part in parts]), whole)


def test_a_span_past_the_end_gives_only_the_length(form, decoder):
    assert read(form("clean.mp4"), decoder, first_snippet=9) == ([], 100)


@pytest.mark.parametrize("count", [1, 10, 16, 17, 31, 32])
def test_a_short_video_repeats_its_last_frame(tmp_path, count, decoder):
    chunks, length = read(write_video(tmp_path / "short.mp4", FRAMES[:count]), decoder)
    expected = [min(n, count - 1) for n in range(max(16, min(count, count // 16 * 16 + 1)))]
    assert length == count
    assert [number_of(frame) for chunk in chunks for frame in chunk.frames] == expected


def test_a_screen_recording_holds_each_picture_until_the_next(tmp_path, decoder):
    file = write_video(tmp_path / "screen.mp4", FRAMES[:4], times=[0, 0.04, 2.0, 2.56])
    numbers = [number_of(frame) for frame in pictures(read(file, decoder)[0])]
    assert numbers == [0] + [1] * 49 + [2] * 14


@pytest.mark.parametrize("name", ["clean.mp4", "hevc-10bit.mp4", "av1.mp4", "mpeg4.mp4"])
def test_each_decoder_really_takes_part(form, name, decoder):
    file = str(form(name))
    assert choose_decoder(file, probe(file), decoder) == decoder


def test_a_stream_reads_like_a_path(form, decoder):
    with form("clean.mp4").open("rb") as stream:
        chunks, _ = read(stream, decoder, first_snippet=3)
    assert [number_of(frame) for frame in pictures(chunks)] == list(range(48, 96))
