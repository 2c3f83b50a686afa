"""From features to the files in --out: segments, detections, the report and run.json."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from localizers.records import GroundTruth, Localization, Segment
from pipeline.features import FeatureSet, Footage
from pipeline.formats.results import ResultWriter
from pipeline.job import Job
from pipeline.records import Extraction, Run, VideoOutcome
from pipeline.report import Report
from pipeline.run_file import write_run_file
from pipeline.saved_model import MODEL_FOLDER, SavedModel
from pipeline.services import Diagnostics, Service
from pipeline.stages.localization import localize_videos
from pipeline.stages.scoring import score
from pipeline.storage import Location, staged


@dataclass(frozen=True)
class Request:
    """What to write, and where."""

    out: Location
    source: Location
    threshold: float
    truth: GroundTruth | None
    settings: Mapping[str, Any]


async def write_results(
    job: Job,
    request: Request,
    features: FeatureSet,
    outcomes: Mapping[str, VideoOutcome],
    localizer: Service,
    trained: SavedModel | None = None,
) -> Run:
    """Localizes the readable videos among `outcomes`. Nothing is replaced until all is written."""
    truth, failures = request.truth, Extraction("", dict(outcomes)).failures
    answer: list[Segment] = []
    detections: list[Segment] = []
    diagnostics: list[Diagnostics] = []
    with staged(request.out, replacing=("report",)) as folder:
        report = Report(folder, request.threshold, truth)
        with ResultWriter(folder, request.threshold) as writer:

            def add(footage: Footage, found: Localization, diagnosis: Diagnostics) -> None:
                writer.add(found)
                report.add(
                    found,
                    source=footage.source,
                    duration_seconds=footage.features.duration_seconds,
                    snippet_seconds=footage.features.snippet_seconds,
                    thumbnails=footage.thumbnails,
                )
                answer.extend(s for s in found.candidates if s.score >= request.threshold)
                detections.extend(found.detections if truth else ())
                diagnostics.extend([diagnosis] if diagnosis else ())

            readable = [video for video in outcomes if video not in failures]
            if readable:
                await localize_videos(job, features, readable, localizer, add)
        evaluation = score(detections, answer, truth) | _averaged(diagnostics) if truth else None
        title = f"{request.source.parent.name}/{request.source.name}"
        report.write(title=title, failures=failures, evaluation=evaluation)
        if trained:
            trained.write(folder / MODEL_FOLDER)
        write_run_file(
            folder, features.recipe, request.settings, job.progress, outcomes, evaluation
        )
    return Run(request.out.url, dict(outcomes), answer, evaluation)


def _averaged(per_video: Sequence[Diagnostics]) -> dict[str, dict[str, float]]:
    return {
        name: {key: fmean(video[name][key] for video in per_video) for key in values}
        for name, values in (per_video[0] if per_video else {}).items()
    }
