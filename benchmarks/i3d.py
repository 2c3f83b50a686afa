"""I3D on one core, beside eager float32.

python -m benchmarks.i3d VIDEO [--weights DIR]
"""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor

from benchmarks.flow import one_thread, read_frames
from benchmarks.i3d_reference import reference_features, write_random_checkpoints
from extractors.backbones import BACKBONES, i3d
from extractors.flow import choose_backend, make_solver
from extractors.recipe import SNIPPET_FRAMES, FlowSettings
from extractors.weights import Weights, resolve_weights

CROP = BACKBONES["i3d"].crop_size


@dataclass(frozen=True)
class I3DResult:
    ours_ms: float
    """Processor time for a snippet: the median, as is `eager_ms`."""
    eager_ms: float
    cosine: float
    """Between the two features, for the worst snippet."""
    precision: str

    @property
    def speedup(self) -> float:
        return self.eager_ms / self.ours_ms


def measure_i3d(frames: np.ndarray, weights: str | None, stream: str = "rgb") -> I3DResult:
    """On the snippets of frames (16n + 1, H, W, 3), with a folder of weights, or else untrained."""
    clips, dtype = network_inputs(torch.tensor(frames), stream), i3d.cpu_dtype()
    with one_thread(), checkpoints(weights, [stream]) as files:
        network = i3d.load_network(files, stream, torch.device("cpu"), dtype)
        ours_ms, ours = _timed(network, clips)
        eager_ms, eager = _timed(eager_network(files, stream, "cpu"), clips)
    cosine = torch.cosine_similarity(ours, eager).min().item()
    return I3DResult(ours_ms, eager_ms, cosine, str(dtype).removeprefix("torch."))


@contextmanager
def checkpoints(folder: str | None, streams: list[str]) -> Iterator[Weights]:
    """Weights in files, which the baseline needs even when they are random."""
    with TemporaryDirectory() as temporary:
        if folder in (None, "random"):
            write_random_checkpoints(Path(temporary))
            folder = temporary
        yield resolve_weights("i3d", streams, folder)


def eager_network(weights: Weights, stream: str, device: str) -> Callable[[Tensor], Tensor]:
    path = weights.files[f"{stream}_imagenet.pt"]
    return partial(reference_features, torch.load(path, device, weights_only=True))


def network_inputs(frames: Tensor, stream: str) -> Tensor:
    """The centre of frames (16n + 1, H, W, 3), or of their flow, as clips."""
    top, left = (round((side - CROP) / 2) for side in frames.shape[1:3])
    if stream == "rgb":
        pictures = frames[:-1, top : top + CROP, left : left + CROP]
    else:
        settings = FlowSettings()
        solver = make_solver(choose_backend(None, frames.device), settings, frames.device)
        flow = solver(frames, (top, left, CROP, CROP)) / settings.bound_pixels
        pictures = flow.clamp(-1, 1).permute(0, 2, 3, 1)
    return pictures.unflatten(0, (-1, SNIPPET_FRAMES))


def _timed(network: Callable[[Tensor], Tensor], clips: Tensor) -> tuple[float, Tensor]:
    network(clips[:1])
    seconds, rows = [], []
    for clip in clips.split(1):
        start = time.process_time()
        rows.append(network(clip))
        seconds.append(time.process_time() - start)
    return 1000 * median(seconds), torch.cat(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--weights", help="a folder of I3D weights; untrained ones without it")
    parser.add_argument("--snippets", type=int, default=5)
    arguments = parser.parse_args()
    frames = read_frames(arguments.video, arguments.snippets * SNIPPET_FRAMES + 1)
    frames = frames[: (len(frames) - 1) // SNIPPET_FRAMES * SNIPPET_FRAMES + 1]
    for stream in ("rgb", "flow"):
        result = measure_i3d(frames, arguments.weights, stream)
        print(
            f"{stream:4}  {result.ours_ms:.0f} ms a snippet in {result.precision}, "
            f"eager float32 {result.eager_ms:.0f} ms: {result.speedup:.1f}×, "
            f"lowest cosine {result.cosine:.5f}"
        )


if __name__ == "__main__":
    main()
