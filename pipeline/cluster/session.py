"""Joining the cluster that a job was submitted to, or starting a private one."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest.mock import patch

import psutil
import ray
from ray._private import ray_constants
from ray._private.authentication.authentication_token_setup import AuthenticationTokenLoader
from ray._private.node import Node

from pipeline.cluster.loopback import loopback_environment
from pipeline.errors import ActionreelError

_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_EMBEDDED = {
    # With actors on every CPU, Ray would end a decoder's process after one idle second.
    "idle_worker_killing_time_threshold_ms": 60_000,
    # Without a dashboard, nobody reads these.
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
}


@contextmanager
def ray_session() -> Iterator[str]:
    """Yields a description of the cluster. A caller's own session is used and left running."""
    if ray.is_initialized():
        yield "the caller's Ray session"
        return
    with ExitStack() as stack:
        stack.enter_context(_process_left_as_found())
        if address := os.environ.get("RAY_ADDRESS"):  # Set by `ray job submit`.
            stack.callback(ray.shutdown)
            try:
                ray.init(address, **_QUIET)
            except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
                raise ActionreelError(
                    f"Cannot join Ray at {address}: {error}\nUnset RAY_ADDRESS to run locally."
                ) from None
            yield f"the Ray cluster at {address}"
        else:
            stack.enter_context(_embedded())
            yield "an embedded Ray"


@contextmanager
def _embedded() -> Iterator[None]:
    with loopback_environment() as environment:
        callers_own = set(psutil.Process().children())
        tokens = AuthenticationTokenLoader.instance()
        try:
            tokens.reset_cache()
            with (
                patch.dict(os.environ, environment),
                # Ray reads these two from the environment at import, which may be long past.
                patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
                patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
                # A dashboard, an autoscaler and log forwarding would only take processor time.
                patch.object(Node, "start_api_server"),
                patch.object(Node, "start_monitor"),
                patch.object(Node, "start_log_monitor"),
            ):
                ray.init("local", include_dashboard=False, _system_config=_EMBEDDED, **_QUIET)
            yield
        finally:
            _shut_down(callers_own)
            tokens.reset_cache()  # The next session must not use the private home's token.


def _shut_down(callers_own: set[psutil.Process]) -> None:
    """Ray's own shutdown leaves out whatever is still starting."""
    started = []
    for child in set(psutil.Process().children()) - callers_own:
        with suppress(psutil.NoSuchProcess):
            if child.name() in ("gcs_server", "raylet"):
                started += [child, *child.children(recursive=True)]
    ray.shutdown()
    for process in started:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def _process_left_as_found() -> Iterator[None]:
    logger = logging.getLogger("ray")
    level, handlers, propagate = logger.level, logger.handlers[:], logger.propagate
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        with patch.dict(os.environ):
            yield
    finally:
        logger.setLevel(level)
        logger.handlers, logger.propagate = handlers, propagate
        if on_terminate is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)
