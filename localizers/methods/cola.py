"""CoLA: Zhang, Cao, Yang, Chen and Zou, "Weakly-Supervised Temporal Action Localization with
Snippet Contrastive Learning", CVPR 2021. Equation numbers are the paper's.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from localizers.batches import Batch, spread_evenly
from localizers.manifest import Manifest
from localizers.methods.cola_fused import FusedSummary, Workspace
from localizers.methods.cola_mining import Mined, mine, relative_distance_offsets
from localizers.methods.layers import (
    TemporalConv,
    dropout_mask,
    likely_classes,
    masked_mean,
)
from localizers.methods.network import Network
from localizers.proposals import Proposals, joined, nms, outer_inner, runs, upsample
from localizers.records import GroundTruth, VideoFeatures
from localizers.settings import ColaSettings

UPSAMPLING = 24
ACTIONNESS_THRESHOLDS = np.linspace(0.1, 0.9, 33)
CLASS_SCORE_WEIGHT = 0.2
NONE_SCORE = 3.0
"""A softmax can say "no action" only against a further score. A learned one dies in the ReLU."""
MRDO_SCALES = (0.2, 0.4, 0.6, 0.8, 1.0)


class Summary(NamedTuple):
    """All that the losses need of the (B, T, width) embeddings."""

    logits: Tensor
    """(B, T, C): the T-CAS before its ReLU."""
    pooled: Tensor
    """(B, 4, width): the two queries, then their two positives."""
    dots: Tensor
    """(B, T, 2): each snippet's product with each query."""
    squares: Tensor
    """(B, T): each snippet's squared norm."""


class Cola(Network):
    stretches = True
    reach = 1

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        self.settings = cast(ColaSettings, manifest.settings)
        self.classes = len(manifest.classes)
        self.has_none = manifest.saw_empty_videos or self.classes == 1
        self.embed = TemporalConv(sum(manifest.streams.values()), self.settings.width)
        self.classify = nn.Linear(self.settings.width, self.classes, bias=False)
        self.workspace = Workspace()

    def forward(self, rows: Tensor, index: Tensor) -> Tensor:
        """Eq. 1: the T-CAS."""
        return self.classify(self.embed(rows, index).relu()).relu()

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings = self.settings
        mined: list[Mined] = []

        def select(logits: Tensor) -> Tensor:
            actionness = logits.detach().relu().sum(dim=2)
            mined.append(mine(actionness, settings, batch.random))
            return pooling_weights(mined[0], actionness.shape[1], settings.pairs, batch.random)

        summary = self.summarise(batch, select)
        cas = summary.logits.relu()
        has_action = batch.labels.any(dim=1)
        scores = self._video_scores(cas)
        targets = torch.cat([batch.labels, ~has_action[:, None]], dim=1)[:, : scores.shape[1]]
        action = action_loss(scores, targets, settings.action_loss)
        if self.classes == 1 and not self.manifest.saw_empty_videos:
            # Every video has the same tag, so their least active snippets stand in for "none".
            least_active = -self._top_mean(-cas)
            action = action + functional.softplus(least_active - NONE_SCORE).mean()
        losses = {"action": settings.action_weight * action}
        if settings.refine != "none":
            contrast = snico_loss(summary, mined[0], settings, batch.random)
            losses["snico"] = settings.contrast_weight * masked_mean(contrast, has_action)  # Eq. 8
        return losses

    def summarise(self, batch: Batch, select: Callable[[Tensor], Tensor]) -> Summary:
        """One training pass. `select` turns the logits into (B, T, 4) weights for pooling."""
        shape = (*batch.index.shape, self.settings.width)
        keep, scale = dropout_mask(shape, self.settings.dropout, batch.random, self.device)
        classifier = self.classify.weight * scale
        if self.device.type == "cpu" and batch.rows.dtype == torch.bfloat16:
            weights = (self.embed.weight, self.embed.bias, classifier)
            inputs = (batch.rows, batch.index, keep, select, self.workspace)
            return Summary(*FusedSummary.apply(*weights, *inputs))
        embedded = self.embed(batch.rows, batch.index).relu().float().view(shape)
        logits = (embedded * keep) @ classifier.T
        pooled = select(logits).mT @ embedded
        return Summary(logits, pooled, embedded @ pooled[:, :2].mT, embedded.square().sum(dim=2))

    def localize(self, video: VideoFeatures) -> tuple[np.ndarray, dict[int, Proposals]]:
        cas = self._cas(video)
        video_probabilities = self._video_scores(cas[None])[0].softmax(0).numpy()
        likely = likely_classes(video_probabilities, self.settings.class_threshold)
        chosen = [label for label in likely if label < self.classes]
        activations = cas.numpy()
        actionness = upsample(_unit_range(activations.sum(axis=1)), UPSAMPLING)
        actionness_runs = runs(actionness, ACTIONNESS_THRESHOLDS)

        # Tags share the softmax, so the best class is as certain as the chosen ones together.
        presence = video_probabilities * video_probabilities[chosen].sum()
        presence /= video_probabilities[chosen].max(initial=1e-12)
        centres = spread_evenly(len(cas), video.snippets)
        probabilities = np.zeros((video.snippets, self.classes), np.float32)
        detections = {}
        for label in chosen:
            curve = _unit_range(activations[:, label])
            probabilities[:, label] = presence[label] * curve[centres]
            spans, scores = self._propose(upsample(curve, UPSAMPLING), actionness_runs)
            scored = Proposals(spans, scores + CLASS_SCORE_WEIGHT * video_probabilities[label])
            kept = nms(scored, self.settings.nms_tiou)
            detections[label] = kept.scaled(video.snippets / len(actionness))
        return probabilities, detections

    def diagnostics(self, videos: Iterable[VideoFeatures], truth: GroundTruth) -> dict[str, Any]:
        """mRDO of the hard snippets at each scale δ, over the videos that have true actions."""
        spans: dict[str, list[tuple[float, float]]] = {}
        for segment in truth.segments:
            spans.setdefault(segment.video, []).append((segment.start, segment.end))
        offsets = []
        for video in (video for video in videos if video.video in spans):
            actionness = self._cas(video)[None].sum(dim=2)
            mined = mine(actionness, self.settings, np.random.default_rng(self.settings.seed))
            hard = torch.cat([mined.hard_action[0], mined.hard_background[0]]).numpy()
            duration = video.snippets * video.snippet_seconds
            seconds = (hard + 0.5) * duration / actionness.shape[1]
            true = np.array(spans[video.video])
            offsets.append(
                [relative_distance_offsets(seconds, true, d, duration).mean() for d in MRDO_SCALES]
            )
        if not offsets:
            return {}
        means = np.mean(offsets, axis=0).tolist()
        return {"mRDO": dict(zip(map(str, MRDO_SCALES), means, strict=True))}

    def _cas(self, video: VideoFeatures) -> Tensor:
        """The T-CAS of a video, stretched to T as in training but never thinned."""
        length = max(video.snippets, cast(int, self.settings.snippets))
        return self.outputs(video, spread_evenly(video.snippets, length))

    def _video_scores(self, cas: Tensor) -> Tensor:
        """(B, C) scores of the classes, followed by that of "no action" if there is one."""
        return functional.pad(self._top_mean(cas), (0, int(self.has_none)), value=NONE_SCORE)

    def _top_mean(self, cas: Tensor) -> Tensor:
        k_easy = max(1, cas.shape[1] // self.settings.easy_ratio)
        return cas.topk(k_easy, dim=1, sorted=False).values.mean(dim=1)

    def _propose(self, curve: np.ndarray, actionness_runs: np.ndarray) -> Proposals:
        parts = [Proposals(actionness_runs, outer_inner(curve, actionness_runs))]
        for threshold in np.arange(10) * self.settings.activation_step:
            spans = runs(curve, [threshold])
            parts.append(Proposals(spans, outer_inner(curve * (curve > threshold), spans)))
        return joined(parts)


def action_loss(video_scores: Tensor, labels: Tensor, form: str) -> Tensor:
    """Eq. 9, or the released code's binary form with a sum over classes in place of its mean."""
    targets = labels / labels.sum(dim=1, keepdim=True)
    if form == "categorical":
        return functional.cross_entropy(video_scores, targets)
    # A diverged run must reach the trainer's check, and the binary loss refuses NaN.
    probabilities = video_scores.softmax(dim=1).nan_to_num()
    return functional.binary_cross_entropy(probabilities, targets, reduction="sum") / len(labels)


def pooling_weights(mined: Mined, length: int, pairs: str, random: np.random.Generator) -> Tensor:
    """(B, T, 4) weights that give the mean of each mined set, or one member drawn from it."""
    columns = []
    for positions in mined:
        if pairs == "sampled":
            positions = positions[:, random.integers(positions.shape[1], size=1)]
        counts = positions.new_zeros(len(positions), length)
        counts.scatter_add_(1, positions, torch.ones_like(positions))
        columns.append(counts / positions.shape[1])
    return torch.stack(columns, dim=2)


def snico_loss(
    summary: Summary, mined: Mined, settings: ColaSettings, random: np.random.Generator
) -> Tensor:
    """Eq. 10 and 11 for each of the B videos."""
    snippet_norms = summary.squares.clamp(min=1e-12).sqrt()
    terms = []
    for side, (name, negatives) in enumerate(
        [("action", mined.easy_background), ("background", mined.easy_action)]
    ):
        if settings.refine not in (name, "both"):
            continue
        if settings.negatives is not None:
            negatives = negatives[:, random.permutation(negatives.shape[1])[: settings.negatives]]
        query, positive = summary.pooled[:, side], summary.pooled[:, side + 2]
        attraction = (query * functional.normalize(positive, dim=1)).sum(dim=1, keepdim=True)
        repulsion = (summary.dots[..., side] / snippet_norms).gather(1, negatives)
        query_norms = query.norm(dim=1, keepdim=True).clamp(min=1e-6)
        cosines = torch.cat([attraction, repulsion], dim=1) / query_norms
        terms.append(-(cosines / settings.temperature).log_softmax(dim=1)[:, 0])
    return torch.stack(terms).sum(dim=0)


def _unit_range(curve: np.ndarray) -> np.ndarray:
    """Scaled to [0, 1] over time. A flat curve is all ones, unless it is zero."""
    spread = np.ptp(curve)
    return (curve - curve.min()) / spread if spread > 0 else (curve > 0).astype(curve.dtype)
