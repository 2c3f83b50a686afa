"""The pool of actors: fitted to the cluster, grown on demand, and replaced when they die."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray

from pipeline.cluster.actor import Actor
from pipeline.cluster.nodes import Node
from pipeline.cluster.waiting import Gate, fetch
from pipeline.errors import ActionreelError, Fault, WorkerLost
from pipeline.progress import Progress
from pipeline.services import Service

# One call runs while the next one's input arrives. A GPU also uploads one meanwhile.
_CALLS_PER_WORKER = {"cpu": 2, "cuda": 3}
_CALL_ATTEMPTS = 3
_LOSSES_IN_A_ROW_PER_WORKER = 20
_PATIENCE_SECONDS = 45


@dataclass(eq=False)
class Worker:
    """The driver's view of an actor."""

    handle: Any
    node_id: str | None = None
    """None until Ray has placed the actor and torch has started in it."""
    service: Service | None = None
    leases: int = 0
    loading: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def call(self, method: str, *arguments: object, deadline: float | None = None) -> Any:
        pending = self.handle.call.remote(method, *arguments)
        try:
            return await asyncio.wait_for(fetch(pending), deadline)
        except TimeoutError:
            raise WorkerLost(f"the worker hung for more than {deadline:g} s") from None


class WorkerPool:
    def __init__(self, nodes: list[Node], device: str, progress: Progress) -> None:
        has_gpu = any(node.gpus for node in nodes)
        if device == "cuda" and not has_gpu:
            raise ActionreelError("--device cuda was given, but Ray sees no GPU. Leave it out.")
        self.on_gpu = has_gpu and device != "cpu"
        self._may_use_cpus = device == "auto"
        self._nodes, self._progress = nodes, progress
        self._workers: dict[Worker, asyncio.Task[None]] = {}
        self._shipped: dict[Path, ray.ObjectRef] = {}
        self._own_node = ray.get_runtime_context().get_node_id()
        self._gate = Gate()
        self._wanted, self._calls, self._losses_in_a_row = 1, 0, 0
        self._without_workers_since: float | None = time.monotonic()
        self.refit(nodes)

    @property
    def device(self) -> str:
        return "cuda" if self.on_gpu else "cpu"

    @property
    def capacity(self) -> int:
        """At least 1: an actor that waits for room is what makes a cluster scale up."""
        return max(1, sum(node.workers(self.on_gpu) for node in self._nodes))

    def want(self, workers: int) -> None:
        """There is work for this many, so start them if they fit."""
        self._wanted = max(self._wanted, workers)
        while len(self._workers) < min(self._wanted, self.capacity):
            worker = Worker(self._start_actor())
            self._workers[worker] = asyncio.create_task(self._welcome(worker))

    def refit(self, nodes: list[Node]) -> None:
        self._nodes = nodes
        alive = {None} | {node.id for node in nodes}
        for worker in [worker for worker in self._workers if worker.node_id not in alive]:
            self._dismiss(worker)
        self.want(1)
        since = self._without_workers_since
        if since and time.monotonic() - since > _PATIENCE_SECONDS:
            self._without_workers_since = None
            self._progress.say(f"Waiting for Ray to find a free {'GPU' if self.on_gpu else 'CPU'}")

    async def wait_for_room(self) -> None:
        """Callers that wait here before each `call` keep the work in flight bounded."""
        if self._calls >= len(self._workers):
            self.want(len(self._workers) + 1)
        await self._gate.until(lambda: self._calls < len(self._ready()) * self._calls_per_worker)

    async def call(
        self,
        service: Service,
        method: str,
        *arguments: object,
        near: str | None = None,
        deadline: float | None = None,
    ) -> Any:
        """Run a method on the least busy worker, and again on another if that one is lost."""
        self._calls += 1
        try:
            for attempts_left in reversed(range(_CALL_ATTEMPTS)):
                try:
                    async with self.lease(service, near) as worker:
                        return await worker.call(method, *arguments, deadline=deadline)
                except WorkerLost:
                    if not attempts_left:
                        raise
        finally:
            self._calls -= 1
            self._gate.notify()

    @asynccontextmanager
    async def lease(self, service: Service, near: str | None = None) -> AsyncIterator[Worker]:
        """A worker that hosts the service, on the node `near` if one is as free there."""

        def least_busy() -> Worker | None:
            free = [worker for worker in self._ready() if worker.leases < self._calls_per_worker]
            return min(
                free, key=lambda w: (w.leases > 0, w.node_id != near, w.leases), default=None
            )

        worker = await self._gate.until(least_busy)
        worker.leases += 1
        try:
            async with worker.loading:
                if worker.service is not service:
                    await fetch(worker.handle.load.remote(service, self._files(service, worker)))
                    worker.service = service
            yield worker
            self._losses_in_a_row = 0
        except WorkerLost as error:
            self._replace(worker, error)
            raise
        finally:
            worker.leases -= 1
            self._gate.notify()

    def close(self) -> None:
        elsewhere = [worker for worker in self._ready() if worker.node_id != self._own_node]
        tidied = [worker.handle.unload.remote() for worker in elsewhere]
        if tidied:
            ray.wait(tidied, num_returns=len(tidied), timeout=2)
        for worker in list(self._workers):
            self._dismiss(worker)

    @property
    def _calls_per_worker(self) -> int:
        return _CALLS_PER_WORKER[self.device]

    def _ready(self) -> list[Worker]:
        return [worker for worker in self._workers if worker.node_id]

    def _start_actor(self) -> Any:
        gpu = {"num_cpus": 0, "num_gpus": 1, "max_concurrency": self._calls_per_worker}
        options = gpu if self.on_gpu else {"num_cpus": 1}
        return (
            ray.remote(Actor).options(scheduling_strategy="SPREAD", **options).remote(self.device)
        )

    async def _welcome(self, worker: Worker) -> None:
        try:
            node_id, usable = await fetch(worker.handle.describe.remote())
        except Fault as error:
            self._replace(worker, error)
            return
        except Exception as error:
            self._gate.fail(ActionreelError(f"A worker cannot start: {error!r}"))
            return
        worker.node_id, self._without_workers_since = node_id, None
        if not usable and self._may_use_cpus:
            self._progress.say("Ray sees a GPU that torch cannot use, so the CPUs do the work")
            self.on_gpu = False
            for other in list(self._workers):
                self._dismiss(other)
            self.want(1)
        self._gate.notify()

    def _replace(self, worker: Worker, error: Fault) -> None:
        if worker not in self._workers:
            return
        self._dismiss(worker)
        self._losses_in_a_row += 1
        if self._losses_in_a_row > _LOSSES_IN_A_ROW_PER_WORKER * self.capacity:
            self._gate.fail(
                ActionreelError(
                    "Workers keep dying. Check that every node has this version of actionreel and "
                    "enough memory. Ray's logs give the cause."
                )
            )
            return
        self._progress.say(f"Starting another worker, as {error}")
        self.want(1)

    def _dismiss(self, worker: Worker) -> None:
        self._workers.pop(worker).cancel()
        ray.kill(worker.handle)
        if not self._ready():
            self._without_workers_since = time.monotonic()

    def _files(self, service: Service, worker: Worker) -> dict[str, ray.ObjectRef] | None:
        """Weights go to other nodes through the object store, so that those download nothing."""
        if service.weights is None or worker.node_id == self._own_node:
            return None
        for path in set(service.weights.files.values()) - set(self._shipped):
            self._shipped[path] = ray.put(path.read_bytes())
        return {name: self._shipped[path] for name, path in service.weights.files.items()}
