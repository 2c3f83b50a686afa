import numpy as np

from pipeline.stages.pace import Pace
from pipeline.stages.video_extraction import plan_spans


def test_spans_cover_exactly_what_is_missing_whatever_the_header_says():
    random = np.random.default_rng(0)
    for _ in range(200):
        true_length, estimate, pieces = random.integers(1, (400, 400, 9)).tolist()
        chunks = random.integers(0, true_length, random.integers(6))
        stored = {s for start in chunks.tolist() for s in range(start, min(start + 4, true_length))}
        spans = plan_spans(stored, estimate, pieces)
        stops = [min(span.stop_snippet or true_length, true_length) for span in spans]
        covered = [
            s
            for span, stop in zip(spans, stops, strict=True)
            for s in range(span.first_snippet, stop)
        ]
        assert covered == sorted(set(range(true_length)) - stored)
        assert spans[-1].stop_snippet is None


def test_a_file_that_cannot_be_seeked_is_one_span():
    assert [vars(span) for span in plan_spans({0, 1, 5}, 500, 0)] == [
        {"first_snippet": 2, "stop_snippet": None}
    ]


def test_time_left_follows_the_work_done_in_this_job(monkeypatch):
    monkeypatch.setattr(Pace, "elapsed_seconds", 10.0)
    pace = Pace(videos=1, snippet_seconds=0.64, planned_videos=1, queued_bytes=1000)
    pace.advance("resumed at half", 1000, snippets=25, done=75, expected=100)
    assert pace.report() == (0.75, "0 of 1 video, 1.6× real time, 0:00:10 left")
