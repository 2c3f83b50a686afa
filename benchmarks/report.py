"""How labels, result files and the report scale with the size of the archive.

python -m benchmarks.report [--videos 1000 10000 100000] [--thumbnails 24]

Each video is ten minutes of made-up results. Each size gets a process of its own, and is shown
beside the first: linear work has the same cost per video. The page is timed in headless Chromium.
"""

import argparse
import io
import resource
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from localizers.records import Localization, Segment
from pipeline.formats.labels import read_tags
from pipeline.formats.results import ResultWriter
from pipeline.report import REPORT_FILE, Report
from pipeline.storage import Location
from tests.pipeline.report.chromium import NO_BACKGROUND_NETWORK

CLASSES = [f"class {number}" for number in range(20)]
VIDEO_SECONDS, SNIPPET_SECONDS, SEGMENTS_PER_VIDEO = 600, 0.64, 10

# Milliseconds from an input event until the frame that shows its result has been drawn.
TIME_INPUT = """([id, value]) => new Promise((resolve) => {
  const input = document.getElementById(id), started = performance.now();
  input.value = value;
  input.dispatchEvent(new Event("input"));
  requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - started)));
})"""


def video_id(number: int) -> str:
    return f"camera {number % 50}/day {number // 50}/recording"


def write_run(folder: Path, videos: int, thumbnails: int) -> dict[str, float]:
    rng, jpeg = np.random.default_rng(0), io.BytesIO()
    Image.fromarray(rng.integers(0, 255, (9, 16, 3), np.uint8)).resize((160, 90)).save(jpeg, "JPEG")
    stills = [(at, jpeg.getvalue()) for at in np.linspace(0, VIDEO_SECONDS, thumbnails)]
    curve = rng.random(int(VIDEO_SECONDS / SNIPPET_SECONDS))

    started, out = time.process_time(), Location.of(folder)
    report = Report(out, 0.5, None)
    with ResultWriter(out, 0.5) as writer:
        for number in range(videos):
            video, labels = video_id(number), [CLASSES[number % 20], CLASSES[number % 7]]
            segments = [
                Segment(video, labels[at % 2], 60.16 * at, 60.16 * at + 12.8, score)
                for at, score in enumerate(rng.random(SEGMENTS_PER_VIDEO).tolist())
            ]
            found = Localization(video, segments, segments, dict.fromkeys(labels, curve))
            writer.add(found)
            report.add(
                found,
                source=out / f"{video}.mp4",
                duration_seconds=VIDEO_SECONDS,
                snippet_seconds=SNIPPET_SECONDS,
                thumbnails=stills,
            )
    report.write(title="benchmark", failures={}, evaluation=None)
    return {
        "write results and report, CPU s": time.process_time() - started,
        "peak memory while writing, MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
        "report.html, MB": (folder / REPORT_FILE).stat().st_size / 1e6,
        "report/, MB": sum(file.stat().st_size for file in (folder / "report").iterdir()) / 1e6,
    }


def read_labels(folder: Path, videos: int) -> dict[str, float]:
    """The slowest case: every name is spelled differently from its file."""
    names = {video_id(number): f"{video_id(number)}.mp4" for number in range(videos)}
    rows = (f"D:/footage/{video.upper()};jump\n".replace("/", "\\") for video in names)
    (folder / "labels.csv").write_text("video;label\n" + "".join(rows))
    started = time.process_time()
    read_tags(Location.of(folder / "labels.csv"), names)
    return {"read labels, CPU s": time.process_time() - started}


def use_page(folder: Path) -> dict[str, float]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=NO_BACKGROUND_NETWORK
        ).new_page()
        page.goto("about:blank")

        def input_ms(control: str, values: list[str]) -> float:
            return statistics.median(page.evaluate(TIME_INPUT, [control, v]) for v in values)

        started = time.perf_counter()
        page.goto((folder / REPORT_FILE).as_uri(), wait_until="commit")
        page.wait_for_selector(".row")
        figures = {"open the page, s": time.perf_counter() - started}
        figures["move the slider, ms"] = input_ms("threshold", ["0.9", "0.1", "0.7", "0.3", "0.5"])
        figures["search, ms"] = input_ms("search", ["c", "ca", "camera 1", "day 7", "class 3"])
        return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--thumbnails", type=int, default=24, help="per video")
    options = parser.parse_args()

    columns = []
    for videos in options.videos:
        with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1) as process:
            figures = process.submit(write_run, Path(name), videos, options.thumbnails).result()
            figures |= process.submit(read_labels, Path(name), videos).result()
            columns.append(figures | use_page(Path(name)))
    print(f"{'videos':34}" + "".join(f"{videos:>12,}{'':10}" for videos in options.videos))
    for figure, first in columns[0].items():
        cells = (
            f"{column[figure]:12.2f} {f'({column[figure] / first:.1f}×)':9}" for column in columns
        )
        print(f"{figure:34}{''.join(cells)}")


if __name__ == "__main__":
    main()
