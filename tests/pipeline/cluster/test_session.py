"""The embedded Ray: what it touches, and what it leaves behind."""

import asyncio
import ipaddress
import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
import ray

import actionreel
from tests.conftest import ROOT
from tests.pipeline.faults import after_chunks


def test_it_stays_on_loopback_and_leaves_the_caller_as_it_was(
    tmp_path, videos, flags, assert_unbroken, monkeypatch
):
    def state():
        loggers = [logging.getLogger(name) for name in (None, "ray")]
        logs = [(logger.level, logger.handlers[:]) for logger in loggers]
        return dict(os.environ), logs, signal.getsignal(signal.SIGTERM), ray.is_initialized()

    def note_addresses():
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                for connection in process.net_connections():
                    addresses.update(end.ip for end in (connection.laddr, connection.raddr) if end)

    async def as_in_a_notebook():
        actionreel.extract(videos / "a.mp4", tmp_path / "out", streams="rgb", **flags)

    addresses, before = set(), state()
    after_chunks(monkeypatch, {1: note_addresses})
    asyncio.run(as_in_a_notebook())
    assert state() == before
    assert addresses
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses)
    assert_unbroken(tmp_path / "out", "a", videos / "a.mp4", decoder="decord")


def start_job(video, out, cache):
    arguments = [video, "--out", out, "--cache", cache, "--weights", "random", "--streams", "rgb"]
    # One CPU, which must not deadlock either, and leaves time to stop the job midway.
    environment = os.environ | {"RAY_OVERRIDE_RESOURCES": '{"CPU": 1, "GPU": 0}'}
    # The job would inherit an ignored Ctrl-C from a test run in the background.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    command = [sys.executable, ROOT / "jobs/extract.py", *arguments]
    return subprocess.Popen(
        command, env=environment, stderr=subprocess.PIPE, text=True, start_new_session=True
    )


def assert_ended(processes):
    left = psutil.wait_procs(processes, timeout=5)[1]
    assert [process for process in left if process.status() != psutil.STATUS_ZOMBIE] == []


def test_ctrl_c_while_rays_agents_are_still_starting(tmp_path, long_video):
    job = start_job(long_video, tmp_path / "out", tmp_path / "cache")
    assert any(line.startswith("Running on") for line in job.stderr)
    started = psutil.Process(job.pid).children(recursive=True)
    os.killpg(job.pid, signal.SIGINT)
    assert job.wait(60) == 130
    assert_ended(started)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_a_stopped_job_leaves_no_process_and_resumes_inside_the_video(
    tmp_path, long_video, flags, assert_unbroken, monkeypatch, stop
):
    out, cache = tmp_path / "out", flags["cache"]
    job = start_job(long_video, out, cache)
    deadline = time.monotonic() + 120
    while not list(cache.glob("v1/features/*/*/*.chunks/*.safetensors")):
        assert job.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)
    started = psutil.Process(job.pid).children(recursive=True)
    # A terminal sends Ctrl-C to the whole process group.
    (os.killpg if stop == signal.SIGINT else os.kill)(job.pid, stop)
    assert "Traceback" not in job.communicate(timeout=60)[1]
    assert job.returncode == (130 if stop == signal.SIGINT else -stop)
    if stop == signal.SIGKILL:  # Ray's agents take a minute to notice that by themselves.
        for process in started:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    assert_ended(started)

    kept = len(list(cache.glob("v1/features/*/*/*.chunks/*.safetensors")))
    stored = after_chunks(monkeypatch, {})
    actionreel.extract(long_video, out, streams="rgb", **flags)
    assert len(stored) == 5 - kept
    assert_unbroken(out, "long", long_video)
