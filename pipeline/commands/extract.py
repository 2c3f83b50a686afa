"""`extract`: videos to a folder of features."""

from io import BytesIO
from typing import Unpack

import numpy as np

from extractors.recipe import Recipe
from pipeline.archive import Archive
from pipeline.commands import inputs
from pipeline.errors import ActionreelError
from pipeline.extraction_setup import ExtractionFlags, ExtractionSetup, resolve_extraction
from pipeline.features import STREAMS, CachedFeatures
from pipeline.job import Job, plain_errors
from pipeline.recipes import RECIPE_FILE, recipe_to_json
from pipeline.records import DryRun, Extraction
from pipeline.run_file import RUN_FILE, write_run_file
from pipeline.stages.extraction import ArchiveExtraction
from pipeline.storage import Location, PathLike, staged


@plain_errors()
def extract(
    videos: inputs.Videos,
    out: PathLike,
    *,
    device: str = "auto",
    progress: bool = False,
    **flags: Unpack[ExtractionFlags],
) -> Extraction:
    """Write `rgb/ID.npy`, `flow/ID.npy`, `recipe.json` and `run.json` to `out`."""
    job = Job(device, progress)
    archive = inputs.scan_videos(videos, job.progress)
    folder = inputs.output_folder(out, job.progress)
    setup = resolve_extraction(flags)
    inputs.announce(setup, job.progress)
    keep_earlier = _can_keep_earlier(folder, archive, setup.recipe)
    inputs.check_writable(folder)
    extraction = ArchiveExtraction(job, archive, setup)
    job.run(extraction.run)
    features, outcomes = extraction.features, extraction.outcomes
    if features.videos or not (folder / RUN_FILE).exists():
        # What is kept must be of one recipe with what is new.
        with staged(folder, replacing=() if keep_earlier else STREAMS) as staging:
            with job.progress.stage("write"):
                _write_features(features, staging)
            (staging / RECIPE_FILE).write_json(recipe_to_json(setup.recipe))
            write_run_file(staging, setup.recipe, extraction.settings, job.progress, outcomes)
    return Extraction(folder.url, outcomes)


@plain_errors()
def estimate(
    videos: inputs.Videos, *, progress: bool = False, **flags: Unpack[ExtractionFlags]
) -> DryRun:
    """What `extract` would compute, and roughly how long that would take."""
    job = Job("auto", progress)
    return dry_run_of(job, inputs.scan_videos(videos, job.progress), resolve_extraction(flags))


def dry_run_of(job: Job, archive: Archive, setup: ExtractionSetup) -> DryRun:
    from pipeline.stages.dry_run import dry_run

    inputs.announce(setup, job.progress)
    return job.run(lambda: dry_run(archive.videos, setup))


def _can_keep_earlier(folder: Location, archive: Archive, recipe: Recipe) -> bool:
    """Whether earlier features in the folder can stay. Refuses to mix recipes or delete work."""
    file = folder / RECIPE_FILE
    if file.exists() and file.read_json() == recipe_to_json(recipe):
        return True
    replaced = {f"{video.id}.npy" for video in archive.videos}
    for stream in STREAMS:
        for name in (folder / stream).files():
            if stream not in recipe.streams or name not in replaced:
                raise ActionreelError(
                    f"{folder / stream / name} was made with another recipe and would be left "
                    "among the new features. Give --out another folder."
                )
    return False


def _write_features(features: CachedFeatures, folder: Location) -> None:
    for video in features.videos:
        for stream, block in features.blocks(video).items():
            with (folder / stream / f"{video}.npy").open("wb") as file:
                array = BytesIO()
                np.save(array, block.features)
                file.write(array.getbuffer())
