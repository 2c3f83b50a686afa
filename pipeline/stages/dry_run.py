"""What extraction would compute, found without starting Ray."""

import os
from collections.abc import Sequence
from contextlib import aclosing

from extractors.decode.probe import probe
from extractors.errors import UnreadableVideo
from pipeline.archive import Video
from pipeline.extraction_setup import ExtractionSetup
from pipeline.records import DryRun
from pipeline.stages.planning import Plan, Unreadable, describe, plan_videos
from pipeline.stages.speed import remembered_speed

_GUESSED_CORE_SECONDS_PER_STREAM_SECOND = 0.3


async def dry_run(videos: Sequence[Video], setup: ExtractionSetup) -> DryRun:
    cached, seen = [], set()
    pending: dict[str, float | None] = {}
    failures: dict[str, str] = {}
    async with aclosing(plan_videos(videos, setup)) as plans:
        async for plan in plans:
            if isinstance(plan, Unreadable):
                failures[plan.video.id] = plan.cause
            elif not plan.missing_streams or plan.content.digest in seen:
                cached.append(plan.video.id)
            else:
                try:
                    pending[plan.video.id] = _seconds_left(plan, setup)
                    seen.add(plan.content.digest)
                except (UnreadableVideo, OSError) as error:
                    failures[plan.video.id] = describe(error)
    measured = remembered_speed(setup)
    passes = len(setup.recipe.streams) * setup.recipe.crops
    guessed = (os.cpu_count() or 1) / (passes * _GUESSED_CORE_SECONDS_PER_STREAM_SECOND)
    seconds = sum(filter(None, pending.values())) / (measured or guessed)
    return DryRun(cached, pending, failures, seconds, measured is not None)


def _seconds_left(plan: Plan, setup: ExtractionSetup) -> float | None:
    with plan.video.file.for_decoding() as source:
        seconds = probe(source).estimated_seconds
    stored = () if setup.force else setup.stored_snippets(plan.content.digest, plan.missing_streams)
    return seconds and max(0.0, seconds - len(stored) * setup.recipe.snippet_seconds)
