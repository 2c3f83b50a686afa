import cv2
import numpy as np
import pytest
import torch

from benchmarks.flow import measure_flow, middlebury_errors, read_frames
from tests.extractors.flow.scenes import distance, pan, passer_by, solve, texture
from tests.extractors.flow.textbook import tvl1


@pytest.mark.parametrize(
    ("height", "width", "settings"),
    [
        (7, 5, {"scales": 1}),
        (20, 32, {"scales": 1}),
        (21, 49, {"scales": 1, "tau": 0.2, "lambda_": 0.4, "theta": 0.5}),
        (50, 75, {"scales": 3}),
    ],
)
def test_follows_the_equations_to_the_last_row_and_column(height, width, settings):
    frames = passer_by(height, width)
    greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames.numpy())
    settings = settings | {"warps": 2, "iterations": 12}
    expected = tvl1(*(torch.tensor(grey).double() for grey in greys), **settings)
    flow = solve(frames, epsilon=0, **settings)
    torch.testing.assert_close(flow[0], expected.float(), atol=5e-3, rtol=0)


@pytest.mark.parametrize("seed", range(8))
def test_finds_a_pan_in_any_region_of_any_picture(seed):
    random = np.random.default_rng(seed)
    height, width = random.integers(48, 140, 2).tolist()
    top, left = random.integers(0, 24, 2).tolist()
    region = (
        top,
        left,
        int(random.integers(16, height - top)),
        int(random.integers(16, width - left)),
    )
    steps = random.uniform(-3, 3, (2, 2))
    flow = solve(pan(height, width, steps, seed), region)
    assert (flow.shape, flow.dtype) == ((2, 2, *region[2:]), torch.float32)
    assert distance(flow, torch.tensor(steps).view(2, 2, 1, 1)) < 0.1


def test_is_close_to_opencv_where_motions_meet():
    frames = passer_by(96, 128)
    region = (8, 8, 80, 112)
    assert distance(solve(frames, region), solve(frames, region, "opencv")) < 0.04


def test_a_region_has_the_flow_of_the_whole_picture():
    frames = passer_by(160, 240)
    whole = solve(frames)[..., 40:100, 70:150]
    assert distance(solve(frames, (40, 70, 60, 80)), whole) < 0.04


def test_a_pair_does_not_depend_on_its_company():
    # Enough pixels for several batches, with a cut and a freeze among them.
    frames = passer_by(200, 500, count=4)[[0, 1, 1, 2, 3, 2, 0, 1, 2]]
    frames[5] = torch.tensor(texture(200, 500, seed=9))
    region = (80, 200, 32, 32)
    alone = torch.cat([solve(frames[at : at + 2], region) for at in range(len(frames) - 1)])
    assert solve(frames, region).equal(alone)


def test_still_and_blank_pictures_have_no_flow():
    assert not solve(pan(40, 56, [(0, 0)])).any()
    fade = torch.tensor([0, 255], dtype=torch.uint8).view(2, 1, 1, 1).expand(2, 40, 56, 3)
    assert not solve(fade).any()


@pytest.mark.parametrize("size", [(1, 1), (1, 40), (40, 1), (15, 17), (20, 20), (33, 300)])
def test_noise_of_any_size_gives_finite_flow(size):
    frames = np.random.default_rng(0).integers(0, 256, (3, *size, 3), np.uint8)
    assert solve(torch.tensor(frames)).isfinite().all()


def test_one_frame_has_no_pairs():
    assert solve(pan(20, 30, [])).shape == (0, 2, 20, 30)


@pytest.mark.parametrize("region", [(-1, 0, 8, 8), (0, 0, 0, 8), (13, 0, 8, 8), (0, 23, 8, 8)])
def test_refuses_a_region_outside_the_picture(region):
    with pytest.raises(ValueError, match="not inside"):
        solve(pan(20, 30, [(1, 1)]), region)


def test_refuses_what_the_kernels_would_misread():
    frames = pan(20, 30, [(1, 1)])
    for wrong in frames.float(), frames[..., :1]:
        with pytest.raises(ValueError, match="uint8 RGB"):
            solve(wrong)
    with pytest.raises(ValueError, match="no pyramid"):
        solve(frames, scale_step=2.0)


@pytest.mark.parametrize("clip", ["clean-and-jerk", "walking-the-dog"])
def test_is_within_the_limit_of_opencv_on_footage(shared_data, clip):
    frames = read_frames(shared_data / "clips" / f"{clip}.mp4")
    assert measure_flow(frames, pairs=2).distance_pixels < 0.06


def test_middlebury_error_is_at_most_5_percent_above_opencvs(shared_data):
    # `python -m benchmarks.flow --middlebury` measures these, which takes OpenCV ten seconds.
    opencv = {"Dimetrodon": 0.180, "Hydrangea": 0.194, "RubberWhale": 0.156, "Venus": 0.306}
    errors = middlebury_errors(shared_data / "middlebury")
    assert [name for name in opencv if errors[name] > 1.05 * opencv[name]] == []
