"""`export`: a run's segments in another tool's format."""

from pipeline import exports
from pipeline.job import plain_errors
from pipeline.progress import Progress
from pipeline.storage import Location, PathLike


@plain_errors()
def export(run: PathLike, format: str, *, progress: bool = False) -> str:
    """Write the format under the run's folder, and return the folder that holds it."""
    return exports.export(Location.of(run), format, Progress(progress)).url
