"""The methods, their typed settings and the papers' presets. Importable without torch."""

import difflib
import math
from collections.abc import Collection, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self, get_args, get_origin

import numpy as np

from localizers.errors import LocalizerError

DEFAULT_METHOD = "consensus"
DEFAULT_THRESHOLD = 0.5
LONGEST_SEQUENCE = 750
"""Snippets of one video in one training step, unless the settings name more."""

Precision = Literal["auto", "float32", "bfloat16"]


def ranged(default: float | None, low: float, high: float = 1e6) -> Any:
    """A numeric setting and its inclusive limits. A default of None follows from the archive."""
    return field(default=default, metadata={"limits": (low, high)})


@dataclass(frozen=True)
class Settings:
    """What the trainer needs for any method."""

    method: ClassVar[str]
    seed: int = ranged(0, 0, 2**63 - 1)
    steps: int | None = ranged(None, 1, 10**8)
    snippets: int | None = ranged(None, 1, 100_000)
    """T, the most snippets that a video gives to one step."""
    batch_size: int = ranged(16, 1, 4096)
    learning_rate: float = ranged(1e-4, 1e-9, 1)
    weight_decay: float = ranged(5e-4, 0, 10)
    precision: Precision = "auto"
    """Of the large products in training. `auto` is bfloat16 where the processor has it."""

    def fitted(self, lengths: Collection[int]) -> Self:
        """These settings with the open ones filled in for training videos of these lengths."""
        steps, snippets = self._schedule(lengths)
        return replace(self, steps=self.steps or steps, snippets=self.snippets or snippets)

    def _schedule(self, lengths: Collection[int]) -> tuple[int, int]:
        """Steps and T."""
        raise NotImplementedError

    def _steps(self, videos: int, epochs: int, least: int, most: int) -> int:
        return min(max(epochs * videos // self.batch_size, least), most)


@dataclass(frozen=True)
class ColaSettings(Settings):
    """The defaults follow the authors' released code."""

    method: ClassVar[str] = "cola"
    width: int = ranged(2048, 1, 8192)
    dropout: float = ranged(0.7, 0, 0.99)
    action_loss: Literal["binary", "categorical"] = "binary"
    actionness: Literal["median", "sigmoid"] = "median"
    hard_mining: Literal["top", "sampled"] = "top"
    easy_mining: Literal["dropout", "exclusive"] = "dropout"
    pairs: Literal["mean", "sampled"] = "mean"
    refine: Literal["both", "action", "background", "none"] = "both"
    """The terms of the SniCo loss (Table 3)."""
    negatives: int | None = ranged(None, 1)
    """S (Table 4). By default, every opposite easy snippet."""
    small_mask: int = ranged(3, 0, 1000)
    large_mask: int = ranged(6, 1, 1000)
    """m and M (Table 5)."""
    easy_ratio: int = ranged(5, 1)
    hard_ratio: int = ranged(20, 1)
    action_weight: float = ranged(0.5, 0)
    """The released code's is 1/C, which lets SniCo drown the action loss as C grows."""
    contrast_weight: float = ranged(0.01, 0)
    temperature: float = ranged(0.07, 1e-3)
    class_threshold: float = ranged(0.2, 0, 1)
    activation_step: float = ranged(0.025, 1e-3, 0.1)
    """Activations are cut at ten thresholds this far apart, from zero."""
    nms_tiou: float = ranged(0.6, 0, 1)

    def __post_init__(self) -> None:
        if self.small_mask >= self.large_mask:
            raise LocalizerError(
                f"small_mask ({self.small_mask}) must be less than large_mask ({self.large_mask})"
            )

    def _schedule(self, lengths: Collection[int]) -> tuple[int, int]:
        long_video = 10 * math.ceil(np.quantile(list(lengths), 0.9) / 10)
        return self._steps(len(lengths), 480, 1200, 8000), min(long_video, LONGEST_SEQUENCE)


@dataclass(frozen=True)
class SubspaceSettings(Settings):
    method: ClassVar[str] = "subspace"
    batch_size: int = ranged(8, 1, 4096)
    learning_rate: float = ranged(3e-4, 1e-9, 1)
    base_learning_rate: float = ranged(1e-3, 1e-9, 1)
    base_share: float = ranged(0.75, 0.01, 0.99)
    """The share of the steps that train the Base modules."""
    variant: int = ranged(5, 0, 5)
    """0# to 5# of Table 4."""
    width: int = ranged(512, 1, 4096)
    """D, the width of each subspace."""
    alpha: float = ranged(0.2, 0, 0.5)
    beta: float = ranged(0.4, 0, 1)
    margin: float = ranged(1.0, 0, 2)
    background_weight: float = ranged(0.1, 0)
    class_threshold: float = ranged(0.1, 0, 1)
    nms_tiou: float = ranged(0.6, 0, 1)

    def _schedule(self, lengths: Collection[int]) -> tuple[int, int]:
        return self._steps(len(lengths), 150, 600, 40_000), LONGEST_SEQUENCE


@dataclass(frozen=True)
class ConsensusSettings(Settings):
    method: ClassVar[str] = "consensus"
    batch_size: int = ranged(8, 1, 4096)
    learning_rate: float = ranged(0.7, 1e-9, 1)
    """The share of a Newton step that one epoch takes."""
    weight_decay: float = ranged(0.03, 0, 10)
    """The final ridge penalty, times the number of videos."""
    precision: Precision = "float32"
    first_penalty: float = ranged(0.2, 0, 10)
    warmup: float = ranged(0.1, 0.01, 1)
    """The share of the steps that learn from the tags alone."""
    smoothing: float = ranged(0.7, 0, 100)
    """The standard deviation of the Gaussian over time, in snippets."""

    def _schedule(self, lengths: Collection[int]) -> tuple[int, int]:
        return self._steps(len(lengths), 40, 160, 20_000), 4096


class Method(NamedTuple):
    settings: type[Settings]
    network: str
    """`module:class`, imported only when it is needed."""


METHODS = {
    "consensus": Method(ConsensusSettings, "localizers.methods.consensus:Consensus"),
    "cola": Method(ColaSettings, "localizers.methods.cola:Cola"),
    "subspace": Method(SubspaceSettings, "localizers.methods.subspace:Subspace"),
}

_ACTIVITYNET: dict[str, dict[str, object]] = {
    "cola": {
        "snippets": 50,
        "steps": 8000,
        "batch_size": 128,
        "action_weight": 0.1,
        "class_threshold": 0.1,
        "activation_step": 0.015,
    },
    "subspace": {"steps": 40_000, "batch_size": 16},
}
PRESETS: dict[str, dict[str, dict[str, object]]] = {
    "thumos14": {
        "cola": {"snippets": 750, "steps": 6000, "action_weight": 0.05},
        "subspace": {"steps": 10_000},
    },
    "activitynet12": _ACTIVITYNET,
    "activitynet13": _ACTIVITYNET,
}
"""Settings by benchmark, then method. Consensus takes its own from the data."""


def resolve_settings(method: str, preset: str | None, overrides: Mapping[str, object]) -> Settings:
    """A method's defaults, then the preset, then the overrides, which may be typed or text."""
    _require_known("method", method, METHODS)
    if preset is not None:
        _require_known("preset", preset, PRESETS)
        overrides = {**PRESETS[preset].get(method, {}), **overrides}
    kind = METHODS[method].settings
    known = {setting.name: setting for setting in fields(kind)}
    for name in overrides:
        _require_known(f"{method} setting", name, known)
    return kind(**{name: _parse(known[name], value) for name, value in overrides.items()})


def _require_known(what: str, name: object, known: Collection[str]) -> None:
    if isinstance(name, str) and name in known:
        return
    close = difflib.get_close_matches(str(name).lower(), known, n=1)
    hint = f"Did you mean {close[0]!r}? " if close else ""
    raise LocalizerError(f"Unknown {what} {name!r}. {hint}Choose from: {', '.join(known)}.")


def _parse(setting: Field, value: object) -> Any:
    if get_origin(setting.type) is Literal:
        _require_known(setting.name, value, get_args(setting.type))
        return value
    if value is None and setting.default is None:
        return None
    kind = float if setting.type is float else int
    low, high = setting.metadata["limits"]
    try:
        # Going through text refuses True, and 2.5 for a whole number.
        number = kind(str(value))
    except ValueError:
        number = math.nan
    if not low <= number <= high:
        noun = "a number" if kind is float else "a whole number"
        raise LocalizerError(f"{setting.name} must be {noun} from {low} to {high}, not {value!r}.")
    return number
