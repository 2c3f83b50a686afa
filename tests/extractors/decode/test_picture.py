from fractions import Fraction
from itertools import pairwise

import av
import numpy as np
import pytest
import torch

from extractors.decode.picture import Orientation, Screen
from extractors.decode.timeline import first_tick
from tests.extractors.decode.forms import FRAMES
from tests.extractors.decode.reading import pictures, read
from tests.videos import HEIGHT, WIDTH, numbered, remux, write_video


def test_shrinking_is_bilinear_and_antialiased():
    noise = np.random.default_rng(0).integers(0, 255, (360, 480, 1), np.uint8).repeat(3, axis=2)
    frame = av.VideoFrame.from_ndarray(noise, format="rgb24")
    ours = Screen(128, 96, Orientation()).show(frame, Fraction(1))
    planes = torch.from_numpy(noise).permute(2, 0, 1)[None].float()
    torchs = torch.nn.functional.interpolate(planes, (96, 128), mode="bilinear", antialias=True)
    assert np.abs(ours - torchs[0].permute(1, 2, 0).numpy()).mean() < 1


@pytest.mark.parametrize("decoder", ["pyav", "decord"])
def test_a_later_picture_of_another_shape_gets_black_bars(tmp_path, decoder):
    upright = [numbered(n, HEIGHT // 2, HEIGHT) for n in range(50, 100)]
    late = write_video(tmp_path / "late.ts", upright, times=2.2 + np.arange(50) / 25).read_bytes()
    early = write_video(tmp_path / "both.ts", FRAMES[:50])
    early.write_bytes(early.read_bytes() + late)
    file = remux(early, tmp_path / "both.mp4")
    last = pictures(read(file, decoder)[0])[-1]
    assert last[:, :18].max() == 0 and last[:, -18:].max() == 0
    assert last[:, 22:42].mean() > 60


def test_interlaced_motion_leaves_no_combing(tmp_path):
    def woven(number):
        pixels = np.zeros((HEIGHT // 2, WIDTH // 2, 3), np.uint8)
        for field in (0, 1):
            left = 4 * (2 * number + field) % 48
            pixels[field::2, left : left + 16] = 255
        return pixels

    frames = [woven(number) for number in range(17)]
    file = write_video(tmp_path / "woven.ts", frames, options={"flags": "+ildct+ilme"})

    def combing(pixels):
        return np.abs(np.diff(np.asarray(pixels, float), axis=1)).mean()

    assert combing(pictures(read(file)[0])) < 0.1 * combing(frames)


def test_hdr_is_mapped_to_the_standard_range():
    # ITU-R BT.2408: reference white is 58% of the PQ signal. Read as it is, that is a dull grey.
    frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 148, np.uint8), format="rgb24")
    frame = frame.reformat(format="yuv420p10le", dst_colorspace="bt2020")
    frame.color_trc, frame.color_primaries = 16, 9
    assert Screen(64, 48, Orientation()).show(frame, Fraction(1)).min() > 235


def test_each_tick_takes_the_nearest_frame_that_is_not_far_ahead():
    random = np.random.default_rng(0)
    for _ in range(50):
        times = np.cumsum(random.exponential(random.uniform(0.005, 0.2), 40))
        switches = [first_tick(a, b, 25) for a, b in pairwise(times)]
        for tick in range(int(times[0] * 25) + 1, int(times[-1] * 25)):
            # The margin is the one that settles ties.
            due = (tick - 1e-3) / 25
            distances = np.where(times < due + 0.02, np.abs(times - due), np.inf)
            assert np.searchsorted(switches, tick, side="right") == distances.argmin()
