"""Made-up archives whose actions are known."""

from typing import NamedTuple

import numpy as np

from localizers.records import GroundTruth, Segment, VideoFeatures
from localizers.settings import resolve_settings
from localizers.training import Training

WIDTHS = {"rgb": 24, "flow": 16}
SNIPPET_SECONDS = 0.5
SMALL = {
    "consensus": {},
    "cola": {"width": 32, "learning_rate": 3e-3, "steps": 120, "precision": "float32"},
    "subspace": {"width": 8, "learning_rate": 1e-2, "base_learning_rate": 2e-2, "steps": 160},
}


class Archive(NamedTuple):
    videos: list[VideoFeatures]
    tags: dict[str, list[str]]
    truth: GroundTruth


def make_archive(seed=0, count=16, classes="ab", empty_every=4, widths=WIDTHS, length=(24, 40)):
    """Each action adds its class's pattern to noise. Every third video has a second action."""
    random, width = np.random.default_rng(seed), sum(widths.values())
    patterns = {label: np.random.default_rng(ord(label)).random(width) < 0.3 for label in classes}
    videos, tags, segments = [], {}, []
    for number in range(count):
        name, snippets = f"{seed}-{number:02}", int(random.integers(*length))
        rows = random.random((snippets, width), np.float32)
        actions = 0 if empty_every and number % empty_every == 0 else 1 + (number % 3 == 0)
        for half in range(actions):
            label = classes[len(segments) % len(classes)]
            start = half * (snippets // 2) + int(random.integers(1, 3))
            end = start + snippets // 4
            rows[start:end] += patterns[label]
            segments.append(Segment(name, label, start * SNIPPET_SECONDS, end * SNIPPET_SECONDS))
        parts = np.split(rows, np.cumsum(list(widths.values()))[:-1], axis=1)
        videos.append(VideoFeatures(name, dict(zip(widths, parts, strict=True)), SNIPPET_SECONDS))
        tags[name] = sorted({segment.label for segment in segments if segment.video == name})
    durations = {video.video: video.snippets * SNIPPET_SECONDS for video in videos}
    return Archive(videos, tags, GroundTruth(durations, segments, []))


def start_training(archive, method="consensus", *, device="cpu", checkpoint=None, **overrides):
    settings = resolve_settings(method, None, SMALL[method] | overrides)
    return Training(archive.videos, archive.tags, settings, device=device, checkpoint=checkpoint)


def train(archive, method="consensus", **options):
    training = start_training(archive, method, **options)
    training.advance()
    return training.model()


def detections(model, videos):
    return [segment for video in videos for segment in model.localize(video).detections]


def answer(model, videos):
    found = (segment for video in videos for segment in model.localize(video).candidates)
    return [segment for segment in found if segment.score >= 0.5]
