"""Consensus: a linear snippet classifier that teaches itself, from coarse to fine.

It starts from the tags, and from how strongly each snippet excites the features. Then, in each
tagged video, the snippets that score nearer to the best than to the worst become the action, and
their look-alikes in other videos count against it. A flexible model would only memorise these
guesses, so a heavy ridge penalty first limits it to what many videos agree on. The penalty fades
as the guesses improve.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from localizers.batches import Batch, sample_rows
from localizers.decoding import detect
from localizers.manifest import Manifest
from localizers.methods.consensus_guesses import MIDPOINT, Levels, ends_of, guess, soft_step, totals
from localizers.methods.network import Network
from localizers.proposals import Proposals, smooth
from localizers.records import VideoFeatures
from localizers.settings import ConsensusSettings

SETTLING_SHARE = 0.25
"""In this last share of the steps the penalty is final, and the step size falls to zero."""
LAST_STRENGTH_WEIGHT = 0.2
"""Beside the model's scores, in the evidence. It starts higher by 1."""
ANSWER_SMOOTHING = 1.6
"""A person wants whole actions, so their curve is this much smoother than the detections'."""
CAUTION = 0.075
"""The answer asks this much more, as unseen scenes score higher than the training background."""
RIVALRY = 0.5
"""The share of its lag that a class loses, in the answer, to a stronger one at the same time."""


class Strength:
    """The length of a snippet's features as a standard score, with the streams weighted alike."""

    def __init__(self, sample: Tensor, widths: list[int]) -> None:
        self._widths = widths
        lengths = self._lengths(sample)
        spreads, self._means = torch.std_mean(lengths, dim=0, correction=0)
        # In features of unit length, such as X-CLIP's, only the rounding varies.
        self._gains = torch.where(spreads > 1e-3 * self._means, 1 / spreads, 0)
        self._gains /= self(sample).std(correction=0).clamp(min=1e-12)

    def __call__(self, rows: Tensor) -> Tensor:
        return (self._lengths(rows) - self._means) @ self._gains

    def _lengths(self, rows: Tensor) -> Tensor:
        return torch.stack([part.float().norm(dim=1) for part in rows.split(self._widths, 1)], 1)


class Consensus(Network):
    centre: Tensor
    running: Tensor
    """The recent mean of the totals behind `Levels`."""

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        self.settings = cast(ConsensusSettings, manifest.settings)
        self.widths = list(manifest.streams.values())
        tags_differ = len(manifest.classes) > 1 or manifest.saw_empty_videos
        self.warmup = self.settings.warmup if tags_differ else 0.0
        self.weight = nn.Parameter(torch.zeros(sum(self.widths) + 1, len(manifest.classes)))
        self.register_buffer("centre", torch.zeros(sum(self.widths)))
        self.register_buffer("running", torch.zeros(2, 4, len(manifest.classes)))

    def prepare(self, videos: Sequence[VideoFeatures]) -> None:
        most = cast(int, self.settings.snippets)
        self.epoch_videos = len(videos)
        self.epoch_rows = sum(min(video.snippets, most) for video in videos)
        rows = sample_rows(videos, self.manifest.streams, most).to(self.device)
        self.centre.copy_(_signed_root(rows).mean(dim=0))
        _, singular, self.axes = torch.linalg.svd(self.normalise(rows), full_matrices=False)
        self.variances = singular.square() / len(rows)
        self.strength = Strength(rows, self.widths)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=self.settings.learning_rate)

    def normalise(self, rows: Tensor) -> Tensor:
        """Square roots, centred, of unit length with an equal share per stream, and then a 1."""
        streams = (_signed_root(rows.float()) - self.centre).split(self.widths, dim=1)
        parts = [functional.normalize(part, dim=1) / len(streams) ** 0.5 for part in streams]
        return torch.cat([*parts, torch.ones_like(parts[0][:, :1])], dim=1)

    def forward(self, rows: Tensor, index: Tensor) -> Tensor:
        return self.normalise(rows) @ self.weight

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        penalty, share = self._penalty(batch.progress), len(batch.rows) / self.epoch_rows
        step_size = share * min(1, (1 - batch.progress) / SETTLING_SHARE)
        # With the gradient divided by the curvature, an epoch's steps add up to one of Newton's.
        weight = self.weight.clone()
        gains = step_size / (self.variances[:, None] + penalty)
        weight.register_hook(lambda gradient: self.axes.T @ (gains * (self.axes @ gradient)))
        scores = self.normalise(batch.rows) @ weight
        targets = self._targets(scores.detach(), batch, share)
        return {
            "fit": (scores - targets).square().sum(dim=1).mean() / 2,
            "ridge": penalty * weight.square().sum() / 2,
        }

    def localize(self, video: VideoFeatures) -> tuple[np.ndarray, dict[int, Proposals]]:
        levels, sigma = self._levels(), self.settings.smoothing
        relative = self.outputs(video).numpy() / levels.action
        # Bayes' boundary between two Gaussians. It rises for a class that is rare and noisy.
        boundary = 0.5 + levels.rarity * levels.background_power / levels.action**2
        answer = smooth(relative, ANSWER_SMOOTHING * sigma) - (boundary - MIDPOINT).clip(min=0)
        answer -= CAUTION + RIVALRY * (answer.max(axis=1, keepdims=True) - answer)
        return soft_step(answer), detect(soft_step(smooth(relative, sigma)))

    def _coarseness(self, progress: float) -> float:
        """Falls from 1 in the warm-up to 0 when the settling starts."""
        end = 1 - SETTLING_SHARE
        return float(np.interp(progress, [self.warmup * end, end], [1, 0]))

    def _penalty(self, progress: float) -> float:
        """Falls geometrically to a final value that is smaller the more videos there are."""
        last = max(self.settings.weight_decay / self.epoch_videos, 0.5 / self.epoch_rows)
        if progress < self.warmup:  # A brief action varies too little to get past a heavy one.
            return last
        return last * max(self.settings.first_penalty / last, 1) ** self._coarseness(progress)

    def _levels(self) -> Levels:
        return Levels.of(self.running.cpu().numpy())

    @torch.no_grad()
    def _targets(self, scores: Tensor, batch: Batch, share: float) -> Tensor:
        """(N, C): the tags during the warm-up, and then the guesses."""
        tags, lengths = batch.labels.cpu().numpy(), batch.distinct_rows()
        evidence = self._evidence(scores, batch).cpu().split(lengths)
        videos = [smooth(curves.numpy(), self.settings.smoothing) for curves in evidence]
        ends = ends_of(videos, tags)
        if batch.progress < self.warmup:
            targets = 0.5 * tags.repeat(lengths, axis=0)
        else:
            targets = guess(videos, tags, ends, self._levels())
        latest = totals(scores.cpu().numpy(), targets, tags, ends)
        self.running.lerp_(scores.new_tensor(latest), share)
        return scores.new_tensor(targets)

    def _evidence(self, scores: Tensor, batch: Batch) -> Tensor:
        """(N, C): the scores and the features' strength, each over its spread in the archive."""
        slopes, constant = self.weight[:-1], self.weight[-1]
        spread = (self.variances @ (self.axes[:, :-1] @ slopes).square()).sqrt().clamp(min=1e-12)
        strength_weight = LAST_STRENGTH_WEIGHT + self._coarseness(batch.progress)
        return (scores - constant) / spread + strength_weight * self.strength(batch.rows)[:, None]


def _signed_root(rows: Tensor) -> Tensor:
    return rows.abs().sqrt_().copysign_(rows)
