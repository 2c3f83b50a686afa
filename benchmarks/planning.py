"""The driver's time and memory on archives of many files, all of them cached.

python -m benchmarks.planning [COUNT ...]
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.processes import script, watch
from pipeline.archive import scan
from pipeline.extraction_setup import resolve_extraction
from pipeline.storage import Location


def cached_archive(folder: Path, count: int, weights: str, snippets: int) -> tuple[Path, Path]:
    """Stand-ins for videos, and a cache with features for each. A cached file is never decoded."""
    videos, cache = folder / "videos", folder / "cache"
    for number in range(count):
        Location.of(videos / f"{number // 1000:03}/{number:06}.mp4").write_bytes(number.to_bytes(8))
    setup = resolve_extraction({"weights": weights, "cache": cache})
    rows = np.random.default_rng(0).random((snippets, 1024), np.float32)
    for video in scan([Location.of(videos)]).videos:
        digest = setup.cache.index.identify(video.file).digest
        for shelf in setup.shelves.values():
            shelf.add_chunk(digest, 0, rows, {}, {})
            shelf.assemble(digest, 16 * snippets)
    return videos, cache


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[10_000, 100_000])
    print("| Files | Command | Time | Driver's peak memory |\n| --- | --- | --- | --- |")
    for count in parser.parse_args().counts:
        with TemporaryDirectory() as scratch:
            videos, cache = cached_archive(Path(scratch), count, "random", snippets=2)
            common = [videos, "--cache", cache, "--weights", "random", "--out", f"{scratch}/out"]
            for name, command in {
                "extract --dry-run": script("extract", *common, "--dry-run"),
                "extract": script("extract", *common),
            }.items():
                start = time.perf_counter()
                peak = max(sample.driver_mb for sample in watch(command))
                seconds = time.perf_counter() - start
                print(f"| {count:,} | `{name}` | {seconds:.0f} s | {peak:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
