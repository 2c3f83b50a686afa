"""Localizer speed on random features of THUMOS14's lengths, and on ten hours of video.

python -m benchmarks.localizers_speed THUMOS14 [--threads N]

THUMOS14 is a folder with `durations.csv` (video,seconds) and `gt.json`.
"""

import argparse
import csv
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from localizers.metrics import evaluate
from localizers.model import Model
from localizers.records import GroundTruth, VideoFeatures
from localizers.settings import METHODS, resolve_settings
from localizers.training import Training
from localizers.zero_shot import localize_probabilities
from pipeline.formats.ground_truth import read_ground_truth
from pipeline.formats.labels import read_tags
from pipeline.storage import Location

SNIPPET_SECONDS = 0.64
TEN_HOURS = 56_250


def seconds(work: Callable[[], object]) -> float:
    """CPU time on one thread, which other processes disturb less. Otherwise wall time."""
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    started = clock()
    work()
    return clock() - started


def compare_step(training: Training) -> None:
    """A whole CoLA step beside its first convolution alone, taking turns."""
    convolution = torch.nn.Conv1d(2048, 2048, 3, padding=1)
    inputs, gradient = torch.rand(2, 16, 2048, 750)
    plain, ours = [], []
    for _ in range(3):
        plain.append(seconds(lambda: convolution(inputs).backward(gradient)))
        ours += [seconds(lambda: training.advance(0)) for _ in range(8)]
    baseline, step = min(plain), statistics.mean(ours)
    print(f"cola step {step:.3f} s, plain convolution {baseline:.2f} s: {baseline / step:.1f}×")


def localize_and_evaluate(model: Model, videos: list[VideoFeatures], truth: GroundTruth) -> None:
    evaluate([segment for video in videos for segment in model.localize(video).detections], truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("thumos14", type=Path)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    random = np.random.default_rng(0)
    rgb, flow = random.random((2, TEN_HOURS, 1024), np.float32)
    long_video = VideoFeatures("ten hours", {"rgb": rgb, "flow": flow}, SNIPPET_SECONDS)

    videos = []
    for row in csv.DictReader((options.thumos14 / "durations.csv").read_text().splitlines()):
        length = int(float(row["seconds"]) / SNIPPET_SECONDS)
        first = random.integers(TEN_HOURS - length)
        streams = {name: rows[first : first + length] for name, rows in long_video.streams.items()}
        videos.append(VideoFeatures(row["video"], streams, SNIPPET_SECONDS))
    annotations = Location.of(str(options.thumos14 / "gt.json"))
    tags = read_tags(annotations, {video.video: f"{video.video}.npy" for video in videos})
    truth = read_ground_truth(annotations, "test")
    test = [video for video in videos if video.video in truth.videos]

    for method in METHODS:
        training = Training(videos, tags, resolve_settings(method, "thumos14", {}))
        for _ in range(2 if method == "cola" else 25):
            training.advance(0)
        if method == "cola":
            compare_step(training)
        model = training.model()
        spent = seconds(partial(localize_and_evaluate, model, test, truth))
        print(f"{method}: {len(test)} videos localized and evaluated in {spent:.1f} s")
        print(f"{method}: ten hours in {seconds(partial(model.localize, long_video)):.1f} s")

    logits = torch.from_numpy(3 * random.standard_normal((TEN_HOURS, 400), np.float32))
    probabilities, classes = logits.softmax(dim=1).numpy(), list(map(str, range(400)))
    spent = seconds(lambda: localize_probabilities(long_video, probabilities, classes))
    print(f"zero-shot: ten hours of 400 classes in {spent:.1f} s")


if __name__ == "__main__":
    main()
