"""Extraction's speed and memory on your footage, each figure beside its baseline.

python -m benchmarks.speed VIDEO --weights DIR [--only ROW ...]

All rows take about a quarter of an hour on two cores. Run it on an otherwise idle machine.
"""

import argparse
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import torch

from benchmarks import footage
from benchmarks.flow import measure_flow, read_frames
from benchmarks.i3d import checkpoints, eager_network, measure_i3d, network_inputs
from benchmarks.processes import script, seconds_of, watch
from extractors.extractor import Extractor
from extractors.weights import make_recipe, resolve_weights

CORES = len(os.sched_getaffinity(0))
Row = tuple[str, str, str, str]


@dataclass
class Bench:
    video: Path
    weights: str
    scratch: Path

    @cached_property
    def short(self) -> Path:
        return footage.looped(self.video, self.scratch / "90s.mp4", 90)

    def extract(self, videos: Path, cache: Path | None = None) -> list[str]:
        fresh = Path(mkdtemp(dir=self.scratch))
        folders = ["--out", fresh / "out", "--cache", cache or fresh / "cache"]
        return script("extract", videos, "--weights", self.weights, "--device", "cpu", *folders)

    def flow(self) -> Iterator[Row]:
        result = measure_flow(read_frames(self.short), pairs=32)
        yield (
            "TV-L1, one core",
            f"{result.ours_ms:.1f} ms a pair, {result.distance_pixels:.3f} px from OpenCV's",
            f"OpenCV's CPU class: {result.opencv_ms:.0f} ms",
            f"{result.speedup:.0f}×",
        )

    def i3d(self) -> Iterator[Row]:
        result = measure_i3d(read_frames(self.short, 16 * 8 + 1), self.weights)
        yield (
            "I3D, one core",
            f"{result.ours_ms:.0f} ms a snippet, cosine {result.cosine:.5f}",
            f"eager float32: {result.eager_ms:.0f} ms",
            f"{result.speedup:.1f}×",
        )

    def job(self) -> Iterator[Row]:
        seconds_of(self.extract(footage.looped(self.video, self.scratch / "warm.mp4", 1)))
        seconds = median(seconds_of(self.extract(self.short)) for _ in range(3))
        ours, snippets = f"{seconds:.1f} s, {90 / seconds:.1f}× real time", 90 * 25 // 16
        flow, whole = np.mean(_on_every_core(partial(_usual_stack, self.short, self.weights)), 0)
        for name, per_snippet in (("OpenCV's flow alone", flow), ("the usual stack", whole)):
            baseline = per_snippet * snippets / CORES
            ratio = f"{baseline / seconds:.0f}×"
            yield "`extract` on 90 s", ours, f"{name}: {baseline:.0f} s", ratio

    def long_job(self) -> Iterator[Row]:
        video = footage.looped(self.video, self.scratch / "10min.mp4", 600)
        seconds = seconds_of(self.extract(video))
        bare = np.mean(_on_every_core(partial(_bare_kernels, video, self.weights)))
        bare *= 600 * 25 // 16 / CORES
        ours = f"{seconds:.0f} s, {600 / seconds:.1f}× real time"
        yield (
            "`extract` on ten minutes",
            ours,
            f"its kernels alone: {bare:.0f} s",
            f"{bare / seconds:.0%}",
        )

    def cached(self) -> Iterator[Row]:
        from benchmarks.planning import cached_archive

        videos, cache = cached_archive(self.scratch / "cached", 1000, self.weights, snippets=50)
        seconds = median(seconds_of(self.extract(videos, cache)) for _ in range(3))
        yield "`extract` on 1,000 cached videos", f"{seconds:.2f} s", "", ""

    def help(self) -> Iterator[Row]:
        for name, argument, status in (("`--help`", "--help", 0), ("An argument error", "--x", 2)):
            seconds = median(
                seconds_of(script("full_pipeline", argument), status) for _ in range(5)
            )
            yield name, f"{seconds:.2f} s", "", ""

    def memory(self) -> Iterator[Row]:
        """Memory settles within seconds, so each job is interrupted after 40."""
        for name, seconds, height in (
            ("1 minute of 240p", 60, 240),
            ("1 hour of 240p", 3600, 240),
            ("1 minute of 4K", 60, 2160),
        ):
            video = footage.looped(self.video, self.scratch / f"{name}.mp4", seconds, height)
            peak = max(sample.worker_mb for sample in watch(self.extract(video), limit_seconds=40))
            yield f"Largest worker, {name}", f"{peak:,.0f} MB", "", ""


def _on_every_core(work: Callable[[int], object]) -> list:
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(work, range(CORES)))


def _usual_stack(video: Path, weights: str, core: int) -> tuple[float, float]:
    """Seconds a snippet: OpenCV's flow, and that with decord and two eager float32 networks.

    The whole video would take a quarter of an hour, so pairs are sampled evenly over it.
    """
    import cv2
    import decord

    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    height, width = read_frames(video, 2).shape[1:3]
    reader = decord.VideoReader(str(video), width=width, height=height, num_threads=1)
    start = time.perf_counter()
    frames = reader.get_batch(range(65)).asnumpy()
    other = (time.perf_counter() - start) / 4
    firsts = np.linspace(0, len(reader) - 2, 32 * CORES).astype(int)[core::CORES]
    pairs = [reader.get_batch([first, first + 1]).asnumpy() for first in firsts]
    solver = cv2.optflow.DualTVL1OpticalFlow_create()
    start = time.perf_counter()
    for pair in pairs:
        solver.calc(*(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in pair), None)
    flow = (time.perf_counter() - start) / len(pairs) * 16
    with checkpoints(weights, ["rgb", "flow"]) as files:
        for stream in ("rgb", "flow"):
            network = eager_network(files, stream, "cpu")
            clips = network_inputs(torch.tensor(frames), stream)
            network(clips[:1])
            start = time.perf_counter()
            for clip in clips.split(1):
                network(clip)
            other += (time.perf_counter() - start) / len(clips)
    return flow, flow + other


def _bare_kernels(video: Path, weights: str, core: int) -> float:
    """Seconds a snippet over the minute that the video repeats, on frames already in memory."""
    from extractors.decode.chunks import Chunk, read_chunks
    from extractors.decode.probe import probe

    torch.set_num_threads(1)
    files = resolve_weights("i3d", ["rgb", "flow"], weights)
    recipe = make_recipe("i3d", files)
    options = {"decoder": "pyav", "chunk_snippets": 4, "stop_snippet": 92}
    items = read_chunks(str(video), probe(str(video)), recipe, **options)
    chunks = [item for item in items if isinstance(item, Chunk)]
    extractor = Extractor(recipe, files, "cpu")
    extractor.extract(chunks[0].frames, recipe.streams)
    start = time.perf_counter()
    for chunk in chunks:
        extractor.extract(chunk.frames, recipe.streams)
    return (time.perf_counter() - start) / 92


def main() -> None:
    rows = ["flow", "i3d", "job", "long_job", "cached", "help", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--weights", default="random", help="a folder of I3D weights")
    parser.add_argument("--only", nargs="+", choices=rows, default=rows, metavar="ROW")
    arguments = parser.parse_args()
    print(f"| On {CORES} cores | actionreel | Baseline | Ratio |\n| --- | --- | --- | --- |")
    with TemporaryDirectory() as scratch:
        bench = Bench(arguments.video, arguments.weights, Path(scratch))
        for name in arguments.only:
            for row in getattr(bench, name)():
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
