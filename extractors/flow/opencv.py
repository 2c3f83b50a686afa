"""OpenCV's two TV-L1 classes: the CPU reference, and the CUDA class that custom builds have."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
import torch

from extractors.flow import Region
from extractors.recipe import FlowSettings

ITERATIONS_PER_MEDIAN = 30
"""The CPU class counts iterations in rounds, each opened by a median filter: its default."""


def _cv2() -> Any:
    import cv2

    return cv2


def cpu_obstacle() -> str | None:
    if hasattr(getattr(_cv2(), "optflow", None), "DualTVL1OpticalFlow_create"):
        return None
    return (
        "this OpenCV lacks the contrib modules. "
        "Replace it with opencv-contrib-python-headless, or leave --flow out"
    )


def cuda_obstacle() -> str | None:
    # Builds without CUDA have a cv2.cuda too.
    cuda = _cv2().cuda
    if not hasattr(cuda, "OpticalFlowDual_TVL1_create"):
        return "this OpenCV was built without CUDA optical flow. Use --flow triton"
    if cuda.getCudaEnabledDeviceCount() < 1:
        return "OpenCV finds no CUDA device that it can use. Use --flow triton"
    return None


@dataclass(frozen=True)
class OpenCvSolver:
    settings: FlowSettings
    device: torch.device

    def __call__(self, frames: torch.Tensor, region: Region) -> torch.Tensor:
        cv2 = _cv2()
        top, left, height, width = region
        # A small picture lowers an object's scale count for good, so each call has its own.
        algorithm = self._create()
        greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames.cpu().numpy())
        flows = torch.empty(len(frames) - 1, 2, height, width)
        for flow, (first, second) in zip(flows, pairwise(greys), strict=True):
            whole = torch.from_numpy(self._calculate(algorithm, first, second))
            flow.copy_(whole[top : top + height, left : left + width].permute(2, 0, 1))
        return flows.to(frames.device)

    def _parameters(self) -> dict[str, float]:
        """The parameters that the two classes name alike."""
        return {
            "tau": self.settings.tau,
            "lambda_": self.settings.lambda_,
            "theta": self.settings.theta,
            "nscales": self.settings.scales,
            "warps": self.settings.warps,
            "epsilon": self.settings.epsilon,
            "scaleStep": self.settings.scale_step,
        }

    def _create(self) -> Any:
        inner = min(self.settings.iterations, ITERATIONS_PER_MEDIAN)
        return _cv2().optflow.DualTVL1OpticalFlow_create(
            **self._parameters(),
            innnerIterations=inner,  # OpenCV's spelling
            outerIterations=ceil(self.settings.iterations / inner),
        )

    def _calculate(self, algorithm: Any, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return algorithm.calc(first, second, None)


class OpenCvCudaSolver(OpenCvSolver):
    """Pictures go through host memory, so OpenCV and torch share no stream or allocation."""

    def _create(self) -> Any:
        cuda = _cv2().cuda
        cuda.setDevice(self.device.index or 0)
        return cuda.OpticalFlowDual_TVL1_create(
            **self._parameters(), iterations=self.settings.iterations
        )

    def _calculate(self, algorithm: Any, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        # Bytes, because the class multiplies float pictures by 255.
        upload = _cv2().cuda.GpuMat
        return algorithm.calc(upload(first), upload(second), None).download()
