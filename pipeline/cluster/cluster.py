"""One job's hold on Ray, kept fitted to the nodes as they come and go."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.cluster.decoders import Decoders
from pipeline.cluster.nodes import live_nodes
from pipeline.cluster.workers import WorkerPool
from pipeline.progress import Progress, counted
from pipeline.storage import Location

_REFIT_SECONDS = 1.0


class Cluster:
    def __init__(self, device: str, progress: Progress) -> None:
        self.nodes = live_nodes()
        self.workers = WorkerPool(self.nodes, device, progress)
        self._progress = progress
        self._decoders: Decoders | None = None

    def decoders(self, sample: Location, deadline_seconds: float) -> Decoders:
        if self._decoders is None:
            self._decoders = Decoders(sample, deadline_seconds, self._progress)
            self._decoders.refit(self.nodes, self.workers.on_gpu)
        return self._decoders

    async def keep_fitted(self) -> None:
        while True:
            await asyncio.sleep(_REFIT_SECONDS)
            self.nodes = live_nodes()
            self.workers.refit(self.nodes)
            if self._decoders:
                self._decoders.refit(self.nodes, self.workers.on_gpu)

    def close(self) -> None:
        if self._decoders:
            self._decoders.close()
        self.workers.close()


@contextmanager
def connected(session: str, device: str, progress: Progress) -> Iterator[Cluster]:
    cluster = Cluster(device, progress)
    nodes = cluster.nodes
    progress.say(
        f"Running on {session}: {counted(len(nodes), 'node')}, "
        f"{counted(sum(node.cpus for node in nodes), 'CPU')}, "
        f"{counted(sum(node.gpus for node in nodes), 'GPU')}"
    )
    refitting = asyncio.create_task(cluster.keep_fitted())
    try:
        yield cluster
    finally:
        refitting.cancel()
        cluster.close()
