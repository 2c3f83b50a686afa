from dataclasses import replace

import numpy as np
import pytest
import torch

from localizers.batches import batch_members, sample_snippets
from localizers.errors import LocalizerError
from localizers.metrics import evaluate
from localizers.settings import METHODS
from tests.localizers.archives import answer, detections, make_archive, start_training, train

ARCHIVE = make_archive()
every_method = pytest.mark.parametrize("method", METHODS)


def with_streams(archive, change):
    videos = [
        replace(video, streams={name: change(rows) for name, rows in video.streams.items()})
        for video in archive.videos
    ]
    return archive._replace(videos=videos)


@every_method
def test_it_learns_from_tags_and_is_silent_where_nothing_happens(method):
    model, unseen = train(ARCHIVE, method), make_archive(seed=1)
    assert evaluate(detections(model, unseen.videos), unseen.truth).average > 0.7
    answered = {segment.video for segment in answer(model, unseen.videos)}
    assert answered == {video for video, tags in unseen.tags.items() if tags}


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@every_method
def test_resuming_at_every_step_equals_an_unbroken_run(method, precision):
    options = {"steps": 11, "precision": precision}
    unbroken = start_training(ARCHIVE, method, **options)
    assert [row["step"] for row in unbroken.advance()] == [1, 10, 11]
    resumed = start_training(ARCHIVE, method, **options)
    for step in range(1, 12):
        resumed.advance(0)
        resumed = start_training(ARCHIVE, method, checkpoint=resumed.checkpoint(), **options)
        assert resumed.step == step
    assert resumed.log == unbroken.log
    assert resumed.model().to_files() == unbroken.model().to_files()


def test_foreign_and_damaged_checkpoints_are_ignored():
    training = start_training(ARCHIVE)
    training.advance(0)
    saved = training.checkpoint()
    assert start_training(ARCHIVE, checkpoint=saved, seed=1).step == 0
    assert start_training(with_streams(ARCHIVE, np.sqrt), checkpoint=saved).step == 0
    retagged = ARCHIVE._replace(tags=ARCHIVE.tags | {"0-00": ["a"]})
    assert start_training(retagged, checkpoint=saved).step == 0
    flipped = [saved[:i] + bytes([saved[i] ^ 1]) + saved[i + 1 :] for i in range(0, len(saved), 97)]
    for damaged in (b"", saved[:-1], *flipped):
        assert start_training(ARCHIVE, checkpoint=damaged).step == 0


@every_method
def test_only_the_seed_decides_and_global_randomness_is_untouched(method):
    before = torch.get_rng_state()
    first = train(ARCHIVE, method, steps=3).to_files()
    assert torch.equal(before, torch.get_rng_state())
    videos = [replace(v, streams=dict(reversed(v.streams.items()))) for v in ARCHIVE.videos[::-1]]
    untagged = make_archive(seed=2).videos
    assert train(ARCHIVE._replace(videos=videos + untagged), method, steps=3).to_files() == first
    other = train(ARCHIVE, method, steps=3, seed=1).to_files()
    assert other["model.safetensors"] != first["model.safetensors"]


def test_memory_mapped_features_train_the_same_model(tmp_path):
    def mapped(rows):
        path = tmp_path / f"{id(rows)}.npy"
        np.save(path, rows)
        return np.load(path, mmap_mode="r")

    expected = train(ARCHIVE, steps=5).to_files()
    assert train(with_streams(ARCHIVE, mapped), steps=5).to_files() == expected


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("change", [lambda rows: rows[:1], np.zeros_like], ids=["one row", "zeros"])
@pytest.mark.parametrize("count", [1, 5])
@every_method
def test_degenerate_archives_give_finite_results(method, count, change):
    archive = with_streams(make_archive(count=count, classes="a", empty_every=0), change)
    found = train(archive, method, steps=8).localize(archive.videos[0])
    assert np.isfinite([segment[2:] for segment in found.detections + found.candidates]).all()
    assert ((found.curves["a"] >= 0) & (found.curves["a"] <= 1)).all()


@pytest.mark.parametrize(
    ("archive", "message"),
    [
        (ARCHIVE._replace(videos=ARCHIVE.videos[2:]), "no features for 0-00 and 1 more"),
        (ARCHIVE._replace(tags={"0-00": []}), "nothing to learn"),
        (with_streams(ARCHIVE, lambda rows: rows * np.nan), "0-00 hold NaN"),
        (with_streams(ARCHIVE, lambda rows: rows[:, : len(rows) - 20]), "one recipe"),
    ],
)
def test_bad_archives_are_refused(archive, message):
    with pytest.raises(LocalizerError, match=message):
        start_training(archive)


def test_each_epoch_has_every_video_once():
    drawn = np.concatenate([batch_members(10, 4, 0, step) for step in range(5)]).reshape(2, 10)
    assert (np.sort(drawn) == np.arange(10)).all()
    assert (drawn[0] != drawn[1]).any()


@pytest.mark.parametrize("length", [1, 7, 50, 333])
def test_sampled_snippets_stay_in_their_strata(length):
    for i, snippet in enumerate(sample_snippets(length, 50, np.random.default_rng(0))):
        assert i * length // 50 <= snippet <= min((i + 1) * length // 50, length - 1)
