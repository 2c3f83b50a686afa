from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.i3d_reference import reference_features
from extractors import extractor as extractor_module
from extractors.backbones import i3d
from extractors.errors import ExtractorError
from extractors.extractor import Extractor
from extractors.weights import make_recipe, resolve_weights

STREAMS = ["rgb", "flow"]


def random_frames(count, height, width):
    frames = np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8)
    frames.flags.writeable = False
    return frames


def differences(frames, region):
    """Stands in for flow: each pair's own, and often past the bound."""
    top, left, height, width = region
    change = frames[..., :2].float().diff(dim=0).permute(0, 3, 1, 2) / 4
    return change[..., top : top + height, left : left + width]


@pytest.fixture
def stand_in_flow(monkeypatch):
    monkeypatch.setattr(extractor_module, "make_solver", lambda *_: differences)


@pytest.fixture
def transparent(monkeypatch, stand_in_flow):
    """Makes extractors of 4×4 crops whose features are the networks' very inputs."""

    def make(crops=1, network=lambda clips: clips.flatten(1).float()):
        monkeypatch.setattr(i3d, "load_network", lambda *_: network)
        weights = resolve_weights("i3d", STREAMS, "random")
        return Extractor(replace(make_recipe("i3d", weights, crops), crop_size=4), weights, "cpu")

    return make


def expected_inputs(frames, stream):
    """(frames, channels, H, W), by the recipe."""
    pictures = torch.tensor(frames)
    if stream == "rgb":
        return pictures[:-1].permute(0, 3, 1, 2)
    return differences(pictures, (0, 0, *frames.shape[1:3])).clamp(-20, 20) / 20


def as_rows(pictures):
    return pictures.permute(0, 2, 3, 1).reshape(len(pictures) // 16, -1)


@pytest.mark.parametrize("size", [(6, 9), (7, 11), (11, 4)])
@pytest.mark.parametrize("stream", STREAMS)
def test_crops_are_torchvisions_and_mirroring_negates_dx(transparent, stream, size):
    from torchvision.transforms.functional import center_crop, ten_crop

    frames = random_frames(33, *size)
    pictures = expected_inputs(frames, stream)
    centre = transparent().extract(frames, [stream])[stream]
    np.testing.assert_allclose(centre, as_rows(center_crop(pictures, 4)))

    crops = torch.stack(ten_crop(pictures, 4))
    if stream == "flow":
        crops[5:, :, 0] *= -1
    ten = transparent(crops=10).extract(frames, [stream])[stream]
    np.testing.assert_allclose(ten, torch.stack([as_rows(crop) for crop in crops], dim=1))


def test_the_last_flow_of_a_video_is_repeated(transparent):
    frames = random_frames(33, 4, 4)
    middle, end = (transparent().extract(frames[:n], STREAMS) for n in (33, 32))
    np.testing.assert_array_equal(end["rgb"], middle["rgb"])
    flows = middle["flow"].reshape(32, -1)
    np.testing.assert_array_equal(end["flow"].reshape(32, -1), flows[[*range(31), 30]])


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")]
)
def test_running_out_of_memory_halves_the_batch_and_changes_nothing(transparent, error):
    def network(clips):
        if len(clips) > room:
            raise error
        return clips.flatten(1).float()

    frames, room = random_frames(11 * 16, 6, 9), 3
    expected = transparent().extract(frames, STREAMS)
    extractor = transparent(network=network)
    extractor.batch_snippets = 8
    np.testing.assert_equal(extractor.extract(frames, STREAMS), expected)
    assert extractor.batch_snippets == 2
    room = 0
    with pytest.raises(ExtractorError, match="too little free memory"):
        extractor.extract(frames, STREAMS)
    error = RuntimeError("another fault")
    with pytest.raises(RuntimeError, match="another fault"):
        extractor.extract(frames, STREAMS)


@pytest.mark.parametrize("shape", [(15, 6, 6), (18, 6, 6), (17, 3, 6)])
def test_frames_must_be_whole_snippets_that_hold_the_crop(transparent, shape):
    with pytest.raises(ValueError, match="whole snippets"):
        transparent().extract(random_frames(*shape), STREAMS)


def test_features_match_the_plain_network_from_two_threads(i3d_folder, stand_in_flow):
    weights = resolve_weights("i3d", STREAMS, str(i3d_folder))
    extractor = Extractor(make_recipe("i3d", weights), weights, "cpu")
    frames = random_frames(33, 224, 224)
    whole = extractor.extract(frames, STREAMS)
    with ThreadPoolExecutor(2) as pool:
        halves = list(pool.map(extractor.extract, [frames[:17], frames[16:]], [STREAMS] * 2))

    for stream in STREAMS:
        assert (whole[stream].shape, whole[stream].dtype) == ((2, 1024), np.float32)
        np.testing.assert_array_equal(whole[stream], [half[stream][0] for half in halves])
        clip = expected_inputs(frames[:17], stream).permute(0, 2, 3, 1)[None]
        expected = reference_features(torch.load(weights.checkpoint(stream)), clip)
        assert torch.cosine_similarity(torch.tensor(whole[stream][:1]), expected) > 0.999


def test_only_the_streams_asked_for_are_loaded(monkeypatch):
    loaded = []
    monkeypatch.delattr(extractor_module, "make_solver")
    monkeypatch.setattr(
        i3d, "load_network", lambda _, name, *__: loaded.append(name) or torch.clone
    )
    weights = resolve_weights("i3d", STREAMS, "random")
    extractor = Extractor(make_recipe("i3d", weights), weights, "cpu", "numba")
    assert loaded == []
    extractor.extract(random_frames(33, 224, 224), ["rgb"])
    assert loaded == ["rgb"]
    assert (extractor.details["device"], extractor.details["flow"]) == ("cpu", "numba")


def test_a_missing_gpu_is_explained(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    weights = resolve_weights("i3d", ["rgb"], "random")
    with pytest.raises(ExtractorError, match="--device cpu"):
        Extractor(make_recipe("i3d", weights), weights, "cuda")
