"""Keeping a Ray head on this machine. Left to itself, it contacts outside addresses."""

import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def loopback_environment() -> Iterator[dict[str, str]]:
    """Variables under which a Ray head listens on loopback only and contacts nothing."""
    with tempfile.TemporaryDirectory(prefix="actionreel-ray-") as home:
        # Without this file in its home, a head asks the cloud metadata addresses where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        Path(home, ".ray").mkdir(mode=0o700)
        Path(home, ".ray", "auth_token").touch(mode=0o600)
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
