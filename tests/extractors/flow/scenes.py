"""Drawn frames whose motion is known, and short ways to solve them."""

import numpy as np
import torch

from extractors.flow import make_solver
from extractors.recipe import FlowSettings

CPU = torch.device("cpu")


def texture(height, width, shift=(0.0, 0.0), seed=0):
    """RGB bytes of a sum of waves, moved by exactly (dx, dy)."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width] - np.reshape(shift[::-1], (2, 1, 1))
    picture = np.full((height, width, 3), 128.0)
    for across, down in random.normal(0, 0.25, (16, 2)):
        wave = np.sin(across * x + down * y + random.uniform(0, 2 * np.pi))
        picture += wave[..., None] * random.uniform(6, 18, 3)
    return picture.clip(0, 255).round().astype(np.uint8)


def pan(height, width, steps, seed=0):
    """Frames that move by each (dx, dy) in turn."""
    positions = np.cumsum([(0, 0), *steps], axis=0)
    return torch.tensor(np.stack([texture(height, width, at, seed) for at in positions]))


def passer_by(height, width, count=2, seed=0):
    """A patch that crosses a background which moves another way, each step longer than the last."""
    frames = []
    for time in np.cumsum(np.linspace(0.5, 1, count)):
        frame = texture(height, width, (0.7 * time, -0.4 * time), seed)
        patch = texture(height, width, (-1.5 * time, time), seed + 1)
        inside = np.s_[height // 3 : 2 * height // 3, width // 3 : 2 * width // 3]
        frame[inside] = patch[inside]
        frames.append(frame)
    return torch.tensor(np.stack(frames))


def solve(frames, region=None, backend="numba", **settings):
    solver = make_solver(backend, FlowSettings(**settings), frames.device)
    return solver(frames, region or (0, 0, *frames.shape[1:3]))


def distance(flow, other):
    """The mean length of the difference, in pixels."""
    return (flow.cpu() - other.cpu()).norm(dim=1).mean().item()
