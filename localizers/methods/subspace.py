"""Liu, Wang, Tang, Yuan, Zheng and Hua, "Weakly Supervised Temporal Action Localization Through
Learning Explicit Subspaces for Action and Context", AAAI 2021. Equation numbers are the paper's.

Column 0 of every prediction is the background.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from localizers.batches import Batch, sample_rows
from localizers.errors import LocalizerError
from localizers.manifest import Manifest
from localizers.methods.layers import TemporalConv, likely_classes, masked_mean
from localizers.methods.network import Network
from localizers.proposals import Proposals, nms, outer_inner, runs
from localizers.records import VideoFeatures
from localizers.settings import SubspaceSettings


class Variant(NamedTuple):
    """C1 to C4 of Table 1."""

    attention_proposes: bool
    subspace_proposes: bool
    subspace_scores: bool
    residual: bool


VARIANTS = (
    Variant(True, False, False, False),
    Variant(True, False, True, False),
    Variant(False, True, False, False),
    Variant(False, True, True, False),
    Variant(False, True, True, True),
    Variant(True, True, True, True),
)


class SnippetSets(NamedTuple):
    """Eq. 11 to 14, as (B, T) booleans."""

    action: Tensor
    rgb_only: Tensor
    flow_only: Tensor
    background: Tensor

    @property
    def context(self) -> Tensor:
        return self.rgb_only | self.flow_only


class BaseModule(nn.Module):
    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.attend = nn.Linear(inputs, 1)
        self.classify = nn.Linear(inputs, classes + 1)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The (N, 1) attention of Eq. 1, and the (N, C + 1) logits of Eq. 6 before their bias."""
        rows = rows.float()
        return self.attend(rows).sigmoid(), functional.linear(rows, self.classify.weight)

    def video_logits(self, weights: Tensor, projected: Tensor, lengths: Tensor | int) -> Tensor:
        """Eq. 2 to 5. The classifier is linear, so its outputs are pooled, not the features."""
        return (weights * projected).sum(dim=-2) / lengths + self.classify.bias


class SubspaceModule(nn.Module):
    def __init__(self, inputs: int, width: int, classes: int, residual: bool) -> None:
        super().__init__()
        self.transform = nn.Linear(inputs, 2 * width)
        self.classify_action = nn.Linear(width, classes + 1)
        self.classify_context = nn.Linear(width, classes + 1)
        self.residual = residual
        if residual:
            self.first = TemporalConv(2 * width, 2 * width)
            self.second = TemporalConv(2 * width, 2 * width)
            self.classify_set = nn.Linear(2 * width, len(SnippetSets._fields))
            nn.init.zeros_(self.second.weight)
            nn.init.zeros_(self.second.bias)

    def forward(self, rows: Tensor, index: Tensor) -> Tensor:
        """Eq. 7 and 8: (N, 2D) features, for an index that names each row once and in order."""
        weight, bias = self.transform.weight.to(rows.dtype), self.transform.bias.to(rows.dtype)
        features = functional.linear(rows, weight, bias).relu()
        if self.residual:
            features = features + self.second(self.first(features, index).relu(), index)
        return features.float()


class Subspace(Network):
    reach = 2
    mean: Tensor
    deviation: Tensor

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        if len(manifest.streams) != 2:
            raise LocalizerError(
                "The subspace method compares two streams, but the features have only "
                f"{', '.join(manifest.streams)}. Extract rgb and flow, or use another method."
            )
        self.settings = cast(SubspaceSettings, manifest.settings)
        self.variant = VARIANTS[self.settings.variant]
        self.widths = list(manifest.streams.values())
        classes = len(manifest.classes)
        self.bases = nn.ModuleList(BaseModule(width, classes) for width in self.widths)
        self.subspaces = nn.ModuleList(
            SubspaceModule(width, self.settings.width, classes, self.variant.residual)
            for width in self.widths
        )
        self.register_buffer("mean", torch.zeros(sum(self.widths)))
        self.register_buffer("deviation", torch.ones(sum(self.widths)))

    def prepare(self, videos: Sequence[VideoFeatures]) -> None:
        rows = sample_rows(videos, self.manifest.streams, cast(int, self.settings.snippets))
        self.mean.copy_(rows.mean(dim=0))
        spreads = rows.var(dim=0, correction=0).split(self.widths)
        self.deviation.copy_(torch.cat([s.mean().sqrt().expand_as(s) for s in spreads]) + 1e-12)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [
            {"params": list(self.bases.parameters()), "lr": self.settings.base_learning_rate},
            {"params": list(self.subspaces.parameters())},
        ]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        streams = self._streams(batch.rows)
        if batch.progress < self.settings.base_share:
            weight = self.settings.background_weight
            terms = [base_loss(*pair, batch, weight) for pair in self._with(self.bases, streams)]
            return {"base": torch.stack(terms).sum()}
        with torch.no_grad():
            rgb, flow = (batch.spread(m(rows)[0]) for m, rows in self._with(self.bases, streams))
        sets = snippet_sets(rgb[..., 0], flow[..., 0], batch, self.settings.alpha)
        first, second = (
            self._subspace_losses(module, rows, batch, sets)
            for module, rows in self._with(self.subspaces, streams)
        )
        return {name: first[name] + second[name] for name in first}

    def forward(self, rows: Tensor, index: Tensor) -> Tensor:
        """(T, streams, 1 + 2(C + 1)): attention, the Base projection and P_a."""
        streams = self._streams(rows)
        outputs = []
        for base, (module, part) in zip(
            self.bases, self._with(self.subspaces, streams), strict=True
        ):
            action = module.classify_action(module(part, index).chunk(2, dim=1)[0]).softmax(dim=1)
            outputs.append(torch.cat([*base(part), action], dim=1))
        return torch.stack(outputs, dim=1)

    @torch.no_grad()
    def localize(self, video: VideoFeatures) -> tuple[np.ndarray, dict[int, Proposals]]:
        columns = len(self.manifest.classes) + 1
        by_stream = []
        for base, output in self._with(self.bases, self.outputs(video).unbind(dim=1)):
            attention, projected, action = output.to(self.device).split([1, columns, columns], 1)
            original = (projected + base.classify.bias).softmax(dim=1)
            foreground = base.video_logits(attention, projected, video.snippets).softmax(dim=0)
            by_stream.append([attention[:, 0], original[:, 1:], action[:, 1:], foreground[1:]])
        attention, original, action, foreground = (  # Eq. 29 to 31
            torch.lerp(flow, rgb, self.settings.beta).cpu().numpy()
            for rgb, flow in zip(*by_stream, strict=True)
        )
        sources = [attention] * self.variant.attention_proposes
        sources += [action.sum(axis=1)] * self.variant.subspace_proposes
        spans = np.concatenate([runs(source, [0.5]) for source in sources])
        scores = action if self.variant.subspace_scores else original
        detections = {  # Eq. 32
            label: nms(
                Proposals(spans, outer_inner(scores[:, label], spans)), self.settings.nms_tiou
            )
            for label in likely_classes(foreground, self.settings.class_threshold)
        }
        return scores * (foreground >= self.settings.class_threshold), detections

    def _streams(self, rows: Tensor) -> tuple[Tensor, ...]:
        """Centred and scaled. On raw features the attention ends up the same at all times."""
        return ((rows - self.mean) / self.deviation).to(rows.dtype).split(self.widths, dim=1)

    def _subspace_losses(
        self, module: SubspaceModule, rows: Tensor, batch: Batch, sets: SnippetSets
    ) -> dict[str, Tensor]:
        features = module(rows, batch.index)
        action, context = features.chunk(2, dim=1)  # Eq. 9
        losses = {
            "triplet": triplet_loss(batch.spread(features), sets, self.settings.margin),
            "classification": subspace_classification_loss(
                batch.spread(module.classify_action(action)),  # Eq. 10
                batch.spread(module.classify_context(context)),
                sets,
                batch.labels,
            ),
        }
        if module.residual:
            losses["residual"] = residual_loss(batch.spread(module.classify_set(features)), sets)
        return losses

    @staticmethod
    def _with(modules: nn.ModuleList, streams: tuple[Tensor, ...]) -> list[tuple[Any, Tensor]]:
        return list(zip(modules, streams, strict=True))


def base_loss(base: BaseModule, rows: Tensor, batch: Batch, background_weight: float) -> Tensor:
    """Cross-entropy of p_fg against the tags (or background), and of p_bg against background."""
    attention, projected = map(batch.spread, base(rows))
    lengths = batch.valid.sum(dim=1, keepdim=True)
    targets = torch.cat([~batch.labels.any(dim=1, keepdim=True), batch.labels], dim=1)
    foreground = base.video_logits(attention, projected, lengths)
    background = base.video_logits(1 - attention, projected, lengths)
    return (
        functional.cross_entropy(foreground, targets / targets.sum(dim=1, keepdim=True))
        - background_weight * background.log_softmax(dim=1)[:, 0].mean()
    )


def snippet_sets(rgb: Tensor, flow: Tensor, batch: Batch, alpha: float) -> SnippetSets:
    """Eq. 11 to 15 from (B, T) attentions. A video without action is background throughout."""
    high, low = 0.5 + alpha, 0.5 - alpha
    tagged = batch.valid & batch.labels.any(dim=1, keepdim=True)
    return SnippetSets(
        tagged & (rgb > high) & (flow > high),
        tagged & (rgb > high) & (flow < low),
        tagged & (rgb < low) & (flow > high),
        torch.where(tagged, (rgb < low) & (flow < low), batch.valid),
    )


def triplet_loss(features: Tensor, sets: SnippetSets, margin: float) -> Tensor:
    """Eq. 16 to 22 from (B, T, 2D) features, over the videos in which no set is empty."""
    members = torch.stack([sets.action, sets.context, sets.background], dim=1)
    # A sum points the same way as the mean, and only the direction is used.
    centres = functional.normalize((members.float() @ features).unflatten(2, (2, -1)), dim=3)
    action, context, background = centres.unbind(dim=1)
    gaps = (context - background).norm(dim=2) - (context - action).norm(dim=2)
    hinges = (margin + gaps[:, 0]).relu() + (margin - gaps[:, 1]).relu()
    return masked_mean(hinges, members.any(dim=2).all(dim=1))


def subspace_classification_loss(
    action_logits: Tensor, context_logits: Tensor, sets: SnippetSets, labels: Tensor
) -> Tensor:
    """Eq. 23 to 26 from (B, T, C + 1) logits: a mean for each set, and over a video's tags."""
    shares = (labels / labels.sum(dim=1, keepdim=True).clamp(min=1))[:, None]

    def term(logits: Tensor, members: Tensor, is_class: bool) -> Tensor:
        probabilities = logits.softmax(dim=2).clamp(1e-6, 1 - 1e-6)
        of_class, of_background = probabilities[..., 1:], 1 - probabilities[..., 0]
        if not is_class:
            of_class, of_background = 1 - of_class, probabilities[..., 0]
        return masked_mean(-(shares * of_class.log()).sum(dim=2) - of_background.log(), members)

    return (
        term(action_logits, sets.action, is_class=True)
        + term(action_logits, sets.context | sets.background, is_class=False)
        + term(context_logits, sets.context, is_class=True)
        + term(context_logits, sets.background, is_class=False)
    )


def residual_loss(set_logits: Tensor, sets: SnippetSets) -> Tensor:
    """Eq. 28 from (B, T, 4) logits."""
    return masked_mean(-set_logits.log_softmax(dim=2), torch.stack(sets, dim=2))
