"""Features to train on or localize: from the cache, or from a folder of .npy files."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from io import BytesIO
from typing import Protocol

import numpy as np

from extractors.recipe import SNIPPET_FRAMES, Recipe
from localizers.checks import check_features
from localizers.errors import LocalizerError
from localizers.records import VideoFeatures
from pipeline.archive import Video
from pipeline.cache.block import Block
from pipeline.errors import ActionreelError
from pipeline.extraction_setup import ExtractionSetup
from pipeline.recipes import RECIPE_FILE, recipe_from_json
from pipeline.records import VideoOutcome
from pipeline.run_file import read_outcomes
from pipeline.storage import Location

STREAMS = ("rgb", "flow")
PUBLISHED_FPS = 25.0


@dataclass(frozen=True)
class Footage:
    features: VideoFeatures
    source: Location | None = None
    thumbnails: Sequence[tuple[float, bytes]] = ()


class FeatureSet(Protocol):
    @property
    def recipe(self) -> Recipe | None: ...

    @property
    def videos(self) -> list[str]: ...

    def load(self, video: str) -> Footage: ...


@dataclass(frozen=True)
class CachedFeatures:
    setup: ExtractionSetup
    found: Mapping[str, tuple[Video, str]]
    """Each video and the hash of its content, by ID."""

    @property
    def recipe(self) -> Recipe:
        return self.setup.recipe

    @property
    def videos(self) -> list[str]:
        return list(self.found)

    def blocks(self, video: str) -> dict[str, Block]:
        blocks = self.setup.cached_blocks(self.found[video][1])
        if len(blocks) < len(self.recipe.streams):
            raise ActionreelError(f"{video} left {self.setup.cache.root} meanwhile. Run again.")
        return blocks

    def load(self, video: str) -> Footage:
        blocks, seconds = self.blocks(video), self.recipe.snippet_seconds
        first = next(iter(blocks.values()))
        streams = {name: _one_crop(block.features) for name, block in blocks.items()}
        features = VideoFeatures(video, streams, seconds, first.duration_seconds)
        thumbnails = [((index + 0.5) * seconds, jpeg) for index, jpeg in first.thumbnails.items()]
        return Footage(features, self.found[video][0].file, thumbnails)


@dataclass(frozen=True)
class FeatureFolder:
    """As `extract` writes it, or as the papers' authors publish it, with a folder per split."""

    root: Location
    recipe: Recipe | None
    snippet_seconds: float
    streams: tuple[str, ...]
    places: Mapping[str, tuple[str, str]]
    """Each video's split, "" if there are none, and its file name within a stream's folder."""
    outcomes: Mapping[str, VideoOutcome] = field(default_factory=dict)

    @classmethod
    def open(
        cls, folder: Location, fps: float | None = None, streams: Sequence[str] | None = None
    ) -> "FeatureFolder":
        if not folder.is_dir():
            raise ActionreelError(f"{folder} is not a folder. Name one that `extract` wrote.")
        root = folder / "features" if (folder / "features").is_dir() else folder
        files = _feature_files(root)
        present = [name for name in STREAMS if any(name in found for found in files.values())]
        if not present:
            raise ActionreelError(f"{root} holds no rgb/ID.npy or flow/ID.npy, in any split.")
        recipe = None
        if (file := root / RECIPE_FILE).exists():
            recipe = recipe_from_json(file.read_json(), file)
            present = [name for name in present if name in recipe.streams]
        if absent := set(streams or ()) - set(present):
            raise ActionreelError(f"{root} has no {min(absent)} features. Extract that stream.")
        used = tuple(name for name in present if name in (streams or present))
        if recipe:
            recipe = replace(recipe, weights={name: recipe.weights[name] for name in used})
        if fps is not None and (not 0 < fps < math.inf or (recipe and fps != recipe.fps)):
            raise ActionreelError(f"--fps cannot be {fps:g} for {root}. Leave it out.")
        seconds = SNIPPET_FRAMES / (fps or (recipe.fps if recipe else PUBLISHED_FPS))
        return cls(root, recipe, seconds, used, _places(files), read_outcomes(root))

    @property
    def videos(self) -> list[str]:
        return list(self.places)

    @property
    def splits(self) -> list[str]:
        return sorted({split for split, _ in self.places.values()} - {""})

    def load(self, video: str) -> Footage:
        split, name = self.places[video]
        files = {stream: self.root / split / stream / name for stream in self.streams}
        outcome = self.outcomes.get(video, VideoOutcome("cached"))
        streams = {stream: _one_crop(_read_array(file)) for stream, file in files.items()}
        try:
            features = VideoFeatures(video, streams, self.snippet_seconds, outcome.duration_seconds)
            features = check_features(features)
        except LocalizerError as error:
            raise ActionreelError(f"{' and '.join(map(str, files.values()))}: {error}") from None
        source = None
        with suppress(ActionreelError):  # Only the report's player needs it.
            source = Location.of(outcome.source) if outcome.source else None
        return Footage(features, source)


def _feature_files(root: Location) -> dict[tuple[str, str], set[str]]:
    """The streams that each (split, file name) has."""
    flat = any((root / stream).is_dir() for stream in STREAMS)
    splits = [""] if flat else [child.name for child in root.children() if child.is_dir()]
    files: dict[tuple[str, str], set[str]] = {}
    for split in splits:
        for stream in STREAMS:
            for name in (root / split / stream).files():
                if name.endswith(".npy") and "/." not in f"/{split}/{name}":
                    files.setdefault((split, name), set()).add(stream)
    return files


def _places(files: Mapping[tuple[str, str], object]) -> dict[str, tuple[str, str]]:
    """A name that two splits share is known by its split too."""
    splits: dict[str, list[str]] = {}
    for split, name in sorted(files):
        splits.setdefault(name, []).append(split)
    return {
        (name if len(found) == 1 else f"{split}/{name}").removesuffix(".npy"): (split, name)
        for name, found in splits.items()
        for split in found
    }


def _read_array(file: Location) -> np.ndarray:
    try:
        return np.lib.format.read_array(BytesIO(file.read_bytes()), allow_pickle=False)
    except FileNotFoundError:
        raise ActionreelError(f"{file} is missing, but the other stream has this video.") from None
    except (ValueError, EOFError, MemoryError) as error:
        raise ActionreelError(f"{file} is not a whole array of numbers: {error}") from None


def _one_crop(rows: np.ndarray) -> np.ndarray:
    return rows.mean(axis=1) if rows.ndim == 3 and rows.shape[1] == 10 else rows
