"""Waiting on Ray from the driver's event loop."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ray.exceptions import RayActorError, RayError, RayTaskError

from pipeline.errors import Fault, WorkerLost

T = TypeVar("T")


async def fetch(pending: Awaitable[T], deadline_seconds: float | None = None) -> T:
    """A remote result. A task's own exception is raised as it was; Ray's become a `Fault`."""
    try:
        async with asyncio.timeout(deadline_seconds):
            return await pending
    except RayTaskError as error:
        if isinstance(error.cause, RayError):
            raise Fault(f"its frames were lost ({type(error.cause).__name__})") from None
        raise error.cause from error
    except RayActorError:
        raise WorkerLost("the worker died") from None
    except RayError as error:
        raise Fault(f"the process that worked on it died ({type(error).__name__})") from None
    except TimeoutError:
        raise Fault(f"it hung for more than {deadline_seconds:g} s") from None


class Gate:
    """Holds coroutines back until a condition is met, and lets a fatal error reach them all."""

    def __init__(self) -> None:
        self._changed = asyncio.Event()
        self._error: Exception | None = None

    async def until(self, condition: Callable[[], T | None]) -> T:
        while not self._error:
            if result := condition():
                return result
            self._changed.clear()
            await self._changed.wait()
        raise self._error

    def notify(self) -> None:
        self._changed.set()

    def fail(self, error: Exception) -> None:
        self._error = error
        self.notify()
