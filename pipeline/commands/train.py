"""`train`: a folder of features and video-level tags to a model."""

from collections.abc import Mapping, Sequence

from pipeline.commands import inputs
from pipeline.extraction_setup import stream_names
from pipeline.features import FeatureFolder
from pipeline.job import Job, plain_errors
from pipeline.records import TrainedModel
from pipeline.saved_model import CHECKPOINT_FILE
from pipeline.stages.training import train_model
from pipeline.storage import Location, PathLike, staged


@plain_errors()
def train(
    features: PathLike,
    labels: PathLike,
    out: PathLike,
    *,
    method: str | None = None,
    preset: str | None = None,
    seed: int | None = None,
    steps: int | None = None,
    settings: Mapping[str, object] | None = None,
    settings_file: PathLike | None = None,
    train_subset: str | None = None,
    streams: str | Sequence[str] | None = None,
    fps: float | None = None,
    device: str = "auto",
    progress: bool = False,
) -> TrainedModel:
    """Train a localizer and save it in `out`. A job that was cut short resumes by itself."""
    job = Job(device, progress)
    training = inputs.method_settings(
        method, preset, settings_file, settings, seed=seed, steps=steps
    )
    source = FeatureFolder.open(Location.of(features), fps, stream_names(streams))
    job.progress.say(f"Features: {source.root}")
    tags = inputs.training_tags(labels, {video: video for video in source.videos}, train_subset)
    folder = inputs.output_folder(out, job.progress)
    inputs.check_writable(folder)
    model = job.run(lambda: train_model(job, source, tags, training, folder / CHECKPOINT_FILE))
    with staged(folder) as staging:
        model.write(staging)
    (folder / CHECKPOINT_FILE).remove()
    return TrainedModel(folder.url, training.method, model.manifest.classes, model.losses)
