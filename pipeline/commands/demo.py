"""`demo`: the whole DAG on drawn videos."""

from extractors.backbones import BACKBONES
from extractors.recipe import RANDOM_WEIGHTS
from extractors.weights import MissingWeights, resolve_weights
from pipeline.commands.run import run
from pipeline.demo_archive import draw_archive
from pipeline.job import plain_errors
from pipeline.progress import Progress
from pipeline.records import Run
from pipeline.storage import Location, PathLike, writing_to


@plain_errors()
def demo(out: PathLike, weights: PathLike | None = None, cache: PathLike | None = None) -> Run:
    """The one job that goes on with untrained weights when the published ones are out of reach."""
    folder, progress = Location.of(out), Progress(visible=True)
    folder.check_lasting("--out")
    if weights is None:
        try:
            resolve_weights("i3d", BACKBONES["i3d"].streams, None)
        except MissingWeights:
            weights = RANDOM_WEIGHTS
            progress.say(
                "The published I3D weights are out of reach, so this demo uses an UNTRAINED "
                "network. That is enough for moving shapes, and of no use on real video."
            )
    progress.say("Drawing videos of stars that bounce and spin")
    with writing_to(folder):
        draw_archive(folder)
    return run(
        (folder / "videos").url,
        folder.url,
        labels=(folder / "labels.csv").url,
        ground_truth=(folder / "ground-truth.json").url,
        subset="test",
        weights=weights,
        cache=cache,
        progress=True,
    )
