"""Consensus: a linear snippet classifier that teaches itself, from coarse to fine.

It starts from the tags alone. Then, in each tagged video, the snippets that it scores nearer to
the best than to the worst become the action, and all others background. A flexible model would
only memorise these guesses, so a heavy ridge penalty first limits it to what many videos agree
on. The penalty fades as the guesses improve.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from localizers.batches import Batch, sample_rows
from localizers.decoding import detect
from localizers.manifest import Manifest
from localizers.methods.network import Network
from localizers.proposals import Proposals, smooth
from localizers.records import VideoFeatures
from localizers.settings import ConsensusSettings

SETTLING_SHARE = 0.25
"""In this last share of the steps the penalty is final, and the step size falls to zero."""
MIDPOINT = 0.55
"""Where action begins, on a scale from the level of background to that of action."""
SHARPNESS = 12.0
"""The slope of the logistic curve around the midpoint."""
ANSWER_SMOOTHING = 1.6
"""A person wants whole actions, so their curve is this much smoother than the detections'."""
RIVALRY = 0.5
"""The share of its lag that a class loses, in the answer, to a stronger one at the same time."""


class Levels(NamedTuple):
    """How the training videos score, by class."""

    action: np.ndarray
    low_point: np.ndarray
    """The mean over the videos that are tagged with the class."""
    background_power: np.ndarray
    """The mean square of the other snippets."""
    rarity: np.ndarray
    """The log odds that a snippet is not the action."""


class Consensus(Network):
    centre: Tensor
    running: Tensor
    """(2, 3, C): the recent sums behind `Levels`, then their weights."""

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        self.settings = cast(ConsensusSettings, manifest.settings)
        self.widths = list(manifest.streams.values())
        self.weight = nn.Parameter(torch.zeros(sum(self.widths) + 1, len(manifest.classes)))
        self.register_buffer("centre", torch.zeros(sum(self.widths)))
        self.register_buffer("running", torch.zeros(2, 3, len(manifest.classes)))

    def prepare(self, videos: Sequence[VideoFeatures]) -> None:
        most = cast(int, self.settings.snippets)
        self.epoch_videos = len(videos)
        self.epoch_rows = sum(min(video.snippets, most) for video in videos)
        rows = sample_rows(videos, self.manifest.streams, most).to(self.device)
        self.centre.copy_(_signed_root(rows).mean(dim=0))
        _, singular, self.axes = torch.linalg.svd(self.normalise(rows), full_matrices=False)
        self.variances = singular.square() / len(rows)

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
        answer -= RIVALRY * (answer.max(axis=1, keepdims=True) - answer)
        return soft_step(answer), detect(soft_step(smooth(relative, sigma)))

    def _penalty(self, progress: float) -> float:
        """Falls geometrically to a final value that is smaller the more videos there are."""
        first, warmup = self.settings.first_penalty, self.settings.warmup
        last = max(self.settings.weight_decay / self.epoch_videos, 0.5 / self.epoch_rows)
        fallen = np.interp(progress, [warmup * (1 - SETTLING_SHARE), 1 - SETTLING_SHARE], [0, 1])
        return float(last * max(first / last, 1) ** (1 - fallen))

    def _levels(self) -> Levels:
        sums, weights = self.running.cpu().numpy()
        weights = weights.clip(min=1e-12)
        action, low, power = sums / weights
        return Levels(action.clip(min=1e-6), low, power, np.log(weights[2] / weights[0]))

    def _targets(self, scores: Tensor, batch: Batch, share: float) -> Tensor:
        """(N, C) soft labels, which are zero for the classes that a video is not tagged with."""
        curves, index = scores.cpu().numpy(), batch.index.cpu().numpy()
        targets, lows = np.zeros_like(curves), np.zeros(curves.shape[1])
        usual_lows = self._levels().low_point
        for video, label in batch.labels.nonzero().tolist():
            rows = index[video][index[video] >= 0]
            curve = smooth(curves[rows, label], self.settings.smoothing)
            low = low_point(curve)
            if batch.progress >= self.settings.warmup:
                target = soft_labels(curve, min(low, usual_lows[label]))
            elif len(self.manifest.classes) > 1 or self.manifest.saw_empty_videos:
                target = np.full_like(curve, 0.5)
            else:
                # All videos have the same tag. Actions tend to excite the features most.
                strength = self._strength(batch.rows[rows])
                target = soft_labels(strength, low_point(strength))
            targets[rows, label] = target
            lows[label] += low
        sums = [(targets * curves).sum(axis=0), lows, ((1 - targets) * curves**2).sum(axis=0)]
        weights = [targets.sum(axis=0), batch.labels.sum(dim=0).tolist(), (1 - targets).sum(axis=0)]
        self.running.lerp_(self.running.new_tensor(np.array([sums, weights])), share)
        return torch.from_numpy(targets).to(self.device)

    def _strength(self, rows: Tensor) -> np.ndarray:
        """The length of each snippet's features, with each stream's variation weighted alike."""
        norms = torch.stack([part.float().norm(dim=1) for part in rows.split(self.widths, dim=1)])
        spread = norms.std(dim=1, correction=0, keepdim=True).clamp(min=1e-12)
        return smooth((norms / spread).sum(dim=0).cpu().numpy(), self.settings.smoothing)


def low_point(curve: np.ndarray) -> float:
    """The mean of the lowest quarter."""
    return float(np.sort(curve)[: max(1, len(curve) // 4)].mean())


def soft_labels(curve: np.ndarray, low: float) -> np.ndarray:
    """Near 1 where the curve is past the midpoint from `low` to its peak, or is flat.

    The peak is the mean of the top √L values, so an action may be a small part of a long video.
    """
    peak = np.sort(curve)[-math.ceil(math.sqrt(len(curve))) :].mean()
    return soft_step(1 - (peak - curve) / max(peak - low, 1e-6))


def soft_step(levels: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(SHARPNESS / 2 * (levels - MIDPOINT))


def _signed_root(rows: Tensor) -> Tensor:
    return rows.abs().sqrt_().copysign_(rows)
