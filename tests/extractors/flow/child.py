"""Solves in a fresh process, since Numba and Triton read their settings once, at import."""

import os
import subprocess
import sys
from pathlib import Path

import torch

from tests.extractors.flow.scenes import solve


def solve_in_child(folder, environment, cases):
    """The flow for each case, which holds the arguments of `solve`."""
    path = folder / "exchange.pt"
    torch.save(cases, path)
    command = [sys.executable, "-m", __name__, path]
    subprocess.run(command, env=os.environ | environment, cwd=Path(__file__).parents[3], check=True)
    return torch.load(path, weights_only=True)


if __name__ == "__main__":
    torch.save([solve(**case) for case in torch.load(sys.argv[1], weights_only=True)], sys.argv[1])
