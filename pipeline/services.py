"""What actors host. Each builds on torch, which is imported only once it is inside one."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np

from extractors.heads import kinetics_probabilities
from extractors.recipe import Recipe
from extractors.text_search import phrase_probabilities
from extractors.weights import Weights
from localizers.records import GroundTruth, Localization, Segment, VideoFeatures
from localizers.settings import Settings
from localizers.zero_shot import localize_probabilities

Diagnostics = Mapping[str, Mapping[str, float]]
Found = tuple[Localization, Diagnostics]


@dataclass(frozen=True, eq=False)
class Service:
    """An object to build inside actors, as `build(device, weights)`."""

    build: Callable[[str, Any], object]
    weights: Weights | None = None
    threads: int = 1


class ChunkExtractor:
    def __init__(
        self, recipe: Recipe, flow_backend: str | None, device: str, weights: Weights
    ) -> None:
        from extractors.extractor import Extractor

        self._extractor = Extractor(recipe, weights, device, flow_backend)

    def extract(
        self, frames: np.ndarray, streams: Sequence[str]
    ) -> tuple[dict[str, np.ndarray], dict[str, dict[str, str]]]:
        """For each stream, its features and how they were made."""
        features, details = self._extractor.extract(frames, streams), self._extractor.details
        without_flow = {name: way for name, way in details.items() if name != "flow"}
        return features, {name: details if name == "flow" else without_flow for name in streams}


class Trainer:
    """Maps its features from a scratch file, so that they need not fit in memory."""

    def __init__(self, device: str, weights: None) -> None:
        self._device = device
        self._scratch: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        self._spooled: list[tuple[VideoFeatures, dict[str, tuple[int, tuple[int, ...]]]]] = []

    def add(self, videos: Sequence[VideoFeatures]) -> None:
        for video in videos:
            places = {}
            for name, rows in video.streams.items():
                places[name] = self._scratch.tell(), rows.shape
                self._scratch.write(np.ascontiguousarray(rows, np.float32).data)
            self._spooled.append((replace(video, streams={}), places))

    def start(
        self,
        tags: Mapping[str, Sequence[str]],
        settings: Settings,
        recipe: dict[str, Any] | None,
        checkpoint: bytes | None,
    ) -> tuple[int, int]:
        """The step that training starts from, and the number of steps."""
        from localizers.training import Training

        self._scratch.flush()
        mapped = np.memmap(self._scratch, mode="c")
        videos = [
            replace(
                video,
                streams={
                    name: np.ndarray(shape, np.float32, mapped, offset)
                    for name, (offset, shape) in places.items()
                },
            )
            for video, places in self._spooled
        ]
        self._training = Training(
            videos, tags, settings, recipe=recipe, device=self._device, checkpoint=checkpoint
        )
        return self._training.step, self._training.total_steps

    def advance(self, seconds: float) -> tuple[int, float]:
        """The step reached, and the latest loss."""
        self._training.advance(seconds)
        return self._training.step, self._training.log[-1]["loss"]

    def checkpoint(self) -> bytes:
        return self._training.checkpoint()

    def finish(self) -> tuple[dict[str, bytes], list[dict[str, float]]]:
        return self._training.model().to_files(), self._training.log


class ModelLocalizer:
    def __init__(
        self, files: Mapping[str, bytes], truth: Sequence[Segment], device: str, weights: None
    ) -> None:
        from localizers.model import Model

        self._model = Model.from_files(files, device)
        self._truth: dict[str, list[Segment]] = {}
        for segment in truth:
            self._truth.setdefault(segment.video, []).append(segment)

    def localize(self, videos: Sequence[VideoFeatures]) -> list[Found]:
        return [(self._model.localize(video), self._diagnose(video)) for video in videos]

    def _diagnose(self, video: VideoFeatures) -> Diagnostics:
        segments = self._truth.get(video.video)
        truth = GroundTruth({video.video: video.duration_seconds}, segments or [], [])
        return self._model.diagnostics([video], truth) if segments else {}


class ZeroShotLocalizer:
    def __init__(self, classes: Sequence[str], score: Callable[[np.ndarray], np.ndarray]) -> None:
        self._classes, self._score = classes, score

    @classmethod
    def for_kinetics(cls, recipe: Recipe, device: str, weights: Weights) -> "ZeroShotLocalizer":
        return cls(*kinetics_probabilities(recipe, weights))

    @classmethod
    def for_phrases(
        cls, phrases: Sequence[str], device: str, weights: Weights
    ) -> "ZeroShotLocalizer":
        return cls(phrases, phrase_probabilities(weights, phrases))

    def localize(self, videos: Sequence[VideoFeatures]) -> list[Found]:
        return [
            (localize_probabilities(video, self._score(video.streams["rgb"]), self._classes), {})
            for video in videos
        ]
