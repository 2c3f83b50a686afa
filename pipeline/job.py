"""What every command runs inside: an event loop, a progress display and, once needed, Ray."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property
from queue import SimpleQueue
from typing import TYPE_CHECKING, TypeVar

from extractors.errors import ExtractorError
from localizers.errors import LocalizerError
from pipeline.errors import ActionreelError, Fault, check_choice, is_storage_error, redact
from pipeline.progress import Progress

if TYPE_CHECKING:
    from pipeline.cluster.cluster import Cluster

T = TypeVar("T")

DEVICES = ("auto", "cpu", "cuda")


class Job:
    def __init__(self, device: str, show_progress: bool) -> None:
        check_choice("--device", device, DEVICES)
        self.device = device
        self.progress = Progress(show_progress)
        self._session, self._hold = ExitStack(), ExitStack()
        self._errands: SimpleQueue[Future[str] | None] = SimpleQueue()

    @cached_property
    def cluster(self) -> "Cluster":
        """Starts Ray on first use, so that a job with nothing to compute starts nothing."""
        from pipeline.cluster.cluster import connected

        started: Future[str] = Future()
        self._errands.put(started)
        return self._hold.enter_context(connected(started.result(), self.device, self.progress))

    def run(self, steps: Callable[[], Awaitable[T]]) -> T:
        """The steps get a thread of their own, since a notebook's already runs an event loop.

        The caller's thread takes Ctrl-C, and starts Ray: forking from another one can deadlock.
        """

        async def main() -> T:
            with self._hold, first_error():
                return await steps()

        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        loop = runner.get_loop()
        task = loop.create_task(main())
        with self._session, ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(loop.run_until_complete, task)
            outcome.add_done_callback(lambda _: self._errands.put(None))
            try:
                while errand := self._errands.get():
                    self._start_ray(errand)
                return outcome.result()
            finally:
                loop.call_soon_threadsafe(task.cancel)
                while not outcome.done() and (errand := self._errands.get()):
                    errand.set_exception(asyncio.CancelledError())
                thread.submit(runner.close)

    def _start_ray(self, errand: Future[str]) -> None:
        try:
            from pipeline.cluster.session import ray_session

            errand.set_result(self._session.enter_context(ray_session()))
        except BaseException:
            errand.set_exception(asyncio.CancelledError())
            raise


@contextmanager
def plain_errors() -> Iterator[None]:
    """Gives callers one exception to catch, with no credentials in it."""
    try:
        yield
    except (ActionreelError, ExtractorError, LocalizerError) as error:
        raise ActionreelError(redact(str(error))) from None
    except Fault as error:
        raise ActionreelError(f"The job failed repeatedly, as {error}. See Ray's logs.") from None
    except Exception as error:
        if not is_storage_error(error):
            raise
        raise ActionreelError(redact(f"Cannot use a file: {error}")) from error


@contextmanager
def first_error() -> Iterator[None]:
    """Raises a task group's first exception by itself."""
    try:
        yield
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from error.__cause__
