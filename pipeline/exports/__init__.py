"""A run's results in other tools' formats. A new format is one file and one row of the table."""

import pkgutil
from typing import TYPE_CHECKING, NamedTuple

from pipeline.errors import ActionreelError

if TYPE_CHECKING:
    from pipeline.progress import Progress
    from pipeline.storage import Location

EXPORTS_FOLDER = "exports"


class ExportFormat(NamedTuple):
    module: str
    """Has `write(run: FinishedRun, folder: Location)`. It is imported only when used."""
    description: str


EXPORT_FORMATS = {
    "vtt": ExportFormat("vtt", "WebVTT subtitles, a file per video"),
    "elan": ExportFormat("elan", "ELAN annotations, a file per video"),
    "label-studio": ExportFormat("label_studio", "Label Studio tasks with predictions"),
    "thumos": ExportFormat("thumos", "every proposal, for THUMOS14's evaluation kit"),
    "clips": ExportFormat("clips", "each segment as an MP4 file"),
}


def export(run: "Location", format: str, progress: "Progress | None" = None) -> "Location":
    """Write `run`/exports/`format`, which is returned. An earlier export survives a failure."""
    from pipeline.exports.finished_run import FinishedRun
    from pipeline.progress import Progress
    from pipeline.storage import staged

    if format not in EXPORT_FORMATS:
        raise ActionreelError(
            f'There is no export format "{format}". Choose from: {", ".join(EXPORT_FORMATS)}.'
        )
    progress = progress or Progress(visible=False)
    finished = FinishedRun(run, progress)
    write = pkgutil.resolve_name(f"{__name__}.{EXPORT_FORMATS[format].module}:write")
    exports = run / EXPORTS_FOLDER
    with progress.stage("export"), staged(exports, replacing=(format,)) as staging:
        write(finished, staging / format)
        (exports / format).make_dir()  # Even if there was nothing to export.
    return exports / format
