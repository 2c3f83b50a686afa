"""`localize`: a folder of features and a model to segments."""

from dataclasses import replace

from localizers.records import GroundTruth
from pipeline.commands import inputs
from pipeline.errors import ActionreelError
from pipeline.features import FeatureFolder
from pipeline.job import Job, plain_errors
from pipeline.recipes import check_same_recipe
from pipeline.records import Run, VideoOutcome
from pipeline.saved_model import SavedModel
from pipeline.stages.results import Request, write_results
from pipeline.storage import Location, PathLike


@plain_errors()
def localize(
    features: PathLike,
    model: PathLike,
    out: PathLike,
    *,
    subset: str | None = None,
    ground_truth: PathLike | None = None,
    threshold: float | None = None,
    assume_recipe: str | None = None,
    fps: float | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Run:
    """Find a model's actions in ready features, and write the segments and a report to `out`.

    `subset` names a split of the feature folder, a subset of the ground truth, or both.
    """
    job = Job(device, progress)
    threshold = inputs.checked_threshold(threshold)
    saved = SavedModel.read(Location.of(model))
    source = FeatureFolder.open(Location.of(features), fps, list(saved.manifest.streams))
    job.progress.say(f"Features: {source.root}")
    check_same_recipe(saved.recipe, source.recipe, assume_recipe)
    names = {video: video for video in source.videos}
    truth = inputs.known_times(ground_truth, subset, names, saved.manifest.classes)
    outcomes = {
        video: replace(
            source.outcomes.get(video, VideoOutcome("cached")), status="cached", error=None
        )
        for video in _videos_of(source, subset, truth)
    }
    folder = inputs.output_folder(out, job.progress)
    inputs.check_writable(folder)
    asked = {"threshold": threshold, **inputs.describe_settings(saved.manifest.settings)}
    request = Request(folder, source.root, threshold, truth, asked)
    return job.run(lambda: write_results(job, request, source, outcomes, saved.localizer(truth)))


def _videos_of(source: FeatureFolder, subset: str | None, truth: GroundTruth | None) -> list[str]:
    if subset is None:
        return source.videos
    if subset in source.splits:
        return [video for video, (split, _) in source.places.items() if split == subset]
    if truth:
        return [video for video in source.videos if video in truth.videos]
    choices = f"Use one of: {', '.join(source.splits)}" if source.splits else "Leave --subset out"
    raise ActionreelError(f"{source.root} has no split {subset!r}. {choices}.")
