from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from benchmarks.gpu import drifting_texture
from benchmarks.i3d import checkpoints, eager_network, network_inputs
from extractors.backbones import BACKBONES
from extractors.extractor import Extractor
from extractors.weights import make_recipe, resolve_weights

STREAMS = ["rgb", "flow"]


@pytest.fixture(scope="module")
def weights(cuda):
    with checkpoints(None, STREAMS) as weights:
        yield weights


@pytest.fixture(scope="module")
def frames(cuda):
    return drifting_texture(16 * 16 + 1)


def extractor_on(device, weights, crops=1):
    return Extractor(make_recipe(weights.backbone, weights, crops), weights, device)


def assert_close(ours, expected, tolerance):
    """By each feature's relative error, which is stricter than its cosine."""
    assert (ours.shape, ours.dtype) == (expected.shape, np.float32)
    errors = np.linalg.norm(ours - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
    assert errors.max() < tolerance


@pytest.mark.parametrize("stream", STREAMS)
def test_half_precision_matches_the_plain_network(cuda, weights, frames, stream):
    extractor = extractor_on("cuda", weights)
    clips = network_inputs(torch.tensor(frames[:49], device=cuda), stream).cpu()
    expected = eager_network(weights, stream, "cpu")(clips).numpy()
    assert_close(extractor.extract(frames[:49], [stream])[stream], expected, 0.005)
    assert extractor.details["precision"] == "float16"


@pytest.mark.parametrize("crops", [1, 10])
def test_the_gpu_agrees_with_the_cpu(weights, frames, crops):
    gpu, cpu = (
        extractor_on(device, weights, crops).extract(frames[:32], STREAMS)
        for device in ("cuda", "cpu")
    )
    for stream in STREAMS:
        assert_close(gpu[stream], cpu[stream], 0.03)


@pytest.mark.parametrize("backbone", ["xclip", "i3d-r50", "x3d-m"])
def test_other_backbones_agree_with_the_cpu(frames, backbone):
    if package := BACKBONES[backbone].requires:
        pytest.importorskip(package)
    weights = resolve_weights(backbone, ["rgb"], "random")
    gpu, cpu = (
        extractor_on(device, weights).extract(frames[:33], ["rgb"])["rgb"]
        for device in ("cuda", "cpu")
    )
    assert_close(gpu, cpu, 0.02)


def test_chunks_of_any_length_from_two_threads_give_the_same_rows(weights, frames):
    extractor = extractor_on("cuda", weights)
    whole = extractor.extract(frames, STREAMS)
    spans = [(0, 1), (1, 4), (4, 9), (9, 16), (0, 16)] * 3
    with ThreadPoolExecutor(2) as pool:
        chunks = [frames[16 * first : 16 * stop + 1] for first, stop in spans]
        results = list(pool.map(extractor.extract, chunks, [STREAMS] * len(spans)))
    for (first, stop), result in zip(spans, results, strict=True):
        for stream in STREAMS:
            assert_close(result[stream], whole[stream][first:stop], 0.002)


def test_running_out_of_memory_halves_the_batch(cuda, weights, frames):
    extractor = extractor_on("cuda", weights)
    expected = extractor.extract(frames, STREAMS)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 300e6
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        features = extractor.extract(frames, STREAMS)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert extractor.batch_snippets < 16
    for stream in STREAMS:
        assert_close(features[stream], expected[stream], 0.002)
