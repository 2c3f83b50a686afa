import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.i3d_reference import reference_features
from extractors.backbones import i3d
from extractors.backbones.i3d.cpu_network import CpuI3D
from extractors.backbones.i3d.gpu_network import GpuI3D
from extractors.backbones.i3d.layers import load_layers
from extractors.backbones.i3d.winograd import transforms
from extractors.errors import ExtractorError

# The second size has odd sides from the stem on, so tiles overhang and padding differs.
CASES = [("rgb", (16, 64, 96)), ("flow", (10, 50, 74))]

needs_bfloat16 = pytest.mark.skipif(
    i3d.cpu_dtype() != torch.bfloat16, reason="needs a processor with AVX-512 BF16"
)


def random_clips(stream, size):
    """Noise, dim noise, and a still of one colour."""
    noise = torch.rand(*size, 3, generator=torch.Generator().manual_seed(0))
    clips = torch.stack([noise, noise / 16, noise[0, 0, 0].expand_as(noise)])
    return (255 * clips).byte() if stream == "rgb" else clips[..., :2] - clips[..., 2:]


def relative_errors(build, folder, stream, size, dtype):
    path, clips = Path(folder) / f"{stream}_imagenet.pt", random_clips(stream, size)
    ours = build(load_layers(path, stream), size, dtype)(clips)
    expected = reference_features(torch.load(path, weights_only=True), clips)
    return (ours - expected).norm(dim=1) / expected.norm(dim=1)


@pytest.mark.parametrize(("outputs", "taps"), [(1, 1), (2, 3), (4, 3), (2, 4)])
def test_winograd_matrices_correlate(outputs, taps):
    rng = np.random.default_rng(0)
    signal, weight = rng.normal(size=outputs + taps - 1), rng.normal(size=taps)
    a, g, b = transforms(outputs, taps)
    np.testing.assert_allclose(a @ ((g @ weight) * (b @ signal)), np.correlate(signal, weight))


@pytest.mark.parametrize(("stream", "size"), CASES)
def test_float32_equals_the_plain_network(i3d_folder, stream, size):
    assert relative_errors(CpuI3D, i3d_folder, stream, size, torch.float32).max() < 1e-5


@needs_bfloat16
@pytest.mark.parametrize(("stream", "size"), CASES)
def test_bfloat16_is_close_to_the_plain_network(i3d_folder, stream, size):
    # A cosine of 0.999 allows 0.045.
    assert relative_errors(CpuI3D, i3d_folder, stream, size, torch.bfloat16).max() < 0.02


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86 code")
def test_the_kernels_need_no_more_than_avx2(i3d_folder):
    code = (
        "from tests.extractors.backbones.test_i3d import CpuI3D, i3d, relative_errors\n"
        f"arguments = {str(i3d_folder)!r}, 'rgb', (16, 32, 32), i3d.cpu_dtype()\n"
        "assert relative_errors(CpuI3D, *arguments).max() < 1e-5"
    )
    target = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    root = Path(__file__).parents[3]
    subprocess.run([sys.executable, "-c", code], env=os.environ | target, cwd=root, check=True)


@pytest.mark.parametrize(("stream", "size"), CASES)
def test_the_gpu_network_run_here_equals_the_plain_one(i3d_folder, stream, size):
    def build(layers, _, dtype):
        return GpuI3D(layers, torch.device("cpu"), dtype)

    assert relative_errors(build, i3d_folder, stream, size, torch.float32).max() < 1e-5


def test_a_clip_leaves_no_trace_on_the_next():
    network = CpuI3D(load_layers(None, "flow"), (10, 50, 74), i3d.cpu_dtype())
    clips = random_clips("flow", (10, 50, 74))
    first = network(clips[:1])
    network(torch.full_like(clips[:1], torch.nan))
    assert torch.equal(network(clips.flip(0))[-1:], first)
    with pytest.raises(ValueError, match="not planned"):
        network(clips[:, :8])


def test_random_weights_are_the_same_each_time_and_see_motion_above_colour():
    def square(speed, colour):
        clip = torch.full((16, 96, 96, 3), 40, dtype=torch.uint8)
        for t, frame in enumerate(clip):
            left = 36 + speed * (t - 8)
            frame[36:60, left : left + 24] = torch.tensor(colour)
        return clip

    colours = [(240, 110, 80), (100, 205, 170), (205, 140, 240)]
    clips = torch.stack([square(speed, colour) for speed in (0, 4) for colour in colours])
    one, other = (CpuI3D(load_layers(None, "rgb"), (16, 96, 96), i3d.cpu_dtype()) for _ in "12")
    features = one(clips)
    assert torch.equal(features[:1], other(clips[:1]))
    assert 0.03 < features.mean() < 3
    nearest = torch.cdist(features, features).fill_diagonal_(torch.inf).argmin(dim=1)
    assert (nearest // len(colours)).tolist() == [0, 0, 0, 1, 1, 1]


class WritesFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_checkpoint_is_never_run(tmp_path):
    torch.save({"weight": WritesFile(tmp_path / "ran")}, tmp_path / "rgb.pt")
    with pytest.raises(ExtractorError, match=r"rgb\.pt .* plain tensors"):
        load_layers(tmp_path / "rgb.pt", "rgb")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("length", [0, 100, 1_000_000])
def test_a_truncated_checkpoint_is_named(i3d_folder, tmp_path, length):
    (tmp_path / "rgb.pt").write_bytes((i3d_folder / "rgb_imagenet.pt").read_bytes()[:length])
    with pytest.raises(ExtractorError, match=r"rgb\.pt does not hold Inception-I3D rgb weights"):
        load_layers(tmp_path / "rgb.pt", "rgb")


def test_another_networks_checkpoint_is_named(i3d_folder, tmp_path):
    with pytest.raises(ExtractorError, match=r"rgb_imagenet\.pt .* flow weights: .* shape"):
        load_layers(i3d_folder / "rgb_imagenet.pt", "flow")
    torch.save({"fc.weight": torch.ones(1)}, tmp_path / "other.pt")
    with pytest.raises(ExtractorError, match=r"other\.pt .* no Conv3d_1a_7x7"):
        load_layers(tmp_path / "other.pt", "rgb")
