"""What every command runs inside: an event loop, a progress display and, once needed, Ray."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from extractors.errors import ExtractorError
from localizers.errors import LocalizerError
from pipeline.errors import ActionreelError, Fault, check_choice, redact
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
        self._cleanup = ExitStack()

    @cached_property
    def cluster(self) -> "Cluster":
        """Starts Ray on first use, so that a job with nothing to compute starts nothing."""
        from pipeline.cluster.cluster import connected

        return self._cleanup.enter_context(connected(self.device, self.progress))

    def run(self, steps: Callable[[], Awaitable[T]]) -> T:
        async def main() -> T:
            with self._cleanup, first_error():
                return await steps()

        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            return _in_own_thread(main)
        return asyncio.run(main())


@contextmanager
def plain_errors() -> Iterator[None]:
    """Gives callers one exception to catch, with no credentials in it."""
    try:
        yield
    except (ActionreelError, ExtractorError, LocalizerError) as error:
        raise ActionreelError(redact(str(error))) from None
    except Fault as error:
        raise ActionreelError(f"The job failed repeatedly, as {error}. See Ray's logs.") from None
    except OSError as error:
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


def _in_own_thread(main: Callable[[], Awaitable[T]]) -> T:
    """For callers, such as notebooks, whose thread already runs an event loop."""
    loop = asyncio.new_event_loop()
    task = asyncio.ensure_future(main(), loop=loop)
    try:
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(loop.run_until_complete, task).result()
            finally:
                loop.call_soon_threadsafe(task.cancel)
    finally:
        loop.close()
