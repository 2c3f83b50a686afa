import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from localizers.batches import Batch
from localizers.errors import LocalizerError
from localizers.methods import subspace
from localizers.methods.subspace import SnippetSets
from localizers.records import VideoFeatures
from tests.localizers.archives import make_archive, start_training, train

# Snippets 0 and 1 are action, 2 and 3 context, 4 background, and 5 is in no set.
SETS = SnippetSets(*(torch.tensor([[0, 0, 1, 2, 3, 4]]) == kind for kind in range(4)))


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def two_videos():
    """Of 6 and 4 snippets. The second holds no action."""
    index = torch.tensor([[0, 1, 2, 3, 4, 5], [6, 7, 8, 9, -1, -1]])
    return Batch(noise(10, 5), index, torch.tensor([[1.0, 1], [0, 0]]), None, 0)


def test_base_loss_pools_features_as_equations_2_to_5():
    batch, base, expected = two_videos(), subspace.BaseModule(5, 2), 0
    for rows, target in ((batch.rows[:6], [0, 0.5, 0.5]), (batch.rows[6:], [1.0, 0, 0])):
        attention = base.attend(rows).sigmoid()
        foreground = base.classify((attention * rows).mean(dim=0)).softmax(dim=0)
        background = base.classify(((1 - attention) * rows).mean(dim=0)).softmax(dim=0)
        expected += (-torch.tensor(target) @ foreground.log() - 0.1 * background[0].log()) / 2
    torch.testing.assert_close(subspace.base_loss(base, batch.rows, batch, 0.1), expected)


def test_the_four_sets():
    rgb = torch.tensor([0.9, 0.71, 0.8, 0.2, 0.1, 0.69]).expand(2, -1)
    flow = torch.tensor([0.8, 0.71, 0.29, 0.9, 0.2, 0.9]).expand(2, -1)
    sets = torch.stack(subspace.snippet_sets(rgb, flow, two_videos(), 0.2))
    assert torch.equal(sets[:, :1], torch.stack(SETS))
    assert sets[:, 1].sum(dim=1).tolist() == [0, 0, 0, 4]


def test_triplet_loss_is_equation_22_and_skips_empty_sets():
    features = noise(1, 6, 8).requires_grad_()

    def distance(part, first, second):
        p, q = (features.detach().numpy()[0, rows, part].mean(axis=0) for rows in (first, second))
        return np.linalg.norm(p / np.linalg.norm(p) - q / np.linalg.norm(q))

    a, c, bg, action, context = [0, 1], [2, 3], [4], slice(4), slice(4, 8)
    expected = max(distance(action, c, bg) - distance(action, c, a) + 1, 0)
    expected += max(distance(context, c, a) - distance(context, c, bg) + 1, 0)
    assert subspace.triplet_loss(features, SETS, 1).item() == pytest.approx(expected)
    skipped = subspace.triplet_loss(features, SETS._replace(action=SETS.action & False), 1)
    skipped.backward()
    assert skipped == 0
    assert not features.grad.any()


def test_classification_loss_is_equations_23_to_26():
    action, context = noise(1, 6, 3), noise(1, 6, 3, seed=1)

    def expect(logits, snippets, one, zero):
        rows = logits[0, snippets].softmax(dim=1).tolist()
        return np.mean([-math.log(row[one]) - math.log(1 - row[zero]) for row in rows])

    expected = expect(action, [0, 1], 2, 0) + expect(action, [2, 3, 4], 0, 2)
    expected += expect(context, [2, 3], 2, 0) + expect(context, [4], 0, 2)
    loss = subspace.subspace_classification_loss(action, context, SETS, torch.tensor([[0.0, 1]]))
    assert loss.item() == pytest.approx(expected)


def test_residual_loss_is_equation_28():
    logits = noise(1, 6, 4)
    expected = functional.cross_entropy(logits[0, :5], torch.tensor([0, 0, 1, 2, 3]))
    torch.testing.assert_close(subspace.residual_loss(logits, SETS), expected)


def test_the_residual_starts_at_zero_and_never_crosses_videos():
    batch, module = two_videos(), subspace.SubspaceModule(5, 3, 2, residual=True)
    plain = module.transform(batch.rows).relu()
    torch.testing.assert_close(module(batch.rows, batch.index), plain)
    torch.nn.init.normal_(module.second.weight)

    def convolve(layer, rows):
        return functional.conv1d(rows.T, layer.weight.permute(1, 2, 0), layer.bias, padding=1).T

    parts = [f + convolve(module.second, convolve(module.first, f).relu()) for f in plain.split(6)]
    torch.testing.assert_close(module(batch.rows, batch.index), torch.cat(parts))


def test_the_base_modules_are_frozen_in_the_second_stage():
    training, states = start_training(make_archive(), "subspace", steps=4, base_share=0.5), []
    for _ in range(4):
        training.advance(0)
        states.append(training.model().network.state_dict())
    for stage, (before, after) in {"bases": states[:2], "subspaces": states[2:]}.items():
        assert {k.split(".")[0] for k in before if not torch.equal(before[k], after[k])} == {stage}


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        (0, {(0, 4): 0.5}),
        (1, {(0, 4): -0.6}),
        (2, {(4, 8): -0.5}),
        (3, {(4, 8): 0.6}),
        (4, {(4, 8): 0.6}),
        (5, {(4, 8): 0.6, (0, 4): -0.6}),
    ],
)
def test_variants_propose_and_score_as_table_4(variant, expected, monkeypatch):
    """Both Base modules see the first half, and flow's subspace (weight 0.6) the second."""
    network = train(make_archive(classes="a"), "subspace", variant=variant, steps=1).network
    for base in network.bases:
        torch.nn.init.zeros_(base.classify.bias)
    early, late = [[1.0, 0, 50, 1, 0]] * 2, [[0, 0, 0, 1, 0], [0, 0, 0, 0, 1]]
    monkeypatch.setattr(network, "outputs", lambda _: torch.tensor([early] * 4 + [late] * 4))
    spans, scores = network.localize(VideoFeatures("v", {"rgb": np.zeros((8, 1))}, 1))[1][0]
    assert dict(zip(map(tuple, spans), scores, strict=True)) == pytest.approx(expected)


def test_one_stream_is_refused():
    archive = make_archive()
    videos = [replace(video, streams={"rgb": video.streams["rgb"]}) for video in archive.videos]
    with pytest.raises(LocalizerError, match="two streams"):
        train(archive._replace(videos=videos), "subspace")
