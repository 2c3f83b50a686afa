"""Arguments that several commands take, read and checked before any work starts."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from localizers.records import GroundTruth
from localizers.settings import DEFAULT_METHOD, DEFAULT_THRESHOLD, Settings, resolve_settings
from pipeline.archive import Archive, scan
from pipeline.errors import ActionreelError
from pipeline.extraction_setup import ExtractionSetup
from pipeline.formats.ground_truth import read_ground_truth
from pipeline.formats.labels import read_tags
from pipeline.progress import Progress, counted
from pipeline.storage import Location, PathLike, writing_to

Videos = PathLike | Sequence[PathLike]


def scan_videos(videos: Videos, progress: Progress) -> Archive:
    sources = [videos] if isinstance(videos, str | os.PathLike) else videos
    if not sources:
        raise ActionreelError("No videos were named. Name a folder, or files.")
    with progress.stage("scan"):
        archive = scan([Location.of(source) for source in sources])
    skipped = f", {archive.skipped:,} hidden or other files skipped" if archive.skipped else ""
    progress.say(f"Videos:  {archive.root} ({counted(len(archive.videos), 'video')}{skipped})")
    for folder, cause in archive.unlisted_folders.items():
        progress.say(f"Cannot list {folder}: {cause}")
    return archive


def announce(setup: ExtractionSetup, progress: Progress) -> None:
    folders = {str(path.parent) for path in setup.weights.files.values()}
    progress.say(f"Weights: {', '.join(folders) or 'random: the network is untrained'}")
    progress.say(f"Cache:   {setup.cache.root}")


def output_folder(out: PathLike, progress: Progress) -> Location:
    folder = Location.of(out)
    folder.check_lasting("--out")
    if folder.exists() and not folder.is_dir():
        raise ActionreelError(f"{folder} is a file. Give --out a folder.")
    progress.say(f"Output:  {folder}")
    return folder


def check_writable(folder: Location) -> None:
    """Better now than after days of extraction."""
    probe = folder / ".writable"
    with writing_to(folder):
        probe.write_bytes(b"")
        probe.remove()


def method_settings(
    method: str | None,
    preset: str | None,
    settings_file: PathLike | None,
    overrides: Mapping[str, object] | None,
    **flags: int | None,
) -> Settings:
    """In rising order of rank: the preset, the TOML file, `--set`, and the flags."""
    values: dict[str, Any] = {}
    if settings_file is not None:
        file = Location.of(settings_file)
        try:
            values = tomllib.loads(file.read_bytes().decode("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise ActionreelError(f"Cannot read the settings in {file}: {error}") from None
    values |= {**(overrides or {}), **{k: flag for k, flag in flags.items() if flag is not None}}
    in_file = values.pop("method", DEFAULT_METHOD), values.pop("preset", None)
    return resolve_settings(method or in_file[0], preset or in_file[1], values)


def describe_settings(settings: Settings) -> dict[str, Any]:
    return {"method": settings.method, **asdict(settings)}


def training_tags(
    labels: PathLike, names: Mapping[str, str], train_subset: str | None
) -> dict[str, list[str]]:
    return read_tags(Location.of(labels), names, train_subset)


def known_times(
    ground_truth: PathLike | None,
    subset: str | None,
    names: Mapping[str, str],
    classes: Sequence[str],
) -> GroundTruth | None:
    if ground_truth is None:
        return None
    return read_ground_truth(Location.of(ground_truth), subset, names, classes)


def checked_threshold(threshold: float | None) -> float:
    if threshold is not None and not 0 <= threshold <= 1:
        raise ActionreelError(f"--threshold must be from 0 to 1, not {threshold:g}.")
    return DEFAULT_THRESHOLD if threshold is None else threshold
