"""One video's way: spans to decode tasks, chunks to actors, and rows to the cache."""

import asyncio
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from itertools import pairwise

from extractors.decode.chunks import EndOfVideo
from extractors.decode.probe import VideoInfo
from extractors.errors import UnreadableVideo
from pipeline.cache.content import ChangedWhileRead
from pipeline.cache.store import Shelf
from pipeline.cluster.decode_tasks import DecodedChunk, Span
from pipeline.cluster.decoders import Decoders
from pipeline.cluster.workers import WorkerPool
from pipeline.errors import Fault, is_storage_error
from pipeline.extraction_setup import ExtractionSetup
from pipeline.job import first_error
from pipeline.services import Service
from pipeline.stages.planning import Plan, describe

MAX_ATTEMPTS = 4
"""Progress starts the count again, so that a long video outlasts any number of faults."""
# Each span begins with a seek, and so with decoding frames that nobody needs.
_MIN_SPAN_SNIPPETS = 32
# OpenCV's CPU flow needs minutes for a chunk.
_WORKER_DEADLINE_SECONDS = 1200


@dataclass
class VideoExtraction:
    plan: Plan
    setup: ExtractionSetup
    service: Service
    workers: WorkerPool
    decoders: Decoders
    on_chunk: Callable[[int, int, int], None]
    """Called with the snippets just stored, those stored in all, and those expected."""
    _snippets_done: int = 0
    _expected: int = 0
    _decoder: str | None = None
    _video_frames: int | None = None
    _shelves: Mapping[str, Shelf] = field(init=False)

    def __post_init__(self) -> None:
        self._shelves = {name: self.setup.shelves[name] for name in self.plan.missing_streams}

    async def run(self) -> None:
        """Returns once the cache has the video whole."""
        if self.setup.force:
            await asyncio.to_thread(self._drop_chunks)
        requested = self.setup.decoder or ("pyav" if self.workers.on_gpu else None)
        attempts, most_done = 0, 0
        while True:
            try:
                return await self._attempt(requested)
            except ChangedWhileRead:
                await asyncio.to_thread(self._drop_chunks)
                raise
            except UnreadableVideo:
                await asyncio.to_thread(self._check_unchanged)
                if self._decoder != "decord":
                    raise
            except Exception as error:
                if not (isinstance(error, Fault) or is_storage_error(error)):
                    raise
                # Chunks that vanish as fast as they are stored are no progress.
                attempts = 1 if self._snippets_done > most_done else attempts + 1
                most_done = max(most_done, self._snippets_done)
                if attempts == MAX_ATTEMPTS:
                    raise UnreadableVideo(f"{describe(error)}, {attempts} times over") from None
            # decord gives up, hangs or crashes on damage that FFmpeg and players ride over.
            requested = "pyav" if self._decoder == "decord" else requested
            self._decoder = None

    async def _attempt(self, requested: str | None) -> None:
        info, self._decoder = await self.decoders.probe(self.plan.video.file, requested)
        stored = await asyncio.to_thread(
            self.setup.stored_snippets, self.plan.content.digest, self._shelves
        )
        self._snippets_done = len(stored)
        self._expected = max(
            1, int((info.estimated_seconds or 0) / self.setup.recipe.snippet_seconds)
        )
        self.workers.want(math.ceil(self._expected / self.decoders.chunk_snippets))
        pieces = self.decoders.capacity if info.seekable and self._decoder == "pyav" else 0
        with first_error():
            async with asyncio.TaskGroup() as tasks:
                for span in plan_spans(stored, self._expected, pieces):
                    tasks.create_task(self._decode(info, self._decoder, span, stored, tasks))
        await asyncio.to_thread(self._assemble)

    async def _decode(
        self, info: VideoInfo, decoder: str, span: Span, stored: set[int], tasks: asyncio.TaskGroup
    ) -> None:
        reading = self.decoders.read(self.plan.video.file, info, self.setup.recipe, decoder, span)
        async with aclosing(reading) as items:
            async for item in items:
                if isinstance(item, EndOfVideo):
                    self._video_frames = item.frames
                elif not stored.issuperset(item[0].snippets):
                    await self.workers.wait_for_room()
                    tasks.create_task(self._extract(*item, decoder))

    async def _extract(self, chunk: DecodedChunk, frames: object, decoder: str) -> None:
        features, made_with = await self.workers.call(
            self.service,
            "extract",
            frames,
            tuple(self._shelves),
            near=chunk.node_id,
            deadline=_WORKER_DEADLINE_SECONDS,
        )

        def store() -> None:
            self._check_unchanged()
            for stream, shelf in self._shelves.items():
                shelf.add_chunk(
                    self.plan.content.digest,
                    chunk.snippets.start,
                    features[stream],
                    chunk.thumbnails,
                    made_with[stream] | {"decoder": decoder},
                )

        await asyncio.to_thread(store)
        self._snippets_done += len(chunk.snippets)
        self.on_chunk(len(chunk.snippets), self._snippets_done, self._expected)

    def _assemble(self) -> None:
        self._check_unchanged()
        digest = self.plan.content.digest
        for shelf in self._shelves.values():
            if self._video_frames and shelf.assemble(digest, self._video_frames):
                continue
            if not shelf.read(digest):  # Else another job finished first, and took the chunks.
                raise Fault("some of its chunks went missing from the cache")
            shelf.drop_chunks(digest)

    def _check_unchanged(self) -> None:
        self.setup.cache.index.check_unchanged(self.plan.video.file, self.plan.content)

    def _drop_chunks(self) -> None:
        for shelf in self._shelves.values():
            shelf.drop_chunks(self.plan.content.digest)


def plan_spans(stored: set[int], estimated_snippets: int, pieces: int) -> list[Span]:
    """Spans over all that is not stored, cut into about `pieces`. 0 means: cannot be seeked."""
    gaps = list(_gaps(stored))
    if not pieces:
        return [Span(gaps[0].first_snippet, None)]
    longest = max(_MIN_SPAN_SNIPPETS, math.ceil((estimated_snippets - len(stored)) / pieces))
    spans = []
    for gap in gaps:
        length = max(1, (gap.stop_snippet or estimated_snippets) - gap.first_snippet)
        count = math.ceil(length / longest)
        starts = [gap.first_snippet + length * index // count for index in range(count)]
        spans += [Span(first, stop) for first, stop in pairwise(starts)]
        spans.append(Span(starts[-1], gap.stop_snippet))
    return spans


def _gaps(stored: set[int]) -> Iterable[Span]:
    """The last is open, since only decoding tells where a video ends."""
    expected = 0
    for snippet in sorted(stored):
        if snippet > expected:
            yield Span(expected, snippet)
        expected = snippet + 1
    yield Span(expected, None)
