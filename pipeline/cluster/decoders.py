"""Running decode tasks: a bounded number, on nodes that can see the videos, each with a deadline.

The tasks reserve no CPU, so actors that hold every CPU cannot starve them.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from extractors.decode.chunks import EndOfVideo
from extractors.decode.probe import VideoInfo
from extractors.recipe import Recipe
from pipeline.cluster import decode_tasks
from pipeline.cluster.decode_tasks import DecodedChunk, Span
from pipeline.cluster.nodes import Node
from pipeline.cluster.waiting import Gate, fetch
from pipeline.errors import ActionreelError, Fault
from pipeline.progress import Progress
from pipeline.storage import Location

# On a CPU, small enough to share a short job evenly. On a GPU, large enough to fill it.
_CHUNK_SNIPPETS = {False: 4, True: 16}


class Decoders:
    def __init__(self, sample: Location, deadline_seconds: float, progress: Progress) -> None:
        """`sample` is a video with which to test what each node can see."""
        self._sample, self._deadline, self._progress = sample, deadline_seconds, progress
        self._nodes: list[Node] = []
        self._on_gpu = False
        self._checks: dict[str, asyncio.Task[None]] = {}
        self._sees: dict[str, bool] = {}
        self._busy: Counter[str] = Counter()
        self._gate = Gate()

    @property
    def capacity(self) -> int:
        return max(1, sum(node.decoders(self._on_gpu) for node in self._nodes))

    @property
    def chunk_snippets(self) -> int:
        return _CHUNK_SNIPPETS[self._on_gpu]

    def refit(self, nodes: list[Node], on_gpu: bool) -> None:
        self._nodes, self._on_gpu = nodes, on_gpu
        for node in nodes:
            if node.id not in self._checks:
                self._checks[node.id] = asyncio.create_task(self._check(node))
        self._gate.notify()

    def close(self) -> None:
        for check in self._checks.values():
            check.cancel()

    async def probe(self, file: Location, decoder: str | None) -> tuple[VideoInfo, str]:
        """What the video is, and the decoder for it."""
        async with self._task(decode_tasks.probe_video, file, decoder) as result:
            return await fetch(result, self._deadline)

    async def read(
        self, file: Location, info: VideoInfo, recipe: Recipe, decoder: str, span: Span
    ) -> AsyncGenerator[tuple[DecodedChunk, ray.ObjectRef] | EndOfVideo, None]:
        """Chunks with their frames. The task stays one chunk ahead of the caller, and no more."""
        arguments = (info, recipe, decoder, self.chunk_snippets, span)
        options = {"_generator_backpressure_num_objects": 2}
        async with self._task(decode_tasks.decode_span, file, *arguments, **options) as stream:
            while reference := await fetch(anext(stream, None), self._deadline):
                item = await fetch(reference)
                if isinstance(item, DecodedChunk):
                    # Unlike `anext`, `next` leaves the object on its node.
                    yield item, await fetch(asyncio.to_thread(_next, stream), self._deadline)
                elif item:
                    yield item

    @asynccontextmanager
    async def _task(
        self, function: Callable[..., Any], file: Location, *arguments: object, **options: int
    ) -> AsyncIterator[Any]:
        node = await self._gate.until(self._freest_node)
        task = _on_node(function, node, **options).remote(file.with_credentials(), *arguments)
        self._busy[node.id] += 1
        try:
            yield task
        except (Fault, asyncio.CancelledError, GeneratorExit):
            ray.cancel(task, force=True)  # Nothing gentler ends a hang in native code.
            raise
        finally:
            self._busy[node.id] -= 1
            self._gate.notify()

    def _freest_node(self) -> Node | None:
        seeing = [node for node in self._nodes if self._sees.get(node.id)]
        # A head without CPUs decodes only if no other node can.
        able = [node for node in seeing if node.cpus] or seeing
        load = {node: self._busy[node.id] / max(1, node.decoders(self._on_gpu)) for node in able}
        return min((node for node in able if load[node] < 1), key=load.__getitem__, default=None)

    async def _check(self, node: Node) -> None:
        try:
            sample = self._sample.with_credentials()
            sees = await fetch(_on_node(decode_tasks.can_see, node).remote(sample), self._deadline)
        except Fault:
            del self._checks[node.id]  # The next refit asks again.
            return
        except Exception as error:
            self._gate.fail(ActionreelError(f"Node {node.name} cannot run a task: {error!r}"))
            return
        self._sees[node.id] = sees or not self._sample.exists()
        if not self._sees[node.id]:
            self._progress.say(
                f"Node {node.name} cannot see {self._sample}, so other nodes decode for it"
            )
        if all(self._sees.get(node.id) is False for node in self._nodes):
            self._gate.fail(
                ActionreelError(
                    f"No Ray node can see {self._sample}. Mount the videos at the same path on "
                    "each node, or give a URL."
                )
            )
        self._gate.notify()


def _next(stream: ray.ObjectRefGenerator) -> ray.ObjectRef:
    if (reference := next(stream, None)) is None:
        raise Fault("its decoder stopped between two messages")
    return reference


@cache
def _remote(function: Callable[..., Any]) -> Any:
    return ray.remote(num_cpus=0, max_retries=0)(function)


def _on_node(function: Callable[..., Any], node: Node, **options: int) -> Any:
    placement = NodeAffinitySchedulingStrategy(node.id, soft=False)
    return _remote(function).options(scheduling_strategy=placement, **options)
