"""A model's folder."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

from extractors.backbones import BACKBONES
from extractors.recipe import Recipe
from localizers.errors import LocalizerError
from localizers.manifest import MANIFEST_FILE, MODEL_FILES, Manifest, read_manifest
from localizers.records import GroundTruth
from pipeline.errors import ActionreelError
from pipeline.recipes import recipe_from_json
from pipeline.services import ModelLocalizer, Service
from pipeline.storage import Location

MODEL_FOLDER = "model"
CHECKPOINT_FILE = "checkpoint.safetensors"
_LOSSES_FILE = "losses.csv"


@dataclass(frozen=True)
class SavedModel:
    files: Mapping[str, bytes]
    losses: list[dict[str, float]] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Location) -> "SavedModel":
        """`folder` is a model's, or that of the run that trained it."""
        if (folder / MODEL_FOLDER / MANIFEST_FILE).exists() and not (
            folder / MANIFEST_FILE
        ).exists():
            folder = folder / MODEL_FOLDER
        if absent := [name for name in MODEL_FILES if not (folder / name).exists()]:
            raise ActionreelError(f"{folder} has no {absent[0]}. Name a folder that holds a model.")
        files = {name: (folder / name).read_bytes() for name in MODEL_FILES}
        try:
            read_manifest(files)
        except LocalizerError as error:
            raise ActionreelError(f"{folder}: {error}") from None
        return cls(files)

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.files)

    @property
    def recipe(self) -> Recipe | None:
        stored = self.manifest.recipe
        return None if stored is None else recipe_from_json(stored, MANIFEST_FILE)

    def check_fits(self, recipe: Recipe) -> None:
        widths = dict.fromkeys(recipe.streams, BACKBONES[recipe.backbone].width)
        if not self.manifest.streams.items() <= widths.items():
            raise ActionreelError(
                f"The model takes streams of the widths {self.manifest.streams}, but "
                f"{recipe.backbone} gives {widths}. Name the backbone that it was trained on."
            )

    def localizer(self, truth: GroundTruth | None) -> Service:
        return Service(partial(ModelLocalizer, self.files, truth.segments if truth else ()))

    def write(self, folder: Location) -> None:
        for name, content in self.files.items():
            (folder / name).write_bytes(content)
        with (folder / _LOSSES_FILE).open("w", encoding="utf-8", newline="") as file:
            table = csv.DictWriter(file, dict.fromkeys(name for row in self.losses for name in row))
            table.writeheader()
            table.writerows(self.losses)
