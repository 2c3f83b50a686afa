"""A small archive of moving shapes, with tags for training and true times for testing."""

import csv
import math
from collections.abc import Iterator
from dataclasses import dataclass

import av
import cv2
import numpy as np

from pipeline.storage import Location

ACTIONS = ("bounce", "spin")
_FPS, _SECONDS, _WIDTH, _HEIGHT = 25, 9, 340, 256
_TRAINING_VIDEOS, _TEST_VIDEOS = 10, 5
_COLOURS = ((239, 111, 81), (244, 186, 76), (98, 205, 170), (110, 170, 250), (205, 140, 240))
# OpenCV takes fractions of a pixel as fixed-point numbers.
_FRACTION_BITS = 4


@dataclass(frozen=True)
class _Scene:
    name: str
    subset: str
    actions: list[tuple[str, float, float]]
    seed: int


def draw_archive(folder: Location) -> None:
    """Writes `videos/`, `labels.csv` and `ground-truth.json`, the same each time."""
    scenes = [_scene("train", number) for number in range(_TRAINING_VIDEOS)]
    scenes += [_scene("test", number) for number in range(_TEST_VIDEOS)]
    for scene in scenes:
        _encode(_frames(scene), folder / f"videos/{scene.name}.mp4")
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(("video", "label"))
        for scene in scenes[:_TRAINING_VIDEOS]:
            tags = sorted({label for label, _, _ in scene.actions}) or [""]
            table.writerows((scene.name, tag) for tag in tags)
    database = {
        scene.name: {
            "subset": scene.subset,
            "duration": _SECONDS,
            "annotations": [{"label": label, "segment": span} for label, *span in scene.actions],
        }
        for scene in scenes
    }
    (folder / "ground-truth.json").write_json({"database": database})


def _scene(subset: str, number: int) -> _Scene:
    """Of five videos, one holds no action. A test video holds two."""
    seed = number + (100 if subset == "test" else 0)
    random = np.random.default_rng(seed)
    first, second = ACTIONS[number % 2], ACTIONS[1 - number % 2]
    start, seconds = random.uniform((0.4, 2.2), (1.2, 2.8)).round(1).tolist()
    if number % 5 == 4:
        actions = []
    elif subset == "train":
        start *= 1 + number % 4
        actions = [(first, start, start + seconds)]
    else:
        actions = [(first, start, start + seconds), (second, start + 4.6, start + 7.0)]
    rounded = [(label, round(start, 1), round(end, 1)) for label, start, end in actions]
    return _Scene(f"{subset}_{number:02}", subset, rounded, seed)


def _frames(scene: _Scene) -> Iterator[np.ndarray]:
    random = np.random.default_rng([scene.seed, 1])
    patches = random.uniform(20, 70, (4, 5, 3)).astype(np.uint8)
    backdrop = cv2.resize(patches, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_CUBIC)
    colour, points = _COLOURS[random.integers(len(_COLOURS))], int(random.integers(4, 7))
    phase, angle = random.uniform(0, 2 * math.pi, 2)
    radii = np.tile([52.0, 24.0], points)
    for seconds in np.arange(_SECONDS * _FPS) / _FPS:
        x, y = _WIDTH / 2 + 35 * math.sin(phase + 0.5 * seconds), 0.62 * _HEIGHT
        for label, start, end in scene.actions:
            if start <= seconds < end and label == "bounce":
                y -= 75 * abs(math.sin(5 * math.pi * (seconds - start) / (end - start)))
            elif start <= seconds < end:
                angle += 0.2
        angles = angle + np.arange(2 * points) * math.pi / points
        star = np.stack([x + radii * np.cos(angles), y + radii * np.sin(angles)], axis=1)
        corners = (star * 2**_FRACTION_BITS).astype(np.int32)
        yield cv2.fillPoly(backdrop.copy(), [corners], colour, cv2.LINE_AA, _FRACTION_BITS)


def _encode(frames: Iterator[np.ndarray], file: Location) -> None:
    with file.open("wb") as target, av.open(target, "w", format="mp4") as container:
        stream = container.add_stream("libx264", _FPS, options={"preset": "veryfast"})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.thread_count = _WIDTH, _HEIGHT, 1
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode(None))
