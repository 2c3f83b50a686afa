"""Consensus: one snippet classifier per stream, trained on tags and averaged."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from localizers.batches import Batch, pack
from localizers.decoding import detect
from localizers.manifest import Manifest
from localizers.methods.layers import dropout_mask, masked_mean
from localizers.methods.network import Network
from localizers.proposals import Proposals, smooth
from localizers.records import VideoFeatures
from localizers.settings import ConsensusSettings


class Consensus(Network):
    mean: Tensor
    deviation: Tensor

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        self.settings = cast(ConsensusSettings, manifest.settings)
        width = sum(manifest.streams.values())
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))
        self.classify = nn.Linear(width, len(manifest.classes))

    def prepare(self, videos: Sequence[VideoFeatures]) -> None:
        chosen = [np.linspace(0, video.snippets - 1, 16).astype(int) for video in videos]
        rows = pack(videos, chosen, self.manifest.streams)[0]
        self.mean.copy_(rows.mean(dim=0))
        self.deviation.copy_(rows.std(dim=0) + 0.05)

    def forward(self, rows: Tensor, index: Tensor) -> Tensor:
        return self.classify((rows - self.mean) / self.deviation)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        rows = (batch.rows - self.mean) / self.deviation
        keep, scale = dropout_mask(rows.shape, self.settings.dropout, batch.random, self.device)
        logits = batch.spread(self.classify(rows * keep * scale))
        valid, tagged = batch.valid[..., None], batch.labels[:, None] > 0
        rank = logits.masked_fill(~valid, -torch.inf).argsort(1, descending=True).argsort(1)
        top = rank * self.settings.top_ratio < valid.sum(dim=1, keepdim=True)
        return {
            "present": masked_mean(functional.softplus(-logits), top & tagged),
            "absent": masked_mean(functional.softplus(logits), valid & ~tagged),
        }

    def localize(self, video: VideoFeatures) -> tuple[np.ndarray, dict[int, Proposals]]:
        probabilities = smooth(self.outputs(video).sigmoid().numpy(), 0.8)
        return probabilities, dict(enumerate(map(detect, probabilities.T)))
