import pytest
import torch

from tests.extractors.flow.scenes import distance, pan, passer_by, solve, texture


@pytest.mark.parametrize(
    ("height", "width", "region"),
    [
        (256, 340, (16, 58, 224, 224)),
        (455, 256, (116, 16, 224, 224)),
        (256, 1201, (16, 488, 224, 224)),
        (256, 341, None),
        (15, 7, None),
    ],
)
def test_triton_agrees_with_the_cpu_solver(cuda, height, width, region):
    frames = passer_by(height, width, count=4)
    flow = solve(frames.to(cuda), region, "triton")
    assert (flow.device.type, flow.dtype) == ("cuda", torch.float32)
    # Rounding can move a stop by one sweep, which moves the flow by about ε.
    assert distance(flow, solve(frames, region)) < 0.02


def test_every_pixel_agrees_after_a_fixed_number_of_iterations(cuda):
    frames, settings = passer_by(150, 203), {"warps": 1, "iterations": 12, "scales": 1}
    flow = solve(frames.to(cuda), backend="triton", **settings)
    torch.testing.assert_close(flow.cpu(), solve(frames, **settings), atol=0.01, rtol=0)


def test_each_pair_has_its_own_stop(cuda):
    frames = pan(128, 170, [(1, 0), (0, 0), (-4, 3), (0.2, 0.1), (1, 1)]).to(cuda)
    frames[-1] = torch.tensor(texture(128, 170, seed=9))
    together = solve(frames, backend="triton")
    alone = [solve(frames[at : at + 2], backend="triton") for at in range(len(frames) - 1)]
    assert together.equal(torch.cat(alone))
    assert together.isfinite().all()
    assert not together[1].any()


def test_new_sizes_compile_nothing(cuda, monkeypatch):
    from triton import knobs

    solve(passer_by(64, 64).to(cuda), backend="triton")
    compiled = []
    monkeypatch.setattr(knobs.runtime, "jit_cache_hook", lambda **call: compiled.append(call))
    for count, height, width in (3, 33, 47), (18, 80, 48), (4, 1, 1):
        solve(passer_by(height, width, count).to(cuda)[1:], backend="triton")
    assert compiled == []


def test_the_cpu_solver_takes_frames_on_a_gpu(cuda):
    frames = passer_by(48, 64)
    assert solve(frames.to(cuda)).equal(solve(frames).to(cuda))
