"""Mixed files, a tenth of them damaged, with workers killed at random. Nothing may be lost.

python -m benchmarks.soak [--files 300] [--kill-every SECONDS]
"""

import argparse
import json
import random
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.processes import script, watch
from tests.videos import drifting, write_video

FORMS = {
    "mp4": {"container_options": {"movflags": "faststart"}},
    "mov": {"codec": "libx265"},
    "mkv": {"rate": 30},
    "webm": {"codec": "libvpx-vp9"},
    "avi": {"codec": "mpeg4"},
    "ts": {"rate": 50},
    "wmv": {"codec": "wmv2"},
}


def write_archive(folder: Path, count: int) -> set[str]:
    """Returns the IDs of the damaged files."""
    chance, damaged = random.Random(0), set()
    for number in range(count):
        suffix = "mp4" if number % 10 == 9 else chance.choice(list(FORMS))
        frames = 400 if number % 50 == 0 else chance.randint(10, 70)
        file = write_video(
            folder / f"{number:04}.{suffix}", drifting(frames, number), **FORMS[suffix]
        )
        if number % 10 == 9:
            content = file.read_bytes()
            file.write_bytes(chance.choice([content[: len(content) // 2], content[100:], b""]))
            damaged.add(file.stem)
    return damaged


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=300)
    parser.add_argument("--kill-every", type=float, default=6.0, metavar="SECONDS")
    arguments = parser.parse_args()
    chance, kills = random.Random(1), [time.monotonic()]

    def kill_one(workers: list[psutil.Process]) -> None:
        if workers and time.monotonic() - kills[-1] > arguments.kill_every:
            chance.choice(workers).kill()
            kills.append(time.monotonic())

    with TemporaryDirectory() as scratch:
        videos, calm, rough = (Path(scratch, name) for name in ("videos", "calm", "rough"))
        videos.mkdir()
        damaged = write_archive(videos, arguments.files)
        for out, meddle in ((calm, lambda workers: None), (rough, kill_one)):
            folders = ["--out", out, "--cache", f"{out}-cache", "--decoder", "pyav"]
            samples = watch(script("extract", videos, "--weights", "random", *folders), meddle)
            outcomes = json.loads((out / "run.json").read_text())["videos"]
            failed = {video for video, outcome in outcomes.items() if outcome["error"]}
            assert failed == damaged, {video: outcomes[video] for video in failed ^ damaged}
            print(
                f"{out.name}: {len(outcomes)} files, {len(failed)} failed, {len(kills) - 1} kills"
            )
            for name in ("driver_mb", "worker_mb"):
                quarters = np.array_split([getattr(sample, name) for sample in samples], 4)
                print(f"  peak {name} by quarter:", *(f"{part.max():.0f}" for part in quarters))
        files = [file.relative_to(calm) for file in calm.glob("*/*.npy")]
        assert len(files) == 2 * (arguments.files - len(damaged))
        worst = max(np.abs(np.load(calm / file) - np.load(rough / file)).max() for file in files)
        print(f"Largest difference between the two runs' features: {worst:g}")
        assert worst < 1e-4


if __name__ == "__main__":
    main()
