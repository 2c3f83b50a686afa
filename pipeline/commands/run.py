"""`run`: the whole DAG, from videos to segments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import count
from typing import Any, Unpack

from extractors.heads import check_has_classifier, check_reads_text
from pipeline.commands import inputs
from pipeline.commands.extract import dry_run_of
from pipeline.errors import ActionreelError
from pipeline.extraction_setup import ExtractionFlags, ExtractionSetup, resolve_extraction
from pipeline.job import Job, plain_errors
from pipeline.progress import counted
from pipeline.recipes import check_same_recipe
from pipeline.records import DryRun, Run
from pipeline.run_file import RUN_FILE
from pipeline.saved_model import CHECKPOINT_FILE, SavedModel
from pipeline.services import Service, ZeroShotLocalizer
from pipeline.stages.extraction import ArchiveExtraction
from pipeline.stages.results import Request, write_results
from pipeline.stages.training import train_model
from pipeline.storage import Location, PathLike

TEXT_BACKBONE = "xclip"
MAX_PHRASES = 1000


@plain_errors()
def run(
    videos: inputs.Videos,
    out: PathLike | None = None,
    *,
    labels: PathLike | None = None,
    model: PathLike | None = None,
    find: str | Sequence[str] | None = None,
    ground_truth: PathLike | None = None,
    subset: str | None = None,
    train_subset: str | None = None,
    method: str | None = None,
    preset: str | None = None,
    seed: int | None = None,
    steps: int | None = None,
    settings: Mapping[str, object] | None = None,
    settings_file: PathLike | None = None,
    threshold: float | None = None,
    assume_recipe: str | None = None,
    device: str = "auto",
    progress: bool = False,
    **flags: Unpack[ExtractionFlags],
) -> Run:
    """Find actions in videos, and write the segments and a report to `out`.

    The actions are learned from `labels`, or known to a `model`, or described by the phrases in
    `find`. With none of these, they are the 400 Kinetics classes.
    """
    job = Job(device, progress)
    aim = _Aim.of(labels, model, find)
    if labels is None and (method or preset or steps or settings or settings_file or train_subset):
        raise ActionreelError("Training options need --labels. Add it, or leave them out.")
    if subset and ground_truth is None:
        raise ActionreelError("--subset picks videos of --ground-truth. Add that, or leave it out.")
    training = inputs.method_settings(
        method, preset, settings_file, settings, seed=seed, steps=steps
    )
    threshold = inputs.checked_threshold(threshold)
    archive = inputs.scan_videos(videos, job.progress)
    tags = {} if labels is None else inputs.training_tags(labels, archive.names, train_subset)
    classes = aim.classes or sorted({label for found in tags.values() for label in found})
    truth = inputs.known_times(ground_truth, subset, archive.names, classes)
    folder = inputs.output_folder(_new_run_folder() if out is None else out, job.progress)
    setup = aim.extraction_setup(flags, assume_recipe)
    inputs.announce(setup, job.progress)
    inputs.check_writable(folder)

    async def steps_of_the_dag() -> Run:
        extraction = ArchiveExtraction(job, archive, setup)
        await extraction.run()
        features, outcomes = extraction.features, extraction.outcomes
        if not features.videos and (tags or (folder / RUN_FILE).exists()):
            return Run(folder.url, outcomes)  # Nothing to show, so an earlier result stays.
        trained = None
        if tags:
            readable = {video: tags[video] for video in tags if video in features.found}
            if left_out := len(tags) - len(readable):
                job.progress.say(f"Training goes on without {counted(left_out, 'failed video')}")
            trained = await train_model(job, features, readable, training, folder / CHECKPOINT_FILE)
        used = trained or aim.model
        asked: dict[str, Any] = {"threshold": threshold, "find": aim.phrases, **extraction.settings}
        asked |= inputs.describe_settings(used.manifest.settings) if used else {}
        request = Request(folder, archive.root, threshold, truth, asked)
        localizer = used.localizer(truth) if used else aim.untrained_localizer(setup)
        result = await write_results(job, request, features, outcomes, localizer, trained)
        if trained:
            (folder / CHECKPOINT_FILE).remove()
        return result

    return job.run(steps_of_the_dag)


@plain_errors()
def estimate_run(
    videos: inputs.Videos,
    *,
    labels: PathLike | None = None,
    model: PathLike | None = None,
    find: str | Sequence[str] | None = None,
    train_subset: str | None = None,
    assume_recipe: str | None = None,
    progress: bool = False,
    **flags: Unpack[ExtractionFlags],
) -> DryRun:
    """What `run` would extract, and roughly how long that would take."""
    job, aim = Job("auto", progress), _Aim.of(labels, model, find)
    archive = inputs.scan_videos(videos, job.progress)
    if labels is not None:
        inputs.training_tags(labels, archive.names, train_subset)
    return dry_run_of(job, archive, aim.extraction_setup(flags, assume_recipe))


@dataclass(frozen=True)
class _Aim:
    """What to look for, which decides the features that are needed and the localizer."""

    trains: bool
    model: SavedModel | None
    phrases: tuple[str, ...]

    @classmethod
    def of(
        cls, labels: PathLike | None, model: PathLike | None, find: str | Sequence[str] | None
    ) -> "_Aim":
        typed = [find] if isinstance(find, str) else find or ()
        phrases = tuple(dict.fromkeys(" ".join(phrase.split()) for phrase in typed))
        if (labels is not None) + (model is not None) + bool(phrases) > 1:
            raise ActionreelError("Give only one of --labels, --model and --find.")
        if "" in phrases or len(phrases) > MAX_PHRASES:
            raise ActionreelError(f"--find takes up to {MAX_PHRASES} phrases, none of them empty.")
        saved = None if model is None else SavedModel.read(Location.of(model))
        return cls(labels is not None, saved, phrases)

    @property
    def classes(self) -> Sequence[str]:
        return self.model.manifest.classes if self.model else self.phrases

    def extraction_setup(self, flags: ExtractionFlags, assumed: str | None) -> ExtractionSetup:
        if self.trains:
            return resolve_extraction(flags)
        if self.model:
            recipe, streams = self.model.recipe, list(self.model.manifest.streams)
            setup = resolve_extraction(flags, backbone=assumed, streams=streams, like=recipe)
            check_same_recipe(recipe, setup.recipe, assumed)
            self.model.check_fits(setup.recipe)
            return setup
        # Without training only the RGB network has anything to say, so flow is left out.
        backbone = TEXT_BACKBONE if self.phrases else None
        setup = resolve_extraction(flags, backbone=backbone, streams=["rgb"])
        if self.phrases:
            check_reads_text(setup.weights)
        else:
            check_has_classifier(setup.recipe)
        return setup

    def untrained_localizer(self, setup: ExtractionSetup) -> Service:
        if self.phrases:
            return Service(partial(ZeroShotLocalizer.for_phrases, self.phrases), setup.weights)
        return Service(partial(ZeroShotLocalizer.for_kinetics, setup.recipe), setup.weights)


def _new_run_folder() -> str:
    stamp = f"runs/{datetime.now():%Y-%m-%d_%H-%M-%S}"
    names = (f"{stamp}_{number}" if number > 1 else stamp for number in count(1))
    return next(name for name in names if not Location.of(name).exists())
