"""Winograd's minimal filtering (Lavin and Gray, 2016): y = Aᵀ(Gw ⊙ Bᵀx).

F(m, r) gives m outputs of an r-tap filter for m + r − 1 multiplications instead of m·r. Along three
axes the saving is cubed: F(4, 3) needs an eighth of them, and F(2, 3) and F(2, 4) about a quarter.
"""

from typing import NamedTuple

import numpy as np

# Small points, and their reciprocals, amplify rounding errors the least.
_POINTS = np.array([0, 1, -1, 0.5, -2])


class Transforms(NamedTuple):
    output: np.ndarray
    """Aᵀ"""
    filter: np.ndarray
    """G"""
    input: np.ndarray
    """Bᵀ"""


def transforms(outputs: int, taps: int) -> Transforms:
    """The matrices of F(outputs, taps), by Toom-Cook interpolation at the points and infinity."""
    points = _POINTS[: outputs + taps - 2]

    def evaluation(coefficients: int) -> np.ndarray:
        at_infinity = np.eye(coefficients)[-1]
        return np.vstack([np.vander(points, coefficients, increasing=True), at_infinity])

    inputs, scales = np.zeros((len(points) + 1,) * 2), np.ones((len(points) + 1, 1))
    for index, point in enumerate(points):
        others = np.delete(points, index)
        inputs[index, :-1] = np.flip(np.poly(others))
        scales[index] = np.prod(point - others)
    inputs[-1] = np.flip(np.poly(points))
    return Transforms(evaluation(outputs).T, evaluation(taps) / scales, inputs)
