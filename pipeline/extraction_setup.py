"""The extraction flags, checked and resolved once in the driver."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypedDict

from extractors.backbones import BACKBONES
from extractors.decode import DECODERS
from extractors.flow import FLOW_BACKENDS
from extractors.recipe import RANDOM_WEIGHTS, FlowSettings, Recipe
from extractors.weights import Weights, make_recipe, resolve_weights
from pipeline.cache.block import Block
from pipeline.cache.store import Cache, Shelf
from pipeline.errors import ActionreelError, check_choice
from pipeline.recipes import flow_settings
from pipeline.storage import Location, PathLike

DEFAULT_BACKBONE = "i3d"
DEFAULT_DEADLINE_SECONDS = 120.0


class ExtractionFlags(TypedDict, total=False):
    """The keyword arguments that `run` and `extract` share. None means the default."""

    cache: PathLike | None
    weights: PathLike | None
    backbone: str | None
    streams: str | Sequence[str] | None
    ten_crop: bool | None
    flow: str | None
    flow_settings: Mapping[str, object] | None
    decoder: str | None
    decode_deadline: float | None
    force: bool | None


@dataclass(frozen=True)
class ExtractionSetup:
    recipe: Recipe
    weights: Weights
    cache: Cache
    flow_backend: str | None
    decoder: str | None
    deadline_seconds: float
    force: bool

    @cached_property
    def shelves(self) -> dict[str, Shelf]:
        streams = self.recipe.streams
        return {name: self.cache.shelf(self.recipe, name, self.flow_backend) for name in streams}

    def cached_blocks(self, digest: str) -> dict[str, Block]:
        """The streams that the cache has whole and sound for a video."""
        blocks = {stream: shelf.read(digest) for stream, shelf in self.shelves.items()}
        return {stream: block for stream, block in blocks.items() if block}

    def stored_snippets(self, digest: str, streams: Iterable[str]) -> set[int]:
        """The snippets of an unfinished video that the cache has in each of these streams."""
        return set.intersection(*(self.shelves[name].stored_snippets(digest) for name in streams))


def resolve_extraction(
    flags: ExtractionFlags,
    *,
    backbone: str | None = None,
    streams: Sequence[str] | None = None,
    like: Recipe | None = None,
) -> ExtractionSetup:
    """What the flags leave open comes from the recipe `like`, else from the other arguments."""
    if unknown := flags.keys() - ExtractionFlags.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    check_choice("--flow", flags.get("flow"), FLOW_BACKENDS)
    check_choice("--decoder", flags.get("decoder"), DECODERS)
    backbone = flags.get("backbone") or (like.backbone if like else backbone or DEFAULT_BACKBONE)
    check_choice("--backbone", backbone, BACKBONES)
    streams = stream_names(flags.get("streams")) or streams or BACKBONES[backbone].streams
    crops: Literal[1, 10] = 10 if flags.get("ten_crop") else like.crops if like else 1
    flow = flow_settings(like.flow if like else FlowSettings(), flags.get("flow_settings") or {})
    deadline_seconds = flags.get("decode_deadline")
    if deadline_seconds is not None and not deadline_seconds > 0:
        raise ActionreelError(f"--decode-deadline must be above 0, not {deadline_seconds}.")
    cache = Cache(flags.get("cache"))
    cache.root.check_lasting("--cache")
    weights = resolve_weights(backbone, streams, _weights_source(flags.get("weights")))
    return ExtractionSetup(
        recipe=make_recipe(backbone, weights, crops, flow),
        weights=weights,
        cache=cache,
        flow_backend=flags.get("flow"),
        decoder=flags.get("decoder"),
        deadline_seconds=deadline_seconds or DEFAULT_DEADLINE_SECONDS,
        force=bool(flags.get("force")),
    )


def stream_names(streams: str | Sequence[str] | None) -> Sequence[str] | None:
    return streams.lower().replace(",", " ").split() if isinstance(streams, str) else streams


def _weights_source(where: PathLike | None) -> str | None:
    if where is None or where == RANDOM_WEIGHTS:
        return None if where is None else RANDOM_WEIGHTS
    folder = Location.of(where)
    if not folder.is_local:
        raise ActionreelError(f"--weights must be a local folder. Copy {folder} to this machine.")
    return folder.path
