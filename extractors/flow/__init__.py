"""TV-L1 optical flow: the back ends, and the choice between them."""

from __future__ import annotations

import os
import shutil
import warnings
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Protocol

from extractors.errors import ExtractorError
from extractors.recipe import FlowSettings

if TYPE_CHECKING:
    import torch

Region = tuple[int, int, int, int]
"""Top, left, height and width, in pixels."""

_SOLVERS = {
    "numba": ("numba_solver", "NumbaSolver"),
    "triton": ("triton_solver", "TritonSolver"),
    "opencv": ("opencv", "OpenCvSolver"),
    "opencv-cuda": ("opencv", "OpenCvCudaSolver"),
}
FLOW_BACKENDS = tuple(_SOLVERS)


class FlowSolver(Protocol):
    def __call__(self, frames: torch.Tensor, region: Region) -> torch.Tensor:
        """Unclipped (dx, dy) in pixels from each frame to the next, inside the region.

        Frames are uint8 RGB (N + 1, H, W, 3). The result is float32 (N, 2, height, width), on the
        frames' device. A pair's flow does not depend on the other pairs in the call.
        """


def choose_backend(requested: str | None, device: torch.device) -> str:
    """The requested back end if it can run here, or else the default for the device."""
    if requested is None:
        return _gpu_default(device) if device.type == "cuda" else "numba"
    if obstacle := _obstacle(requested, device):
        raise ExtractorError(f"Cannot use --flow {requested}: {obstacle}.")
    return requested


def make_solver(backend: str, settings: FlowSettings, device: torch.device) -> FlowSolver:
    module, name = _SOLVERS[backend]
    solver: FlowSolver = getattr(import_module(f"{__name__}.{module}"), name)(settings, device)
    return solver


def _gpu_default(device: torch.device) -> str:
    if not _obstacle("opencv-cuda", device):
        return "opencv-cuda"
    if obstacle := _obstacle("triton", device):
        warnings.warn(f"Flow runs on the CPU, far more slowly: {obstacle}.", stacklevel=3)
        return "numba"
    return "triton"


def _obstacle(backend: str, device: torch.device) -> str | None:
    """What keeps a back end from running, and the remedy."""
    if backend not in FLOW_BACKENDS:
        return f"there is no such back end. Choose one of {', '.join(FLOW_BACKENDS)}"
    if backend in ("triton", "opencv-cuda") and device.type != "cuda":
        return f"it needs a CUDA GPU, and the device is {device}. Use --flow numba"
    if backend == "triton" and not find_spec("triton"):
        return "Triton is not installed. Install triton, or use --flow numba"
    if backend == "triton" and not (os.getenv("CC") or any(map(shutil.which, ("gcc", "clang")))):
        return "Triton needs a C compiler. Install gcc, or use --flow numba"
    if backend.startswith("opencv"):
        from extractors.flow import opencv

        return opencv.cuda_obstacle() if backend == "opencv-cuda" else opencv.cpu_obstacle()
    return None
