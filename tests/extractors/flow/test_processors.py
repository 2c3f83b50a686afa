"""The CPU kernels on processors other than this one, and their cache."""

import llvmlite.binding as llvm
import pytest
from numba import njit
from numba.core.registry import cpu_target

from extractors.flow import numba_solver
from tests.extractors.flow.child import solve_in_child
from tests.extractors.flow.scenes import distance, passer_by, solve

KERNELS = ("_grey", "_resample", "_refine")


@pytest.mark.skipif(not llvm.get_host_cpu_features().get("avx2"), reason="needs AVX2")
def test_avx2_alone_gives_the_same_flow_and_a_second_process_compiles_nothing(tmp_path, capfd):
    environment = {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx2,+fma",
        "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
        "NUMBA_DEBUG_CACHE": "1",
    }
    frames = passer_by(70, 90)
    for saved, loaded in (len(KERNELS), 0), (0, len(KERNELS)):
        (flow,) = solve_in_child(tmp_path, environment, [{"frames": frames}])
        log = capfd.readouterr().out
        assert (log.count("data saved"), log.count("data loaded")) == (saved, loaded)
        assert distance(flow, solve(frames)) < 0.003


def test_the_kernels_compile_to_arm_vector_instructions(monkeypatch):
    # New dispatchers, because one that was loaded from the cache keeps no IR. Numba's own
    # reference counting is left out, as it is specialised for this processor.
    for name, value in vars(numba_solver).items():
        if hasattr(value, "py_func"):
            options = {key: it for key, it in value.targetoptions.items() if key != "nopython"}
            monkeypatch.setattr(numba_solver, name, njit(**options, _nrt=False)(value.py_func))
    triple = "aarch64-unknown-linux-gnu"
    codegen = cpu_target.target_context.codegen()
    monkeypatch.setattr(codegen, "magic_tuple", lambda: (triple, "generic", "+neon"))
    solve(passer_by(24, 24))

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine()
    assembly = {}
    for name in KERNELS:
        (code,) = getattr(numba_solver, name).inspect_llvm().values()
        assert "llvm.x86" not in code
        module = llvm.parse_assembly(code)
        module.triple, module.data_layout = triple, str(machine.target_data)
        assembly[name] = machine.emit_assembly(module)
    assert all(f"{instruction}\tv" in assembly["_refine"] for instruction in ("fmla", "fsqrt"))
