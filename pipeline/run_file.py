"""run.json: what a job was asked, with what it ran, and what became of each video."""

import platform
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from extractors.recipe import Recipe
from pipeline.errors import ActionreelError
from pipeline.progress import Progress
from pipeline.recipes import recipe_to_json
from pipeline.records import VideoOutcome
from pipeline.storage import Location

RUN_FILE = "run.json"
FORMAT_VERSION = 1
_PACKAGES = ("actionreel", "av", "numba", "numpy", "ray", "torch")


def write_run_file(
    folder: Location,
    recipe: Recipe | None,
    settings: Mapping[str, Any],
    progress: Progress,
    videos: Mapping[str, VideoOutcome],
    evaluation: Mapping[str, Any] | None = None,
) -> None:
    versions = {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
    document = {
        "format_version": FORMAT_VERSION,
        "recipe": recipe and recipe_to_json(recipe),
        "settings": settings,
        "versions": versions,
        "seconds": progress.seconds_by_stage,
        "evaluation": evaluation,
        "videos": {video: asdict(outcome) for video, outcome in videos.items()},
    }
    (folder / RUN_FILE).write_json(document)


def read_outcomes(folder: Location) -> dict[str, VideoOutcome]:
    """Nothing, for a folder without the file."""
    file = folder / RUN_FILE
    if not file.exists():
        return {}
    try:
        return {video: VideoOutcome(**row) for video, row in file.read_json()["videos"].items()}
    except (AttributeError, KeyError, TypeError):
        raise ActionreelError(f"{file} is not as actionreel writes it. Remove it.") from None
