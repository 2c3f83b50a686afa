"""Find a backbone's weights once, before workers start, and name them in a recipe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from extractors.backbones import BACKBONES, Backbone
from extractors.downloads import DownloadFailed, PublishedFile, downloads_allowed, file_digest
from extractors.errors import ExtractorError
from extractors.recipe import RANDOM_WEIGHTS, FlowSettings, Recipe


class MissingWeights(ExtractorError):
    """A weights file is neither at hand nor to be downloaded."""


@dataclass(frozen=True)
class Weights:
    backbone: str
    files: Mapping[str, Path]
    """By its flat name, the absolute path of every file that a worker needs."""
    digests: Mapping[str, str]
    """For each stream, the SHA-256 of its checkpoint, or "random"."""

    def checkpoint(self, stream: str) -> Path | None:
        """The file that holds a stream's network, or None if its weights are random."""
        if self.digests[stream] == RANDOM_WEIGHTS:
            return None
        return self.files[BACKBONES[self.backbone].files[stream][0].name]


def resolve_weights(backbone: str, streams: Sequence[str], source: str | None) -> Weights:
    """`source` is a local folder, "random", or None for the published files."""
    spec = _checked_backbone(backbone, streams)
    streams = [stream for stream in spec.streams if stream in streams]
    if source == RANDOM_WEIGHTS:
        return Weights(backbone, {}, dict.fromkeys(streams, RANDOM_WEIGHTS))
    needed = [file for stream in streams for file in spec.files[stream]]
    try:
        if source is None:
            files = _published(backbone, needed)
        else:
            files = _in_folder(backbone, needed, Path(source).expanduser().absolute())
        digests = {stream: file_digest(files[spec.files[stream][0].name]) for stream in streams}
    except OSError as error:
        raise ExtractorError(
            f"Cannot read {error.filename}: {error.strerror}. Check its permissions."
        ) from error
    return Weights(backbone, files, digests)


def make_recipe(
    backbone: str,
    weights: Weights,
    crops: Literal[1, 10] = 1,
    flow: FlowSettings = FlowSettings(),  # noqa: B008 (frozen)
) -> Recipe:
    spec = _checked_backbone(backbone, list(weights.digests))
    if crops not in spec.crops:
        choices = " or ".join(map(str, spec.crops))
        raise ExtractorError(f"The {backbone} backbone cannot take {crops} crops. Use {choices}.")
    return Recipe(
        backbone,
        dict(weights.digests),
        short_side=spec.short_side,
        crop_size=spec.crop_size,
        crops=crops,
        flow=flow,
    )


def _checked_backbone(name: str, streams: Sequence[str]) -> Backbone:
    if name not in BACKBONES:
        raise ExtractorError(f"There is no backbone {name!r}. Use one of: {', '.join(BACKBONES)}.")
    spec = BACKBONES[name]
    lacking = [stream for stream in streams if stream not in spec.streams]
    if lacking or not streams:
        cause = f"has no stream {lacking[0]!r}" if lacking else "was given no stream"
        raise ExtractorError(
            f"The {name} backbone {cause}. Use --streams {','.join(spec.streams)}."
        )
    if spec.requires and find_spec(spec.requires) is None:
        raise ExtractorError(
            f"The {name} backbone needs the {spec.requires} package. "
            f"Install it with: pip install 'actionreel[{spec.requires}]'"
        )
    return spec


def _in_folder(backbone: str, needed: Sequence[PublishedFile], folder: Path) -> dict[str, Path]:
    absent = [file for file in needed if not (folder / file.name).is_file()]
    if absent:
        names = ", ".join(file.name for file in absent)
        cause = f"{folder} lacks {names}" if folder.is_dir() else f"{folder} is not a folder"
        raise _missing(backbone, absent, cause)
    return {file.name: folder / file.name for file in needed}


def _published(backbone: str, needed: Sequence[PublishedFile]) -> dict[str, Path]:
    files = {}
    for file in needed:
        path = file.cached()
        if path is None and not downloads_allowed():
            raise _missing(backbone, needed, "ACTIONREEL_OFFLINE forbids the download")
        try:
            files[file.name] = path or file.download()
        except DownloadFailed as error:
            raise _missing(backbone, needed, f"for {file.name}, {error}") from error
    return files


def _missing(backbone: str, files: Sequence[PublishedFile], cause: str) -> MissingWeights:
    lines = [
        f"The {backbone} weights are missing: {cause}.",
        "Put these files in a folder and pass it as --weights FOLDER:",
        *(f"  {file.name} from {file.url}" for file in files),
    ]
    if backbone != "xclip":
        lines.append(
            "Where only Hugging Face can be reached, --backbone xclip or --find TEXT "
            "gives real results."
        )
    return MissingWeights("\n".join(lines))
