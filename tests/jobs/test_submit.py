"""`ray job submit` on a real head, as users run it."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.videos import write_clip


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def submit():
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}
    start = ["ray", "start", "--head", "--block", "--num-cpus=2", f"--dashboard-port={port}"]
    ports = [f"--port={free_port()}", f"--dashboard-agent-listen-port={free_port()}"]
    head = subprocess.Popen(
        [*start, *ports, f"--ray-client-server-port={free_port()}"], cwd=ROOT, env=environment
    )

    quiet = {"env": environment, "capture_output": True, "text": True}

    def run(*arguments, options=()):
        command = ["ray", "job", "submit", "--address", address, *options, "--", "python"]
        return subprocess.run([*command, *map(str, arguments)], **quiet)

    try:
        while subprocess.run(["ray", "job", "list", "--address", address], **quiet).returncode:
            assert head.poll() is None
        yield run
    finally:
        head.terminate()
        head.wait(60)


def test_the_main_job(submit, tmp_path, i3d_folder):
    videos, out = tmp_path / "videos", tmp_path / "out"
    write_clip(videos / "a.mp4", seed=1)
    write_clip(videos / "b.mp4", seed=2)
    folders = ["--weights", i3d_folder, "--cache", tmp_path / "cache", "--out", out]
    job = submit("jobs/full_pipeline.py", videos, *folders)
    assert job.returncode == 0, job.stdout + job.stderr
    assert "Running on the Ray cluster at" in job.stdout and f"Output:  {out}" in job.stdout
    detections = json.loads((out / "detections.json").read_text())["results"]
    assert detections.keys() == {"a", "b"} and all(detections.values())


def test_results_never_go_into_the_uploaded_working_directory(submit, tmp_path):
    write_clip(tmp_path / "videos/a.mp4")
    script = ROOT / "jobs/full_pipeline.py"
    job = submit(script, "videos", "--weights", "random", options=["--working-dir", tmp_path])
    assert job.returncode == 1 and "would be lost" in job.stdout
