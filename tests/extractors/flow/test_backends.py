import subprocess
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from extractors.errors import ExtractorError
from extractors.flow import FLOW_BACKENDS, choose_backend, make_solver
from extractors.recipe import FlowSettings
from tests.extractors.flow.scenes import CPU, distance, pan, passer_by, solve

GPU = torch.device("cuda", 1)


class GpuMat:
    def __init__(self, arr):
        self._array = np.array(arr)

    def download(self):
        return self._array.copy()


class CudaModule:
    """cv2.cuda as OpenCV documents it for a CUDA build, with the CPU class doing the work."""

    GpuMat = GpuMat

    def __init__(self):
        self.devices, self.current_device, self.created = 2, 0, []

    def getCudaEnabledDeviceCount(self):
        return self.devices

    def setDevice(self, device):
        self.current_device = device

    def OpticalFlowDual_TVL1_create(
        self, tau=0.25, lambda_=0.15, theta=0.3, nscales=5, warps=5, epsilon=0.01,
        iterations=300, scaleStep=0.8, gamma=0.0, useInitialFlow=False,
    ):  # fmt: skip
        first = (tau, lambda_, theta, nscales, warps, epsilon, iterations)
        self.created.append((*first, scaleStep))
        no_median = 1
        inner = cv2.optflow.DualTVL1OpticalFlow_create(
            *first, 1, scaleStep, gamma, no_median, useInitialFlow
        )

        def calc(I0, I1, flow):
            # The CPU class has the same contract: one channel, and floats multiplied by 255.
            return GpuMat(inner.calc(I0.download(), I1.download(), flow))

        return SimpleNamespace(calc=calc)


@pytest.fixture
def cuda_build(monkeypatch):
    monkeypatch.setattr(cv2, "cuda", CudaModule())
    return cv2.cuda


@pytest.fixture
def plain_build(monkeypatch):
    monkeypatch.setattr(cv2, "cuda", SimpleNamespace(getCudaEnabledDeviceCount=lambda: 0))


@pytest.fixture
def has_triton(monkeypatch):
    monkeypatch.setattr("extractors.flow.find_spec", lambda name: True)
    monkeypatch.setenv("CC", "cc")


def test_the_cpu_default_imports_nothing_heavy():
    script = """
import sys, types
from extractors.flow import choose_backend
print(choose_backend(None, types.SimpleNamespace(type="cpu")))
print(*{"cv2", "numba", "numpy", "torch", "triton"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["numba"]


def test_a_gpu_takes_opencvs_class_when_it_has_a_device(cuda_build, has_triton):
    assert choose_backend(None, GPU) == "opencv-cuda"
    assert choose_backend(None, CPU) == "numba"
    assert [choose_backend(name, GPU) for name in FLOW_BACKENDS] == list(FLOW_BACKENDS)
    cuda_build.devices = 0
    assert choose_backend(None, GPU) == "triton"
    with pytest.raises(ExtractorError, match="no CUDA device"):
        choose_backend("opencv-cuda", GPU)


def test_a_gpu_takes_triton_with_a_plain_opencv(plain_build, has_triton):
    assert choose_backend(None, GPU) == "triton"


def test_a_gpu_that_triton_cannot_use_falls_back_and_says_why(plain_build, has_triton, monkeypatch):
    monkeypatch.delenv("CC")
    monkeypatch.setenv("PATH", "")
    with pytest.warns(UserWarning, match="needs a C compiler"):
        assert choose_backend(None, GPU) == "numba"
    monkeypatch.setattr("extractors.flow.find_spec", lambda name: None)
    with pytest.raises(ExtractorError, match="Triton is not installed"):
        choose_backend("triton", GPU)


@pytest.mark.parametrize(
    ("name", "device", "cause"),
    [
        ("farneback", CPU, "one of numba, triton, opencv, opencv-cuda"),
        ("triton", CPU, "needs a CUDA GPU"),
        ("opencv-cuda", CPU, "needs a CUDA GPU"),
        ("opencv-cuda", GPU, "built without CUDA"),
        ("opencv", CPU, "opencv-contrib-python-headless"),
    ],
)
def test_an_impossible_request_names_the_cause(name, device, cause, plain_build, monkeypatch):
    monkeypatch.delattr(cv2, "optflow")
    with pytest.raises(ExtractorError, match=f"--flow {name}: .*{cause}"):
        choose_backend(name, device)


def test_the_reference_is_opencvs_class_at_its_defaults():
    frames = passer_by(48, 64, count=3)
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames.numpy()]
    expected = cv2.optflow.DualTVL1OpticalFlow_create().calc(greys[1], greys[2], None)
    flow = solve(frames, (4, 8, 30, 40), "opencv")
    np.testing.assert_array_equal(flow[1].permute(1, 2, 0), expected[4:34, 8:48])


@pytest.mark.parametrize("backend", ["numba", "opencv", "opencv-cuda"])
def test_a_small_picture_does_not_change_the_next(backend, cuda_build):
    solver, frames = make_solver(backend, FlowSettings(), CPU), pan(48, 64, [(2.0, -1.0)])
    region = (8, 8, 32, 40)
    before = solver(frames, region)
    assert distance(before, torch.tensor([2.0, -1.0]).view(1, 2, 1, 1)) < 0.05
    solver(frames[:, :18, :18], (0, 0, 18, 18))
    assert solver(frames, region).equal(before)


def test_the_cuda_class_gets_the_settings_and_the_device(cuda_build):
    settings = FlowSettings(0.2, 0.1, 0.4, 3, 0.7, 2, 40, 0.02)
    make_solver("opencv-cuda", settings, GPU)(passer_by(32, 32), (0, 0, 32, 32))
    assert cuda_build.created == [(0.2, 0.1, 0.4, 3, 2, 0.02, 40, 0.7)]
    assert cuda_build.current_device == 1
