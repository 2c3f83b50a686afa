"""One table of localizer results: the mean and the standard deviation over seeds.

python -m benchmarks.localizers TABLE ARCHIVE... [--preset P] [--seeds 5] [--set NAME=VALUE]

An archive is a folder with `features/` in the published layout and ActivityNet-style `gt.json`.
Training sees only the tags of the training subset, and the last step's model is the one scored.
"""

import argparse
import hashlib
import statistics
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

from localizers.manifest import MODEL_FILES, WEIGHTS_FILE, model_files, read_manifest
from localizers.metrics import DEFAULT_TIOUS, answer_quality, evaluate
from localizers.model import Model
from localizers.records import GroundTruth, VideoFeatures
from localizers.settings import DEFAULT_THRESHOLD, METHODS, PRESETS, Settings, resolve_settings
from localizers.training import Training
from pipeline.features import FeatureFolder
from pipeline.formats.ground_truth import read_ground_truth
from pipeline.formats.labels import read_tags
from pipeline.storage import Location


class Row(NamedTuple):
    method: str
    training: str = ""
    """Settings as NAME=VALUE words."""
    inference: str = ""
    """Settings that leave training as it is, so that rows can share a model."""


class Table(NamedTuple):
    rows: list[Row]
    tious: tuple[float, ...] = DEFAULT_TIOUS


ACTIVITYNET_TIOUS = tuple(round(0.5 + 0.05 * step, 2) for step in range(10))
SUBSPACE_TIOUS = DEFAULT_TIOUS[2:]
COLA_AS_PRINTED = (
    "action_loss=categorical actionness=sigmoid hard_mining=sampled easy_mining=exclusive "
    "pairs=sampled"
)
COLA_TERMS = [Row("cola", f"refine={terms}") for terms in ("both", "none", "action", "background")]
VARIANTS = [Row("subspace", "variant=3", f"variant={number}") for number in range(4)]
VARIANTS += [Row("subspace", "", f"variant={number}") for number in (4, 5)]
TABLES = {
    "methods": Table([Row(method) for method in METHODS]),
    "consensus-ablations": Table(
        [Row("consensus", change) for change in ("warmup=1", "first_penalty=0", "smoothing=0")]
    ),
    "cola-ablations": Table(
        COLA_TERMS
        + [Row("cola", change) for change in ("negatives=1", "small_mask=0", COLA_AS_PRINTED)]
    ),
    "subspace-ablations": Table(VARIANTS),
    "cola-1": Table([Row("cola")]),
    "cola-2": Table([Row("cola")], ACTIVITYNET_TIOUS),
    "cola-3": Table(COLA_TERMS, (0.5,)),
    "cola-4": Table([Row("cola", f"negatives={count}") for count in (1, 4, 16, 64, 125)], (0.5,)),
    "cola-5": Table(
        [Row("cola", f"large_mask={size}") for size in range(4, 10)]
        + [Row("cola", f"small_mask={size}") for size in range(6)],
        (0.5,),
    ),
    "subspace-2": Table(
        [Row("subspace", "variant=3", f"variant=0 beta={beta}") for beta in (0.4, 0.5, 0.6)]
        + [
            Row("subspace", f"alpha={alpha}", f"beta={beta}")
            for alpha in (0.1, 0.2, 0.3, 0.4)
            for beta in (0.4, 0.5, 0.6)
        ],
        SUBSPACE_TIOUS,
    ),
    "subspace-3": Table([Row("subspace")], ACTIVITYNET_TIOUS),
    "subspace-4": Table(VARIANTS, SUBSPACE_TIOUS),
    "subspace-5": Table([Row("subspace")], SUBSPACE_TIOUS),
}


@dataclass(frozen=True)
class Archive:
    path: Path
    videos: dict[str, VideoFeatures]
    tags: dict[str, list[str]]
    truth: GroundTruth

    @classmethod
    def read(cls, path: Path, fps: float | None) -> "Archive":
        folder = FeatureFolder.open(Location.of(str(path)), fps)
        names = {video: f"{video}.npy" for video in folder.videos}
        annotations = Location.of(str(path / "gt.json"))
        videos = {video: folder.load(video).features for video in folder.videos}
        truth = read_ground_truth(annotations, None, names)
        return cls(path.resolve(), videos, read_tags(annotations, names), truth)


def trained(archive: Archive, settings: Settings, keep: Path, device: str) -> dict[str, bytes]:
    """The model's files, from `keep` if an earlier row or run has trained it."""
    folder = keep / hashlib.sha256(repr((archive.path, settings)).encode()).hexdigest()[:16]
    if not all((folder / name).exists() for name in MODEL_FILES):
        started = time.process_time()
        training = Training(list(archive.videos.values()), archive.tags, settings, device=device)
        training.advance()
        seconds = time.process_time() - started
        print(f"  {archive.path.name}, seed {settings.seed}: {seconds:.0f} s of CPU", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in training.model().to_files().items():
            (folder / name).write_bytes(content)
    return {name: (folder / name).read_bytes() for name in MODEL_FILES}


def measure(
    archive: Archive, row: Row, seed: int, tious: tuple[float, ...], options: argparse.Namespace
) -> dict[str, float]:
    overrides = assignments(f"{row.training} {' '.join(options.set)} seed={seed}")
    settings = resolve_settings(row.method, options.preset, overrides)
    files = trained(archive, settings, options.keep, options.device)
    manifest = read_manifest(files)
    settings = resolve_settings(
        row.method, None, asdict(manifest.settings) | assignments(row.inference)
    )
    files = model_files(replace(manifest, settings=settings), files[WEIGHTS_FILE])
    return scores(Model.from_files(files, options.device), archive, tious)


def scores(model: Model, archive: Archive, tious: tuple[float, ...]) -> dict[str, float]:
    videos = [video for name, video in archive.videos.items() if name in archive.truth.videos]
    found = [model.localize(video) for video in videos]
    evaluation = evaluate((s for one in found for s in one.detections), archive.truth, tious=tious)
    answer = [s for one in found for s in one.candidates if s.score >= DEFAULT_THRESHOLD]
    figures = {f"mAP@{tiou:g}": value for tiou, value in evaluation.mean_ap.items()}
    figures |= {"average": evaluation.average, "F1": answer_quality(answer, archive.truth).f1}
    offsets = model.diagnostics(videos, archive.truth).get("mRDO", {})
    return figures | {f"mRDO@{scale}": offsets[scale] for scale in list(offsets)[:1]}


def assignments(words: str) -> dict[str, str]:
    return dict(word.split("=", 1) for word in words.split())


def spread(values: list[float]) -> str:
    deviation = statistics.stdev(values) if len(values) > 1 else 0
    return f"{100 * statistics.mean(values):.1f} ± {100 * deviation:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("archives", type=Path, nargs="+")
    parser.add_argument("--preset", choices=PRESETS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--fps", type=float)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--keep", type=Path, default=Path("runs/tables"), help="trained models")
    options = parser.parse_args()
    table = TABLES[options.table]
    archives = [Archive.read(path, options.fps) for path in options.archives]
    for row in table.rows:
        print(row.method, row.inference or row.training, flush=True)
        for archive in archives:
            runs = [
                measure(archive, row, seed, table.tious, options) for seed in range(options.seeds)
            ]
            cells = [f"{name} {spread([run[name] for run in runs])}" for name in runs[0]]
            print(f"  {archive.path.name}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
