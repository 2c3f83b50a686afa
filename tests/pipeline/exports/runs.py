"""Run folders for the exports to read."""

from localizers.records import Localization
from pipeline.formats.results import ResultWriter
from pipeline.storage import Location


def make_run(where, sources, segments):
    """`sources` maps IDs to paths. The run also has a video that failed."""
    run = Location.of(where)
    with ResultWriter(run, threshold=0.5) as writer:
        for video in sources:
            own = [segment for segment in segments if segment.video == video]
            writer.add(Localization(video, own, own, {}))
    videos = {
        video: {"status": "cached", "error": None, "source": source and str(source)}
        for video, source in sources.items()
    }
    videos["broken"] = {"status": "failed", "error": "the file is empty", "source": "/broken.mp4"}
    (run / "run.json").write_json({"videos": videos})
    return run
