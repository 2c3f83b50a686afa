import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from localizers.batches import Batch, pack, sample_snippets
from localizers.manifest import Manifest
from localizers.methods.cola import action_loss
from localizers.methods.cola_mining import hard_regions, mine, relative_distance_offsets
from localizers.methods.layers import dropout_mask
from localizers.model import build_network
from localizers.settings import ColaSettings
from tests.localizers.archives import WIDTHS, make_archive, train

SETTINGS = ColaSettings(width=48, snippets=40, steps=1)


def network_and_batch(settings):
    """One video is stretched, one thinned, and one is a single snippet."""
    network = build_network(Manifest(settings, ("a", "b", "c"), WIDTHS, False, None), "cpu")
    random, videos = np.random.default_rng(0), make_archive(count=3, length=(90, 91)).videos
    sequences = [sample_snippets(length, 40, random) for length in (13, 90, 1)]
    labels = torch.tensor([[1.0, 0, 0], [0, 1, 1], [0, 0, 1]])
    return network, Batch(*pack(videos, sequences, WIDTHS), labels, random, 0)


def members(mask):
    return set(mask[0].nonzero()[:, 0].tolist())


def test_hard_regions_of_the_worked_example():
    binary = torch.tensor([[10 <= t <= 19 for t in range(30)]])
    assert list(map(members, hard_regions(binary, 3, 6))) == [{11, 12, 18}, {7, 8, 21}]
    assert list(map(members, hard_regions(binary, 0, 3))) == [{10, 19}, {9, 20}]


@pytest.fixture
def actionness():
    """Rising slowly, and positive from 10 to 19 only."""
    return torch.tensor([[t / 100 + (1 if 10 <= t <= 19 else -1) for t in range(30)]])


def test_mining_as_the_paper_prints_it(actionness):
    settings = ColaSettings(
        actionness="sigmoid", hard_mining="sampled", easy_mining="exclusive", hard_ratio=1
    )
    mined = mine(actionness, settings, np.random.default_rng(0))
    assert mined.hard_action.shape == (1, 30)
    assert [set(part[0].tolist()) for part in mined] == [
        {11, 12, 18},
        {7, 8, 21},
        {13, 14, 15, 16, 17, 19},
        {0, 1, 2, 3, 4, 5},
    ]


def test_mining_as_the_released_code_does_it(actionness):
    # The median adds 25 to 29, so the inner region gains 26 to 28 and the outer 22 and 23.
    values = actionness + 2
    mined = mine(values, ColaSettings(hard_ratio=10), np.random.default_rng(0))
    assert mined.hard_action.tolist() == [[18, 12, 11]]
    assert mined.hard_background.tolist() == [[23, 22, 21]]
    survivors = np.flatnonzero(np.random.default_rng(0).random(30, np.float32) >= 0.6)
    rising = sorted(survivors, key=lambda t: values[0, t])
    assert mined.easy_action[0].tolist() == rising[::-1][:6]
    assert mined.easy_background[0].tolist() == rising[:6]


@pytest.mark.parametrize("classes", [3, 100])
def test_action_loss_is_equation_9_and_does_not_shrink_with_more_classes(classes):
    scores = functional.pad(torch.tensor([[0.5, 0.3, 0.2]]), (0, classes - 3), value=1e-30).log()
    labels = functional.pad(torch.ones(1, 2), (0, classes - 2))
    categorical = -(math.log(0.5) + math.log(0.3)) / 2
    binary = categorical - (math.log(0.5) + math.log(0.7)) / 2 - math.log(0.8)
    assert action_loss(scores, labels, "categorical").item() == pytest.approx(categorical)
    assert action_loss(scores, labels, "binary").item() == pytest.approx(binary)


@pytest.mark.parametrize(
    "changes",
    [{}, {"refine": "action"}, {"refine": "background"}, {"negatives": 2}, {"pairs": "sampled"}],
)
def test_losses_equal_the_plain_network_and_equations(changes):
    settings = replace(SETTINGS, **changes)
    network, batch = network_and_batch(settings)
    losses = network.losses(replace(batch, random=np.random.default_rng(1)))

    random, kernel = np.random.default_rng(1), network.embed.weight.permute(1, 2, 0)
    convolved = functional.conv1d(batch.rows[batch.index].mT, kernel, network.embed.bias, padding=1)
    embedded = convolved.relu().mT
    keep, scale = dropout_mask(embedded.shape, 0.7, random, embedded.device)
    assert (keep.float().mean().item(), scale) == pytest.approx((0.3, 1 / 0.3), rel=0.05)
    cas = network.classify(embedded * keep * scale).relu()
    probabilities = cas.sort(dim=1).values[:, -8:].mean(dim=1).softmax(dim=1)
    targets = batch.labels / batch.labels.sum(dim=1, keepdim=True)
    released = functional.binary_cross_entropy(probabilities, targets)
    torch.testing.assert_close(losses["action"], settings.action_weight * 3 * released)

    mined = mine(cas.sum(dim=2).detach(), settings, random)
    sets = [torch.stack([embedded[b, part[b]] for b in range(3)]) for part in mined]
    centres = [s.mean(dim=1) for s in sets]
    if settings.pairs == "sampled":
        centres = [s[:, random.integers(s.shape[1], size=1)[0]] for s in sets]
    total = 0
    for side in {"both": (0, 1), "action": (0,), "background": (1,)}[settings.refine]:
        negatives = sets[3 - side]
        if settings.negatives:
            negatives = negatives[:, random.permutation(8)[:2]]
        near = (functional.cosine_similarity(centres[side], centres[side + 2]) / 0.07).exp()
        far = (functional.cosine_similarity(centres[side][:, None], negatives, dim=2) / 0.07).exp()
        total += -(near / (near + far.sum(dim=1))).log().mean()
    torch.testing.assert_close(losses["snico"], 0.01 * total)


def test_the_fused_pass_has_the_values_and_gradients_of_the_plain_one():
    random = torch.Generator().manual_seed(0)
    pooling = (torch.rand(3, 40, 4, generator=random) - 0.7).relu()
    shapes = [(3, 40, 3), (3, 4, 48), (3, 40, 2), (3, 40)]
    upstream = [torch.randn(shape, generator=random).relu() for shape in shapes]
    results = []
    for dtype in (torch.float32, torch.bfloat16):
        network, batch = network_and_batch(SETTINGS)
        batch = replace(batch, rows=batch.rows.round().to(dtype))
        with torch.no_grad():  # Few bits make the products exact, so no ReLU flips by rounding.
            network.embed.weight.copy_((network.embed.weight * 16).round() / 8)
        for _ in range(2):  # The second pass finds used buffers.
            network.zero_grad()
            summary = network.summarise(batch, lambda _: pooling)
            torch.autograd.backward(summary, upstream)
        results.append([*summary, *(parameter.grad for parameter in network.parameters())])
    for plain, fused in zip(*results, strict=True):
        assert (plain - fused).norm() < 0.005 * plain.norm()


def test_relative_distance_offsets():
    # At δ = 0.2 the action from 10 to 20 s is error-prone from 9 to 21 s.
    spans = np.array([[10, 20], [80, 90]])
    offsets = relative_distance_offsets(np.array([4, 9.5, 15, 23, 76]), spans, 0.2, 100)
    np.testing.assert_allclose(offsets, [0.05, 0, 0, 0.02, 0.03])


def test_mrdo_falls_as_the_regions_grow():
    archive = make_archive()
    model = train(archive, "cola", steps=2)
    offsets = list(model.diagnostics(archive.videos, archive.truth)["mRDO"].values())
    assert 1 > offsets[0] > offsets[-1] > 0
    assert model.diagnostics(archive.videos[:1], archive.truth) == {}
