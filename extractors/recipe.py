"""The recipe: everything that decides what a feature means."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

SNIPPET_FRAMES = 16
RANDOM_WEIGHTS = "random"


@dataclass(frozen=True)
class FlowSettings:
    """TV-L1's parameters, at OpenCV's defaults, and the bound at which flow is clipped."""

    tau: float = 0.25
    lambda_: float = 0.15
    theta: float = 0.3
    scales: int = 5
    scale_step: float = 0.8
    warps: int = 5
    iterations: int = 300
    epsilon: float = 0.01
    bound_pixels: float = 20.0


@dataclass(frozen=True)
class Recipe:
    """Stored with features and with models. Device, precision and back ends are not part of it."""

    backbone: str
    weights: Mapping[str, str]
    """For each stream, the SHA-256 of its weights file, or "random"."""
    fps: float = 25.0
    short_side: int = 256
    crop_size: int = 224
    crops: Literal[1, 10] = 1
    flow: FlowSettings = field(default_factory=FlowSettings)

    @property
    def streams(self) -> tuple[str, ...]:
        return tuple(self.weights)

    @property
    def snippet_seconds(self) -> float:
        return SNIPPET_FRAMES / self.fps

    def of_stream(self, stream: str) -> dict[str, Any]:
        """The fields that one stream's features depend on."""
        fields = asdict(self) | {"weights": self.weights[stream], "snippet_frames": SNIPPET_FRAMES}
        if stream != "flow":
            del fields["flow"]
        return fields
