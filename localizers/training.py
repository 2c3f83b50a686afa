"""The one trainer: seeded, resumable, and advanced a few seconds at a time by its caller."""

import copy
import hashlib
import math
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch

from localizers.batches import Batch, batch_members, pack, sample_snippets
from localizers.checkpoints import restore_checkpoint, save_checkpoint
from localizers.checks import ROWS_PER_READ, check_features
from localizers.errors import LocalizerError
from localizers.manifest import Manifest
from localizers.model import Model, build_network, describe_streams
from localizers.records import VideoFeatures
from localizers.settings import Settings

LOG_EVERY_STEPS = 10


class Training:
    """Trains on the videos that `tags` names. An empty list of tags means "no action".

    `log` has a row for the first, the last and every tenth step: `step`, `loss` and its terms.
    """

    def __init__(
        self,
        videos: Sequence[VideoFeatures],
        tags: Mapping[str, Sequence[str]],
        settings: Settings,
        *,
        recipe: dict[str, Any] | None = None,
        device: str = "cpu",
        checkpoint: bytes | None = None,
    ) -> None:
        self._videos = _tagged_videos(videos, tags)
        classes = tuple(sorted({label for labels in tags.values() for label in labels}))
        self._labels = torch.tensor(
            [[label in tags[video.video] for label in classes] for video in self._videos]
        ).float()
        self.settings = settings.fitted([video.snippets for video in self._videos])
        # RGB comes first, however the caller ordered the streams.
        streams = dict(sorted(self._videos[0].widths.items(), key=lambda s: (s[0] != "rgb", s[0])))
        manifest = Manifest(self.settings, classes, streams, not all(tags.values()), recipe)
        self._network = build_network(manifest, device)
        self._network.prepare(self._videos)
        self._optimizer = self._network.optimizer()
        self.step = 0
        self.total_steps = cast(int, self.settings.steps)
        self.log: list[dict[str, float]] = []
        if checkpoint is not None:
            notes = restore_checkpoint(checkpoint, self._network, self._optimizer, self._identity)
            if notes is not None:
                self.step, self.log = notes["step"], notes["log"]

    def advance(self, seconds: float = math.inf) -> list[dict[str, float]]:
        """Train for about this long, and at least one step. Returns the new rows of the log."""
        logged, deadline = len(self.log), time.monotonic() + seconds
        while self.step < self.total_steps:
            self._take_step()
            if time.monotonic() >= deadline:
                break
        return self.log[logged:]

    def checkpoint(self) -> bytes:
        notes = {"step": self.step, "log": self.log}
        return save_checkpoint(self._network, self._optimizer, notes, self._identity)

    def model(self) -> Model:
        """The model as it is now. Further training does not change it."""
        return Model(copy.deepcopy(self._network))

    def _take_step(self) -> None:
        losses = self._network.losses(self._batch())
        total = torch.stack(list(losses.values())).sum()
        if not total.isfinite():
            raise LocalizerError(
                f"Training diverged at step {self.step + 1}. Set a lower learning_rate."
            )
        total.backward()
        self._optimizer.step()
        self._optimizer.zero_grad()
        self.step += 1
        if self.step % LOG_EVERY_STEPS == 0 or self.step in (1, self.total_steps):
            terms = {name: loss.item() for name, loss in losses.items()}
            self.log.append({"step": self.step, "loss": total.item(), **terms})

    def _batch(self) -> Batch:
        settings, network = self.settings, self._network
        random = np.random.default_rng([settings.seed, 1, self.step])
        members = batch_members(len(self._videos), settings.batch_size, settings.seed, self.step)
        videos = [self._videos[member] for member in members]
        most = cast(int, settings.snippets)
        sequences = [
            sample_snippets(
                v.snippets, most if network.stretches else min(most, v.snippets), random
            )
            for v in videos
        ]
        rows, index = pack(videos, sequences, network.manifest.streams, network.training_dtype)
        rows, index, labels = (t.to(network.device) for t in (rows, index, self._labels[members]))
        return Batch(rows, index, labels, random, self.step / self.total_steps)

    @cached_property
    def _identity(self) -> str:
        """A hash of everything that decides the weights."""
        manifest = self._network.manifest
        digest = hashlib.sha256(repr((self.settings, manifest.classes, manifest.streams)).encode())
        digest.update(self._labels.numpy().data)
        for video in self._videos:
            digest.update(repr((video.video, video.snippets)).encode())
            for name in manifest.streams:
                for first in range(0, video.snippets, ROWS_PER_READ):
                    rows = video.streams[name][first : first + ROWS_PER_READ]
                    digest.update(np.ascontiguousarray(rows).data)
        return digest.hexdigest()


def _tagged_videos(
    videos: Sequence[VideoFeatures], tags: Mapping[str, Sequence[str]]
) -> list[VideoFeatures]:
    """The checked training videos, in an order that does not depend on the caller's."""
    by_id = {video.video: video for video in videos}
    if missing := sorted(tags.keys() - by_id.keys()):
        others = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        raise LocalizerError(
            f"There are tags but no features for {missing[0]}{others}. "
            "Extract the features, or remove the tags."
        )
    if not any(tags.values()):
        raise LocalizerError("No video is tagged with an action, so there is nothing to learn.")
    tagged = [check_features(by_id[name]) for name in sorted(tags)]
    for video in tagged:
        if video.widths != tagged[0].widths:
            raise LocalizerError(
                f"{video.video} has the streams {describe_streams(video.widths)}, but "
                f"{tagged[0].video} has {describe_streams(tagged[0].widths)}. "
                "Extract all videos with one recipe."
            )
    return tagged
