"""Running a command as a user would, and watching its time and memory."""

import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

JOBS = Path(__file__).parents[1] / "jobs"
_WATCH_SECONDS = 0.5


@dataclass(frozen=True)
class Sample:
    """Resident megabytes: of the driver, and of the largest of Ray's workers."""

    driver_mb: float
    worker_mb: float


def script(name: str, *arguments: object) -> list[str]:
    return [sys.executable, str(JOBS / f"{name}.py"), *map(str, arguments)]


def seconds_of(command: list[str], status: int = 0) -> float:
    start = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != status:
        raise SystemExit(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
    return time.perf_counter() - start


def watch(
    command: list[str],
    meddle: Callable[[list[psutil.Process]], None] = lambda workers: None,
    limit_seconds: float = float("inf"),
) -> list[Sample]:
    """Samples until the command ends, or is interrupted at the limit. `meddle` gets its workers."""
    job = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    samples, deadline = [], time.monotonic() + limit_seconds
    while job.poll() is None and time.monotonic() < deadline:
        with suppress(psutil.Error):
            workers = [child for child in job.children(recursive=True) if _is_worker(child)]
            largest = max((worker.memory_info().rss for worker in workers), default=0)
            samples.append(Sample(job.memory_info().rss / 1e6, largest / 1e6))
            meddle(workers)
        time.sleep(_WATCH_SECONDS)
    if job.poll() is None:
        job.terminate()
        job.wait()
    return samples


def _is_worker(process: psutil.Process) -> bool:
    title = "".join(process.cmdline())
    return title.startswith("ray::") and "Agent" not in title
