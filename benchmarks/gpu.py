"""Flow and both I3D streams on a GPU, from bytes on the host to features on the host.

python -m benchmarks.gpu [--frames FILE.npy] [--weights DIR]

It needs neither Ray nor a decoder. FILE.npy holds RGB bytes (frames, height, width, 3) at the
recipe's size, which are played forwards and backwards. Without it, a texture drifts and turns.
"""

import argparse
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from benchmarks.i3d import checkpoints, eager_network, network_inputs
from extractors.backbones import i3d
from extractors.extractor import Extractor
from extractors.recipe import SNIPPET_FRAMES
from extractors.weights import Weights, make_recipe

STREAMS = ["rgb", "flow"]
CHUNK_FRAMES = 16 * SNIPPET_FRAMES
REPEATS = 12


def drifting_texture(count: int, height: int = 256, width: int = 340) -> np.ndarray:
    """RGB bytes (count, height, width, 3) that move by up to 3 pixels a frame."""
    noise = torch.rand(1, 3, 48, 64, generator=torch.Generator().manual_seed(0))
    phase = torch.arange(count) / 20
    angle, shift = 0.1 * phase.sin(), 0.2 * phase.cos()
    motion = torch.stack([angle.cos(), -angle.sin(), shift, angle.sin(), angle.cos(), shift / 2], 1)
    grid = F.affine_grid(motion.view(-1, 2, 3), [count, 3, height, width], align_corners=False)
    frames = F.grid_sample(noise.expand(count, -1, -1, -1), grid, "bilinear", "reflection", False)
    return (255 * frames).byte().permute(0, 2, 3, 1).contiguous().numpy()


def seconds(work: Callable[[], object], threads: int = 1) -> float:
    """Wall time for one call, once each thread is warm."""

    def repeat(count: int) -> float:
        start = time.perf_counter()
        list(pool.map(lambda _: work(), range(count)))
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    with ThreadPoolExecutor(threads) as pool:
        repeat(2 * threads)
        return repeat(REPEATS)


def report(frames: np.ndarray, weights: Weights) -> None:
    def rate(name: str, chunk_seconds: float, note: str = "") -> None:
        print(f"{name:42}{CHUNK_FRAMES / chunk_seconds:9,.0f} frames/s  {note}")

    def first_call(name: str, new_frames: np.ndarray) -> None:
        start = time.perf_counter()
        extractor.extract(new_frames, STREAMS)
        print(f"{name:42}{time.perf_counter() - start:9.2f} s")

    extractor = Extractor(make_recipe("i3d", weights), weights, "cuda")
    print(*extractor.details.values(), f"{frames.shape[2]}×{frames.shape[1]}", sep=", ")
    first_call("first call, with loading and compiling", frames)
    first_call("first call at another length", frames[: 5 * SNIPPET_FRAMES])
    first_call("first call at another picture size", frames.swapaxes(1, 2).copy())
    work = partial(extractor.extract, frames, STREAMS)
    rate("flow and both streams, two threads", seconds(work, threads=2))
    rate("flow and both streams, one thread", seconds(work))
    print(f"{'peak memory':42}{torch.cuda.max_memory_allocated() / 1e9:9.2f} GB")

    pixels = torch.tensor(frames, device="cuda")
    for stream in STREAMS:
        clips = network_inputs(pixels, stream)
        ours = partial(i3d.load_network(weights, stream, pixels.device, torch.float16), clips)
        eager = partial(eager_network(weights, stream, "cuda"), clips)
        ours_seconds, eager_seconds = seconds(ours), seconds(eager)
        cosine = torch.cosine_similarity(ours(), eager()).min()
        note = f"{eager_seconds / ours_seconds:.1f}× eager float32, lowest cosine {cosine:.5f}"
        rate(f"I3D {stream} alone", ours_seconds, note)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=Path)
    parser.add_argument("--weights", help="a folder of I3D weights; untrained ones without it")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA device, and torch sees none.")
    count = CHUNK_FRAMES + 1
    frames = np.load(arguments.frames)[:count] if arguments.frames else drifting_texture(count)
    frames = frames[np.pad(np.arange(len(frames)), (0, count - len(frames)), "reflect")]
    with checkpoints(arguments.weights, STREAMS) as weights:
        report(frames, weights)


if __name__ == "__main__":
    main()
