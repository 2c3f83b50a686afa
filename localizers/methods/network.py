"""What the trainer and the saved model ask of a method."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from localizers.batches import Batch, pack
from localizers.manifest import Manifest
from localizers.proposals import Proposals
from localizers.records import GroundTruth, VideoFeatures

WINDOW_SNIPPETS = 2048


class Network(nn.Module):
    stretches: ClassVar[bool] = False
    """Whether a video shorter than T is stretched to T in training."""
    reach: ClassVar[int] = 0
    """How many snippets on either side affect one output."""

    def __init__(self, manifest: Manifest) -> None:
        super().__init__()
        self.manifest = manifest

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def training_dtype(self) -> torch.dtype:
        """The type of a batch's rows and of the large products. Inference is in float32."""
        if self.manifest.settings.precision != "auto":
            return getattr(torch, self.manifest.settings.precision)
        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        return torch.bfloat16 if native else torch.float32

    def prepare(self, videos: Sequence[VideoFeatures]) -> None:
        """Take statistics from the training videos, before the first step."""

    def optimizer(self) -> torch.optim.Optimizer:
        settings = self.manifest.settings
        return torch.optim.Adam(
            self.parameter_groups(),
            lr=settings.learning_rate,
            weight_decay=settings.weight_decay,
            fused=True,
        )

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.parameters())}]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The weighted terms of the loss, by name."""
        raise NotImplementedError

    def forward(self, rows: Tensor, index: Tensor) -> Tensor:
        """(T, K) outputs for inference on the one sequence that the (1, T) index spells."""
        raise NotImplementedError

    def localize(self, video: VideoFeatures) -> tuple[np.ndarray, dict[int, Proposals]]:
        """(snippets, C) probabilities, and proposals in snippets by class."""
        raise NotImplementedError

    def diagnostics(self, videos: Iterable[VideoFeatures], truth: GroundTruth) -> dict[str, Any]:
        return {}

    @torch.no_grad()
    def outputs(self, video: VideoFeatures, sequence: np.ndarray | None = None) -> Tensor:
        """`forward` on the CPU for a whole video, a window at a time so that memory is bounded."""
        sequence = np.arange(video.snippets) if sequence is None else sequence
        parts = []
        for first in range(0, len(sequence), WINDOW_SNIPPETS):
            margin = min(first, self.reach)
            window = sequence[first - margin : first + WINDOW_SNIPPETS + self.reach]
            rows, index = pack([video], [window], self.manifest.streams)
            output = self(rows.to(self.device), index.to(self.device))
            parts.append(output[margin : margin + WINDOW_SNIPPETS].cpu())
        return torch.cat(parts)
