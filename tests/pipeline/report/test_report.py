import re
import shutil
import tracemalloc
from dataclasses import replace

import av
import numpy as np
import pytest
from playwright.sync_api import expect

from localizers.metrics import answer_quality, error_kinds, evaluate
from localizers.records import GroundTruth, Localization, Segment
from pipeline.report import Report
from pipeline.storage import Location

MARKUP = '</script><!--<img src=x onerror="throw 1"> & #é?%'
FOUND = {
    "gate": [("jump", 1, 1.5, 0.9), ("run", 2, 3, 0.6), ("jump", 3, 4, 0.4999)],
    "hall": [("run", 0, 2, 0.95)],
    "quiet": [],
    MARKUP: [(MARKUP, 0, 1, 0.7)],
}
TRUTH = GroundTruth(
    {"gate": 4, "quiet": 4, MARKUP: 4},
    [Segment("gate", "jump", 1, 1.5), Segment("gate", "swim", 0, 1), Segment(MARKUP, MARKUP, 0, 1)],
    [],
    frozenset({"hall"}),
)


def encode(path, codec, pixel_format, levels, first_frame=0):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, width=64, height=48, pix_fmt=pixel_format)
        for number, level in enumerate(levels, start=first_frame):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), level, np.uint8), "rgb24")
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A report that was moved after it was written, as a run's is."""
    root = tmp_path_factory.mktemp("report")
    playable = encode(root / "gate #1 100%.webm", "libvpx", "yuv420p", range(100), 250)
    unplayable = encode(root / "hall.avi", "mpeg4", "yuv420p", range(100))
    signed = Location.of(f"memory://user:secret@host/{MARKUP[:9]}.mp4?signature=secret")
    sources = {"gate": Location.of(playable), "hall": Location.of(unplayable), MARKUP: signed}
    thumbnails = [
        (at + 0.5, encode(root / "still.mjpeg", "mjpeg", "yuvj420p", [60 * at]).read_bytes())
        for at in range(4)
    ]
    report, segments = Report(Location.of(root / "staging"), 0.5, TRUTH), []
    for video, rows in FOUND.items():
        own = [Segment(video, *row) for row in rows]
        segments += own
        report.add(
            Localization(video, own, own, {s.label: np.linspace(0, 1, 8) for s in own}),
            source=sources.get(video),
            duration_seconds=4.0 if video in sources else None,
            snippet_seconds=0.5,
            thumbnails=thumbnails if video in sources else (),
        )
    answer = [segment for segment in segments if segment.score >= 0.5]
    scores = {
        "answer": answer_quality(answer, TRUTH).to_json(),
        "errors": error_kinds(answer, TRUTH),
    }
    report.write(
        title=f"{MARKUP} s3://user:secret@bucket",
        failures={f"bad {MARKUP}": "cannot read https://user:secret@host/a.mp4?signature=secret"},
        evaluation=evaluate(segments, TRUTH).to_json() | scores,
    )
    return (root / "staging").rename(root / "run")


def visit(page, folder, address=""):
    page.goto(f"{(folder / 'report.html').as_uri()}#{address}")


def test_the_index_is_searched_and_filtered(page, run):
    visit(page, run)
    names = page.locator(".row .name b")
    expect(names).to_have_text([MARKUP, "gate", "hall", "quiet"])
    expect(page.locator(".poster img")).to_have_count(3)
    expect(page.locator("#total-segments")).to_have_text("4")
    for query, found in [("HAL", ["hall"]), ("jump", ["gate"]), ("#e", [MARKUP]), ("zz", [])]:
        page.fill("#search", query)
        expect(names).to_have_text(found)
    page.fill("#search", "")
    page.select_option("#class-filter", label="No action")
    expect(names).to_have_text(["quiet"])
    page.select_option("#class-filter", label="run")
    page.select_option("#order", "score")
    expect(names).to_have_text(["hall", "gate"])
    page.fill("#threshold", "0.61")
    expect(names).to_have_text(["hall"])
    page.click("#reset")
    names.first.click()
    page.click("#next-video")
    expect(page.locator("h1")).to_have_text("gate")


def test_a_click_on_a_segment_plays_it_to_its_end(page, run):
    visit(page, run, "video=gate")
    player = page.locator("video")
    player.evaluate("v => v.addEventListener('seeked', () => (v.landed = v.currentTime))")
    page.locator(".segment").first.click()
    # The file's own clock starts at 10 s.
    page.wait_for_function("document.querySelector('video').currentTime >= 11.5")
    expect(player).to_have_js_property("paused", True)
    landed, stopped = player.evaluate("v => [v.landed, v.currentTime]")
    assert 11 <= landed < 11.5 <= stopped < 13.9


def test_the_timeline_is_to_scale_and_follows_the_threshold(page, run):
    visit(page, run, "video=gate")
    expect(page.locator("#lane-names .chip")).to_have_text(["jump", "swim", "run"])
    expect(page.locator(".lane polyline")).to_have_count(2)
    for zoom in ("0", "0.5"):
        page.fill("#zoom", zoom)
        track = page.locator("#tracks").bounding_box()
        for block in (".segment", ".truth"):
            box = page.locator(block).first.bounding_box()
            span = 4 * np.array([box["x"] - track["x"], box["width"]]) / track["width"]
            assert span == pytest.approx([1, 0.5], abs=0.01)
    for threshold, listed in [("0.5", 2), ("0.49", 3), ("0.9", 1), ("1", 0)]:
        page.fill("#threshold", threshold)
        expect(page.locator("#segments button")).to_have_count(listed)
        expect(page.locator(".segment.faint")).to_have_count(3 - listed)


def test_thumbnails_stand_in_for_a_file_that_cannot_be_played(page, run):
    visit(page, run, "video=hall")
    expect(page.locator("#cannot-play")).to_be_visible()
    still, strip = page.locator("#still"), page.locator("#filmstrip img")
    expect(still).to_have_js_property("naturalWidth", 64)
    expect(still).to_have_attribute("src", strip.first.get_attribute("src"))
    strip.last.click()
    expect(still).to_have_attribute("src", strip.last.get_attribute("src"))
    expect(page.locator("#truth-key")).to_be_hidden()

    page.set_input_files("#copy", next(run.parent.glob("*.webm")))
    expect(page.locator("video")).to_have_js_property("videoWidth", 64)
    expect(still).to_be_hidden()


def test_features_alone_have_no_player(page, run):
    visit(page, run, "video=quiet")
    expect(page.locator("#no-segments")).to_be_visible()
    expect(page.locator("#stage")).to_be_hidden()


def test_accuracy_and_failures(page, run):
    visit(page, run, "accuracy")
    rows = page.locator("#precisions tr")
    expect(rows.locator("td:first-child")).to_have_text([MARKUP, "jump", "swim", "All classes"])
    expect(rows.locator("td.total")).to_have_text(["100.0", "100.0", "0.0", "66.7"])
    expect(page.locator("#errors tr", has_text="Missed").locator(".number")).to_have_text("1")
    page.click("nav >> text=Failed")
    expect(page.locator(".causes td")).to_have_text(
        [f"bad {MARKUP}", "cannot read https://host/a.mp4"]
    )


def test_markup_in_names_stays_text(page, run):
    visit(page, run)
    page.locator(".row").first.click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("#segments .chip")).to_have_text(MARKUP)
    expect(page).to_have_title(re.compile(re.escape(MARKUP)))
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_no_credentials_are_written(run):
    files = [file for file in run.rglob("*") if file.is_file()]
    assert len(files) == 2
    assert not [file for file in files if b"secret" in file.read_bytes()]


def test_the_page_alone_still_shows_the_segments(page, run, tmp_path):
    shutil.copy(run / "report.html", tmp_path)
    visit(page, tmp_path, "video=gate")
    expect(page.locator("#details-missing")).to_be_visible()
    expect(page.locator("#segments button")).to_have_count(2)


def test_a_run_without_videos(page, tmp_path):
    Report(Location.of(tmp_path), 0.5, None).write(title="", failures={}, evaluation=None)
    visit(page, tmp_path, "accuracy")
    expect(page.locator("#no-rows")).to_be_visible()


def test_a_large_archive_is_neither_held_nor_loaded_whole(page, tmp_path):
    report = Report(Location.of(tmp_path), 0.5, None)
    curve = np.zeros(50_000)
    curve[30_001] = 1
    found = Localization("", [], [], {"jump": curve})
    tracemalloc.start()
    for number in range(300):
        report.add(
            replace(found, video=f"{number:03}"),
            duration_seconds=None,
            snippet_seconds=0.64,
            thumbnails=[(0, bytes(50_000))],
        )
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < 1_000_000
    report.write(title="", failures={}, evaluation=None)

    loaded = []
    page.on("request", lambda request: request.url.endswith(".js") and loaded.append(request))
    visit(page, tmp_path)
    expect(page.locator(".poster img")).to_have_count(25)
    assert len(loaded) <= len(list((tmp_path / "report").iterdir())) / 10
    page.click("#next-page")
    expect(page.locator("#page-range")).to_have_text("26–50 of 300")

    visit(page, tmp_path, "video=299")
    expect(page.locator("#video-facts")).to_have_text("8:53:20")
    points = page.locator(".lane polyline").get_attribute("points").split()
    [peak] = [float(point.split(",")[0]) for point in points if point.endswith(",0")]
    assert peak / len(points) == pytest.approx(0.6, abs=0.001)
