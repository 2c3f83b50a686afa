"""Localizing videos in actors, with the results handed on in order."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Sequence

from localizers.records import Localization
from pipeline.features import FeatureSet, Footage
from pipeline.job import Job
from pipeline.progress import counted
from pipeline.services import Diagnostics, Found, Service
from pipeline.stages.batches import batches

# Fewer would be done before another actor had started.
_VIDEOS_PER_WORKER = 100
_MAX_BATCHES_IN_FLIGHT = 16


async def localize_videos(
    job: Job,
    features: FeatureSet,
    videos: Sequence[str],
    service: Service,
    on_result: Callable[[Footage, Localization, Diagnostics], None],
) -> None:
    waiting: deque[tuple[list[Footage], asyncio.Task[list[Found]]]] = deque()
    done = 0

    async def hand_on_oldest() -> None:
        nonlocal done
        batch, task = waiting.popleft()
        for footage, found in zip(batch, await task, strict=True):
            on_result(footage, *found)
        done += len(batch)
        job.progress.update(done / len(videos), f"{done:,} of {counted(len(videos), 'video')}")

    with job.progress.stage("localize"):
        workers = job.cluster.workers
        workers.want(math.ceil(len(videos) / _VIDEOS_PER_WORKER))
        async with asyncio.TaskGroup() as tasks:
            async for batch in batches(features, videos):
                call = workers.call(service, "localize", [footage.features for footage in batch])
                waiting.append((batch, tasks.create_task(call)))
                if len(waiting) > min(2 * workers.capacity, _MAX_BATCHES_IN_FLIGHT):
                    await hand_on_oldest()
            while waiting:
                await hand_on_oldest()
