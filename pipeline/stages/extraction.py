"""Bringing a whole archive into the cache: each video ends extracted, cached or failed."""

import asyncio
from contextlib import aclosing
from functools import partial
from typing import Any

from extractors.errors import ExtractorError
from pipeline.archive import Archive, Video
from pipeline.errors import ActionreelError
from pipeline.extraction_setup import ExtractionSetup
from pipeline.features import CachedFeatures
from pipeline.job import Job
from pipeline.progress import counted
from pipeline.records import VideoOutcome
from pipeline.services import ChunkExtractor, Service
from pipeline.stages.pace import Pace
from pipeline.stages.planning import Plan, Unreadable, describe, plan_from, plan_videos
from pipeline.stages.speed import remember_speed

_VIDEOS_PER_DECODER = 3
_REPORT_SECONDS = 0.5


class ArchiveExtraction:
    def __init__(self, job: Job, archive: Archive, setup: ExtractionSetup) -> None:
        self._job, self._videos, self._setup = job, archive.videos, setup
        self._unlisted_folders = archive.unlisted_folders
        self._outcomes: dict[str, VideoOutcome] = {}
        self._digests: dict[str, str] = {}
        self._made_with: dict[str, set[str]] = {}
        # Videos by content: the first is extracted, and its copies wait for it.
        self._pending: dict[str, list[Plan]] = {}
        self._queue: asyncio.Queue[str | None] = asyncio.Queue()
        self._extracted: set[str] = set()
        extractor = partial(ChunkExtractor, setup.recipe, setup.flow_backend)
        self._service = Service(extractor, setup.weights)
        self._pace = Pace(len(archive.videos), setup.recipe.snippet_seconds)

    async def run(self) -> None:
        with self._job.progress.stage("extract"):
            reporting = asyncio.create_task(self._keep_reporting())
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._plan())
                    await self._dispatch(tasks)
            finally:
                reporting.cancel()
        statuses = [outcome.status for outcome in self._outcomes.values()]
        tally = ", ".join(f"{statuses.count(s):,} {s}" for s in ("extracted", "cached", "failed"))
        if self._pace.computed_snippets:
            tally += f", at {self._pace.speed:.1f}× real time"
            remember_speed(self._setup, self._pace.speed, self._pace.elapsed_seconds)
        self._job.progress.say(f"{counted(len(statuses), 'video')}: {tally}")

    @property
    def outcomes(self) -> dict[str, VideoOutcome]:
        """A folder that could not be listed counts as one failed video."""
        folders = {
            name: VideoOutcome("failed", why) for name, why in self._unlisted_folders.items()
        }
        return {video.id: self._outcomes[video.id] for video in self._videos} | folders

    @property
    def features(self) -> CachedFeatures:
        readable = (video for video in self._videos if video.id in self._digests)
        return CachedFeatures(self._setup, {v.id: (v, self._digests[v.id]) for v in readable})

    @property
    def settings(self) -> dict[str, Any]:
        """For run.json: the cache, and the devices and back ends behind the features."""
        made_with = {name: sorted(ways) for name, ways in self._made_with.items()}
        return {"cache": self._setup.cache.root.url, "made_with": made_with}

    async def _plan(self) -> None:
        async with aclosing(plan_videos(self._videos, self._setup)) as plans:
            async for plan in plans:
                self._pace.planned_videos += 1
                if isinstance(plan, Unreadable):
                    self._fail(plan.video, plan.cause)
                elif not plan.missing_streams:
                    self._succeed(plan, was_cached=True)
                elif copies := self._pending.get(plan.content.digest):
                    copies.append(plan)
                else:
                    self._pending[plan.content.digest] = [plan]
                    self._pace.queued_bytes += plan.content.stamp.size
                    self._queue.put_nowait(plan.content.digest)
        self._queue.put_nowait(None)

    async def _dispatch(self, tasks: asyncio.TaskGroup) -> None:
        active: set[asyncio.Task[None]] = set()
        while digest := await self._queue.get():
            sample = self._pending[digest][0].video.file
            if not self._pace.elapsed_seconds:
                self._setup.cache.check_writable()
                self._pace.start()
            decoders = self._job.cluster.decoders(sample, self._setup.deadline_seconds)
            while len(active) >= _VIDEOS_PER_DECODER * decoders.capacity:
                _, active = await asyncio.wait(active, return_when=asyncio.FIRST_COMPLETED)
            active.add(tasks.create_task(self._extract_copies(digest)))
            self._job.cluster.workers.want(len(active))

    async def _extract_copies(self, digest: str) -> None:
        size = self._pending[digest][0].content.stamp.size
        for plan in self._pending[digest]:  # The list may grow meanwhile.
            try:
                await self._extract(plan)
            except (ActionreelError, ExtractorError):
                raise
            except Exception as error:  # Whatever one file provokes must not stop the others.
                self._fail(plan.video, describe(error))
        del self._pending[digest]
        self._pace.finish(digest, size)

    async def _extract(self, plan: Plan) -> None:
        from pipeline.stages.video_extraction import VideoExtraction

        digest, cluster = plan.content.digest, self._job.cluster
        if digest in self._extracted or not self._setup.force:
            plan = await self._replan(plan)  # A copy, or another job, may have got there first.
        if not plan.missing_streams:
            self._succeed(plan, was_cached=True)
            return
        decoders = cluster.decoders(plan.video.file, self._setup.deadline_seconds)
        on_chunk = partial(self._pace.advance, digest, plan.content.stamp.size)
        await VideoExtraction(
            plan, self._setup, self._service, cluster.workers, decoders, on_chunk
        ).run()
        self._extracted.add(digest)
        self._succeed(await self._replan(plan), was_cached=False)

    async def _replan(self, plan: Plan) -> Plan:
        blocks = await asyncio.to_thread(self._setup.cached_blocks, plan.content.digest)
        return plan_from(plan.video, plan.content, blocks, self._setup)

    def _succeed(self, plan: Plan, was_cached: bool) -> None:
        self._digests[plan.video.id] = plan.content.digest
        self._outcomes[plan.video.id] = VideoOutcome(
            "cached" if was_cached else "extracted",
            None,
            plan.video.file.url,
            plan.duration_seconds,
        )
        for name, ways in plan.made_with.items():
            self._made_with.setdefault(name, set()).update(ways.split("+"))

    def _fail(self, video: Video, cause: str) -> None:
        self._outcomes[video.id] = VideoOutcome("failed", cause, video.file.url)
        self._job.progress.say(f"Cannot read {video.name}: {cause}")

    async def _keep_reporting(self) -> None:
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            self._pace.finished_videos = len(self._outcomes)
            self._job.progress.update(*self._pace.report())
