"""Training in an actor, with checkpoints that outlast both the actor and the job."""

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from localizers.settings import Settings
from pipeline.errors import WorkerLost
from pipeline.features import FeatureSet
from pipeline.job import Job
from pipeline.progress import counted, format_duration
from pipeline.recipes import recipe_to_json
from pipeline.saved_model import SavedModel
from pipeline.services import Service, Trainer
from pipeline.stages.batches import batches
from pipeline.storage import Location, writing_to

if TYPE_CHECKING:
    from pipeline.cluster.workers import Worker

CHECKPOINT_SECONDS = 30.0
_REPORT_SECONDS = 1.0
_MAX_ATTEMPTS = 4
_MAX_THREADS = 8


async def train_model(
    job: Job,
    features: FeatureSet,
    tags: Mapping[str, Sequence[str]],
    settings: Settings,
    checkpoint: Location,
) -> SavedModel:
    job.progress.say(f"Training {settings.method} on {counted(len(tags), 'video')}")
    with job.progress.stage("train"):
        cpus = min((node.cpus for node in job.cluster.nodes if node.cpus), default=1)
        attempts = 0
        while True:
            service = Service(Trainer, threads=min(cpus, _MAX_THREADS))
            try:
                async with job.cluster.workers.lease(service) as worker:
                    async for batch in batches(features, tags):
                        await worker.call("add", [footage.features for footage in batch])
                    recipe = features.recipe and recipe_to_json(features.recipe)
                    saved = checkpoint.read_bytes() if checkpoint.exists() else None
                    step, steps = await worker.call("start", tags, settings, recipe, saved)
                    await _take_steps(job, worker, step, steps, checkpoint)
                    return SavedModel(*await worker.call("finish"))
            except WorkerLost:
                attempts += 1
                if attempts == _MAX_ATTEMPTS:
                    raise


async def _take_steps(
    job: Job, worker: "Worker", first_step: int, steps: int, checkpoint: Location
) -> None:
    if first_step:
        job.progress.say(f"Resuming at step {first_step:,} from {checkpoint}")
    step = first_step
    started = saved_at = time.monotonic()
    while step < steps:
        step, loss = await worker.call("advance", _REPORT_SECONDS)
        left = format_duration((time.monotonic() - started) / (step - first_step) * (steps - step))
        job.progress.update(
            step / steps, f"step {step:,} of {steps:,}, loss {loss:.3f}, {left} left"
        )
        if time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            state = await worker.call("checkpoint")
            with writing_to(checkpoint.parent):
                checkpoint.write_bytes(state)
            saved_at = time.monotonic()
