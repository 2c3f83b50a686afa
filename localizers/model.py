"""A trained localizer, and its saved form."""

import pkgutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch

from localizers.checks import check_features
from localizers.decoding import localization
from localizers.errors import LocalizerError
from localizers.manifest import MANIFEST_FILE, WEIGHTS_FILE, Manifest, model_files, read_manifest
from localizers.methods.network import Network
from localizers.records import GroundTruth, Localization, VideoFeatures
from localizers.settings import METHODS


def build_network(manifest: Manifest, device: str) -> Network:
    """An untrained network whose weights follow from the seed, on any device."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(manifest.settings.seed)
        network = pkgutil.resolve_name(METHODS[manifest.method].network)(manifest)
    return network.to(device)


@dataclass(frozen=True)
class Model:
    network: Network

    @property
    def manifest(self) -> Manifest:
        return self.network.manifest

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], device: str = "cpu") -> "Model":
        manifest = read_manifest(files)
        if WEIGHTS_FILE not in files:
            raise LocalizerError(f"{WEIGHTS_FILE} is missing. Copy or train the model again.")
        try:
            network = build_network(manifest, "cpu")
            network.load_state_dict(safetensors.torch.load(files[WEIGHTS_FILE]))
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise LocalizerError(
                f"{WEIGHTS_FILE} does not fit {MANIFEST_FILE}. Copy or train the model again."
            ) from error
        return cls(network.to(device))

    def to_files(self) -> dict[str, bytes]:
        return model_files(self.manifest, safetensors.torch.save(self.network.state_dict()))

    def localize(self, video: VideoFeatures) -> Localization:
        video = self._checked(video)
        return localization(video, self.manifest.classes, *self.network.localize(video))

    def diagnostics(
        self, videos: Iterable[VideoFeatures], ground_truth: GroundTruth
    ) -> dict[str, Any]:
        """What the method can say of itself when times are known: mRDO by scale for CoLA."""
        return self.network.diagnostics(map(self._checked, videos), ground_truth)

    def _checked(self, video: VideoFeatures) -> VideoFeatures:
        video = check_features(video)
        if not self.manifest.streams.items() <= video.widths.items():
            raise LocalizerError(
                f"The model takes the streams {describe_streams(self.manifest.streams)}, but "
                f"{video.video} has {describe_streams(video.widths)}. "
                "Extract it as the training videos were."
            )
        return video


def describe_streams(widths: Mapping[str, int]) -> str:
    return " and ".join(f"{name} ({width} wide)" for name, width in widths.items())
