"""What the cache already has of each video."""

import asyncio
from collections.abc import AsyncGenerator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from pipeline.archive import Video
from pipeline.cache.block import Block
from pipeline.cache.content import ChangedWhileRead, Content
from pipeline.errors import is_storage_error, redact
from pipeline.extraction_setup import ExtractionSetup

# Remote files are mostly waited for. Local ones mostly need the interpreter, which has one lock.
_THREADS = {"local": 2, "remote": 16}
_LOOKAHEAD = 64


@dataclass(frozen=True, slots=True)
class Plan:
    video: Video
    content: Content
    missing_streams: tuple[str, ...]
    duration_seconds: float | None
    made_with: dict[str, str]


@dataclass(frozen=True, slots=True)
class Unreadable:
    video: Video
    cause: str


def plan_video(video: Video, setup: ExtractionSetup) -> Plan | Unreadable:
    try:
        content = setup.cache.index.identify(video.file)
    except Exception as error:
        if not (is_storage_error(error) or isinstance(error, ChangedWhileRead)):
            raise
        return Unreadable(video, describe(error))
    return plan_from(
        video, content, {} if setup.force else setup.cached_blocks(content.digest), setup
    )


def plan_from(
    video: Video, content: Content, blocks: dict[str, Block], setup: ExtractionSetup
) -> Plan:
    missing = tuple(stream for stream in setup.recipe.streams if stream not in blocks)
    duration = next((block.duration_seconds for block in blocks.values()), None)
    made_with = {name: way for block in blocks.values() for name, way in block.made_with.items()}
    return Plan(video, content, missing, duration, made_with)


async def plan_videos(
    videos: Sequence[Video], setup: ExtractionSetup
) -> AsyncGenerator[Plan | Unreadable, None]:
    """Plans in order, made in threads, so that extraction can begin while files are hashed."""
    loop = asyncio.get_running_loop()
    local = videos[0].file.is_local and setup.cache.root.is_local
    with _threads(_THREADS["local" if local else "remote"], setup) as threads:
        for start in range(0, len(videos), _LOOKAHEAD):
            batch = videos[start : start + _LOOKAHEAD]
            plans = [threads.submit(plan_video, video, setup) for video in batch]
            for plan in plans:
                yield await asyncio.wrap_future(plan, loop=loop)


def describe(error: Exception) -> str:
    """A cause, to follow a video's name."""
    if isinstance(error, FileNotFoundError):
        return "the file is not there"
    return redact(getattr(error, "strerror", None) or str(error) or repr(error))


@contextmanager
def _threads(count: int, setup: ExtractionSetup) -> Iterator[ThreadPoolExecutor]:
    threads = ThreadPoolExecutor(count)
    try:
        yield threads
    except BaseException:
        setup.cache.index.stopping.set()
        raise
    finally:
        threads.shutdown(cancel_futures=True)
