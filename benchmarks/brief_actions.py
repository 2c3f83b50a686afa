"""Test scores when the action is a small part of each training video.

python -m benchmarks.brief_actions ARCHIVE... [--method M] [--seeds 5] [--set NAME=VALUE]

The training videos' true times serve only to edit those videos. The test videos stay as they are.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.localizers import Archive, assignments, scores, spread
from localizers.metrics import DEFAULT_TIOUS
from localizers.proposals import runs
from localizers.records import Segment, VideoFeatures
from localizers.settings import DEFAULT_METHOD, METHODS, resolve_settings
from localizers.training import Training
from pipeline.formats.ground_truth import read_ground_truth
from pipeline.storage import Location

KEPT_SNIPPETS = 3
Labels = dict[str, np.ndarray]
"""For each video, the class of each snippet, or "" for background."""
Edits = dict[str, list[tuple[str, np.ndarray]]]
"""For each video, its pieces: a source video and snippets of it."""


def snippet_labels(video: VideoFeatures, segments: list[Segment]) -> np.ndarray:
    middles = (np.arange(video.snippets) + 0.5) * video.snippet_seconds
    labels = np.full(video.snippets, "", object)
    for segment in segments:
        if segment.video == video.video:
            labels[(middles > segment.start) & (middles < segment.end)] = segment.label
    return labels


def shortened(labels: Labels, random: np.random.Generator) -> Edits:
    """Each video keeps its background, and a few snippets in a row of each of its classes."""
    edits = {}
    for video, classes in labels.items():
        kept = classes == ""
        for label in sorted(set(classes) - {""}):
            start, end = random.choice(runs(classes == label, [0.5]))
            start = random.integers(start, max(start, end - KEPT_SNIPPETS), endpoint=True)
            kept[start : min(end, start + KEPT_SNIPPETS)] = True
        edits[video] = [(video, np.flatnonzero(kept))]
    return edits


def padded(factor: int, labels: Labels, random: np.random.Generator) -> Edits:
    """Each video grows to `factor` times its length, by background from any of the videos."""
    background = [
        (video, np.arange(*span))
        for video, classes in labels.items()
        for span in runs(classes == "", [0.5])
    ]
    edits = {}
    for video, classes in labels.items():
        pieces = edits[video] = [(video, np.arange(len(classes)))]
        while sum(len(snippets) for _, snippets in pieces) < factor * len(classes):
            piece = background[random.integers(len(background))]
            pieces.insert(random.integers(len(pieces) + 1), piece)
    return edits


EDITORS: dict[str, Callable[[Labels, np.random.Generator], Edits]] = {
    "actions shortened": shortened,
    "padded 3×": partial(padded, 3),
    "padded 10×": partial(padded, 10),
}


def edited(archive: Archive, edits: Edits) -> list[VideoFeatures]:
    videos = []
    for name, pieces in edits.items():
        original = archive.videos[name]
        streams = {
            stream: np.concatenate([archive.videos[v].streams[stream][at] for v, at in pieces])
            for stream in original.streams
        }
        videos.append(VideoFeatures(name, streams, original.snippet_seconds))
    return videos


def report(archive: Archive, options: argparse.Namespace) -> None:
    times = read_ground_truth(Location.of(str(archive.path / "gt.json")), "train").segments
    labels = {video: snippet_labels(archive.videos[video], times) for video in archive.tags}
    for name, editor in EDITORS.items():
        figures = []
        for seed in range(options.seeds):
            edits = editor(labels, np.random.default_rng(seed))
            overrides = assignments(f"{' '.join(options.set)} seed={seed}")
            settings = resolve_settings(options.method, None, overrides)
            training = Training(edited(archive, edits), archive.tags, settings)
            training.advance()
            tagged = [piece for video in edits if archive.tags[video] for piece in edits[video]]
            share = np.mean(np.concatenate([labels[video][at] for video, at in tagged]) != "")
            figures.append(scores(training.model(), archive, DEFAULT_TIOUS) | {"action": share})
        cells = [f"{k} {spread([run[k] for run in figures])}" for k in ("action", "average", "F1")]
        print(f"{archive.path.name}, {name}: {', '.join(cells)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archives", type=Path, nargs="+")
    parser.add_argument("--method", choices=METHODS, default=DEFAULT_METHOD)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    options = parser.parse_args()
    for path in options.archives:
        report(Archive.read(path, None), options)


if __name__ == "__main__":
    main()
