"""The GPU kernels without a GPU. tests/gpu/test_flow.py runs them on one."""

import pytest
import torch

from extractors.recipe import FlowSettings
from tests.extractors.flow.child import solve_in_child
from tests.extractors.flow.scenes import CPU, distance, pan, passer_by, solve

triton = pytest.importorskip("triton")


def test_the_interpreter_agrees_with_the_cpu_solver(tmp_path):
    # A window off the corner, of two tiles each way, under a coarser level.
    tiled = {"frames": passer_by(54, 81), "region": (18, 19, 30, 50)}
    tiled |= {"scales": 2, "scale_step": 0.5, "warps": 1, "iterations": 4}
    # A still pair stops at once, and one in motion goes on, warping again.
    stops = {"frames": pan(9, 13, [(0, 0), (0.6, -0.3)]), "warps": 2, "epsilon": 0.04}
    cases = [tiled, stops]
    flows = solve_in_child(
        tmp_path, {"TRITON_INTERPRET": "1"}, [case | {"backend": "triton"} for case in cases]
    )
    for case, flow in zip(cases, flows, strict=True):
        expected = solve(**case)
        assert distance(expected, 0 * expected) > 0.2
        torch.testing.assert_close(flow, expected, atol=0.01, rtol=0)


@pytest.mark.parametrize("capability", [80, 90])
def test_the_kernels_compile(capability, tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource
    from triton.runtime.jit import mangle_type

    from extractors.flow.triton_solver import TILES, TritonSolver

    sources = {}

    def record(solver, kernel, programs, *arguments):
        signature, constants, aligned = {}, {}, {}
        for parameter, value in zip(kernel.params, arguments, strict=True):
            if parameter.is_constexpr:
                signature[parameter.name], constants[parameter.name] = "constexpr", value
            else:
                signature[parameter.name] = mangle_type(value)
                if not parameter.do_not_specialize:
                    aligned[parameter.num,] = [["tt.divisibility", 16]]
        source = ASTSource(kernel, signature, constants, aligned)
        sources[source.hash()] = source

    monkeypatch.setattr(TritonSolver, "_launch", record)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    for count, height, width in (2, 32, 48), (5, 41, 27):
        TritonSolver(FlowSettings(), CPU)(passer_by(height, width, count), (1, 0, 16, 16))

    assert sorted(source.name for source in sources.values()) == ["advance", "grey", "resample"]
    for source in sources.values():
        binary = triton.compile(source, GPUTarget("cuda", capability, 32), {"num_warps": TILES})
        assert binary.asm["cubin"]
        assert f".target sm_{capability}" in binary.asm["ptx"]
        # Neighbours come by shuffles. A change of layout would send them through shared memory.
        assert "convert_layout" not in binary.asm["ttgir"]
