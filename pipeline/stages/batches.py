"""Features on their way to an actor, in batches of bounded size."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator

from pipeline.features import FeatureSet, Footage

_MAX_SNIPPETS = 2000
_MAX_VIDEOS = 64


async def batches(features: FeatureSet, videos: Iterable[str]) -> AsyncIterator[list[Footage]]:
    """Read in a thread, so that the driver goes on serving the cluster."""
    remaining = iter(videos)
    while batch := await asyncio.to_thread(_next_batch, features, remaining):
        yield batch


def _next_batch(features: FeatureSet, videos: Iterator[str]) -> list[Footage]:
    batch, snippets = [], 0
    for video in videos:
        batch.append(features.load(video))
        snippets += batch[-1].features.snippets
        if snippets >= _MAX_SNIPPETS or len(batch) == _MAX_VIDEOS:
            break
    return batch
