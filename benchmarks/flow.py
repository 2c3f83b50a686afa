"""TV-L1 on one core beside OpenCV's CPU class, and both against Middlebury's true flow.

python -m benchmarks.flow [VIDEO ...] [--middlebury DIR] [--backend triton]

DIR holds a folder for each sequence, with frame10.png, frame11.png and flow10.flo.
"""

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import cv2
import numpy as np
import torch

from extractors.flow import FlowSolver, Region, choose_backend, make_solver
from extractors.recipe import FlowSettings, Recipe

GPU_BATCH_PAIRS = 256
UNKNOWN_FLOW = 1e9


@dataclass(frozen=True)
class FlowResult:
    ours_ms: float
    """Processor time for a pair, as is `opencv_ms`."""
    opencv_ms: float
    distance_pixels: float
    """The mean length of the difference between the two flows, in the centre crop."""

    @property
    def speedup(self) -> float:
        return self.opencv_ms / self.ours_ms


def measure_flow(frames: np.ndarray, pairs: int = 16, backend: str = "numba") -> FlowResult:
    """Both solvers on the same pairs, spread evenly over RGB frames (N + 1, H, W, 3).

    OpenCV solves whole pictures, as the usual stack has it do.
    """
    ours, opencv = _solver(backend), _solver("opencv")
    region = centre_crop(frames)
    count = min(pairs, len(frames) - 1)
    starts = ((np.arange(count) + 0.5) * (len(frames) - 1) / count).astype(int)
    ours(torch.tensor(frames[:2]), region)
    results = []
    with one_thread():
        for start in starts:
            pair = torch.tensor(frames[start : start + 2])
            ours_ms, flow = _timed(ours, pair, region)
            opencv_ms, reference = _timed(opencv, pair, region)
            results.append((ours_ms, opencv_ms, (flow - reference).norm(dim=1).mean().item()))
    return FlowResult(*np.mean(results, axis=0).tolist())


def gpu_pairs_per_second(frames: np.ndarray, backend: str = "triton") -> float:
    """By the clock, on frames that are already on the device: the median of five calls."""
    solver, region = _solver(backend), centre_crop(frames)
    batch = torch.tensor(frames[: GPU_BATCH_PAIRS + 1], device="cuda")
    seconds = []
    for _ in range(6):
        start = time.perf_counter()
        solver(batch, region)
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return (len(batch) - 1) / median(seconds[1:])


def middlebury_errors(folder: Path, backend: str = "numba") -> dict[str, float]:
    """Each sequence's mean endpoint error in pixels, where the true flow is known."""
    solver, errors = _solver(backend), {}
    for path in sorted(folder.glob("*/flow10.flo")):
        truth = cv2.readOpticalFlow(str(path))
        height, width, _ = truth.shape
        names = (str(path.with_name(f"frame{number}.png")) for number in (10, 11))
        frames = torch.tensor(np.array([cv2.imread(name) for name in names])).flip(3)
        flow = solver(frames, (0, 0, height, width))[0].permute(1, 2, 0).numpy()
        known = np.abs(truth).max(axis=2) < UNKNOWN_FLOW
        errors[path.parent.name] = float(np.linalg.norm((flow - truth)[known], axis=1).mean())
    return errors


def centre_crop(frames: np.ndarray) -> Region:
    top, left = (round((side - Recipe.crop_size) / 2) for side in frames.shape[1:3])
    return top, left, Recipe.crop_size, Recipe.crop_size


def read_frames(video: Path, most: int = 1000) -> np.ndarray:
    """The first frames at the recipe's size, read by OpenCV, so that no other decoder is needed."""
    capture = cv2.VideoCapture(str(video))
    frames: list[np.ndarray] = []
    while len(frames) < most and (frame := capture.read()[1]) is not None:
        scale = Recipe.short_side / min(frame.shape[:2])
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        frame = cv2.resize(frame, None, fx=scale, fy=scale, interpolation=method)
        frames.append(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
    if len(frames) < 2:
        raise SystemExit(f"OpenCV cannot read two frames from {video}.")
    return np.stack(frames)


def _solver(backend: str) -> FlowSolver:
    device = torch.device("cpu" if backend in ("numba", "opencv") else "cuda")
    return make_solver(choose_backend(backend, device), FlowSettings(), device)


def _timed(solver: FlowSolver, frames: torch.Tensor, region: Region) -> tuple[float, torch.Tensor]:
    start = time.process_time()
    flow = solver(frames, region)
    return 1000 * (time.process_time() - start), flow


@contextmanager
def one_thread() -> Iterator[None]:
    torch_threads, opencv_threads = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        torch.set_num_threads(torch_threads)
        cv2.setNumThreads(opencv_threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="*")
    parser.add_argument("--middlebury", type=Path, metavar="DIR")
    parser.add_argument("--backend", choices=("numba", "triton", "opencv-cuda"), default="numba")
    parser.add_argument("--pairs", type=int, default=16, help="from each video; 0 skips OpenCV")
    arguments = parser.parse_args()
    for video in arguments.videos:
        frames = read_frames(video)
        if arguments.backend != "numba":
            print(f"{video.name}: {gpu_pairs_per_second(frames, arguments.backend):,.0f} pairs/s")
        if arguments.pairs:
            result = measure_flow(frames, arguments.pairs, arguments.backend)
            print(
                f"{video.name}: {result.ours_ms:.1f} ms a pair, OpenCV {result.opencv_ms:.0f} ms: "
                f"{result.speedup:.0f}×, {result.distance_pixels:.3f} px apart"
            )
    if arguments.middlebury:
        with one_thread():
            reference = middlebury_errors(arguments.middlebury, "opencv")
        for name, error in middlebury_errors(arguments.middlebury, arguments.backend).items():
            excess = error / reference[name] - 1
            print(f"{name}: error {error:.3f} px, OpenCV {reference[name]:.3f} px: {excess:+.1%}")


if __name__ == "__main__":
    main()
