"""Joining the cluster that a job was submitted to, or starting a private one."""

import logging
import os
import secrets
import signal
import site
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader

from pipeline.errors import ActionreelError

_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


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
def loopback_environment() -> Iterator[dict[str, str]]:
    """Variables under which a Ray head listens on loopback only and contacts nothing."""
    with tempfile.TemporaryDirectory(prefix="actionreel-ray-") as home:
        # Without this file in its home, a head asks the cloud metadata addresses where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        Path(home, ".ray").mkdir()
        Path(home, ".ray", "auth_token").write_text(secrets.token_hex(32))
        kept_in_real_home = {
            "PYTHONUSERBASE": site.getuserbase(),
            "TRITON_HOME": str(Path.home()),
            "XDG_CACHE_HOME": str(Path.home() / ".cache"),
        }
        yield {name: os.environ.get(name, path) for name, path in kept_in_real_home.items()} | {
            "HOME": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        }


@contextmanager
def _embedded() -> Iterator[None]:
    with loopback_environment() as environment:
        tokens = AuthenticationTokenLoader.instance()
        try:
            tokens.reset_cache()
            with (
                patch.dict(os.environ, environment),
                # Ray reads these two from the environment at import, which may be long past.
                patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
                patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
                # The dashboard's and the autoscaler's processes would only delay the start.
                patch.object(Node, "start_api_server"),
                patch.object(Node, "start_monitor"),
            ):
                ray.init("local", include_dashboard=False, **_QUIET)
            yield
        finally:
            ray.shutdown()
            tokens.reset_cache()  # The next session must not use the private home's token.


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
