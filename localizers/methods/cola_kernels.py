"""Numba kernels over one video's (T, width) embeddings. bfloat16 arrays come as their bits."""

import numpy as np
from numba import njit

# Sums may be reordered, so that they vectorise. NaN keeps its meaning.
kernel = njit(nogil=True, cache=True, fastmath={"reassoc", "contract", "nsz"})


@kernel
def _widen(bits: np.uint16) -> np.float32:
    return np.uint32(np.uint32(bits) << 16).view(np.float32)


@kernel
def _narrow(value: np.float32) -> np.uint16:
    return np.uint16((np.float32(value).view(np.uint32) + 0x8000) >> 16)


@kernel
def embed(
    projected: np.ndarray,
    taps: np.ndarray,
    bias: np.ndarray,
    keep: np.ndarray,
    classifier: np.ndarray,
    embedded: np.ndarray,
    logits: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Sum three projections at each position, and classify what dropout keeps of its ReLU."""
    width = len(bias)
    kept = np.empty(width, np.float32)
    for t in range(len(taps)):
        before, here, after = projected[taps[t, 0]], projected[taps[t, 1]], projected[taps[t, 2]]
        square = np.float32(0)
        for i in range(width):
            value = _widen(before[i]) + _widen(here[i]) + _widen(after[i]) + bias[i]
            value = np.float32(0) if value < 0 else value
            embedded[t, i] = _narrow(value)
            kept[i] = value * np.float32(keep[t, i])
            square += value * value
        squares[t] = square
        for c in range(len(classifier)):
            logit = np.float32(0)
            for i in range(width):
                logit += kept[i] * classifier[c, i]
            logits[t, c] = logit


@kernel
def add_products(weights: np.ndarray, embedded: np.ndarray, sums: np.ndarray) -> None:
    """sums += weights.T @ embedded, for (T, K) weights that are mostly zero."""
    for t in range(len(weights)):
        for k in range(len(sums)):
            weight = weights[t, k]
            if weight != 0:
                for i in range(embedded.shape[1]):
                    sums[k, i] += weight * _widen(embedded[t, i])


@kernel
def project(embedded: np.ndarray, directions: np.ndarray, dots: np.ndarray) -> None:
    """dots = embedded @ directions.T"""
    for t in range(len(dots)):
        for k in range(dots.shape[1]):
            dot = np.float32(0)
            for i in range(embedded.shape[1]):
                dot += _widen(embedded[t, i]) * directions[k, i]
            dots[t, k] = dot


@kernel
def embed_backward(
    embedded: np.ndarray,
    taps: np.ndarray,
    keep: np.ndarray,
    classifier: np.ndarray,
    d_logits: np.ndarray,
    d_squares: np.ndarray,
    amounts: np.ndarray,
    directions: np.ndarray,
    d_projected: np.ndarray,
    d_bias: np.ndarray,
    d_classifier: np.ndarray,
) -> None:
    """The gradients of `embed`, with amounts @ directions added to that of the embeddings.

    Each column of `taps` must name a projection in one unbroken run.
    """
    length, width = embedded.shape
    kept, gradient = np.empty(width, np.float32), np.empty(width, np.float32)
    pending = np.zeros((3, width), np.float32)
    for t in range(length):
        for i in range(width):
            kept[i] = _widen(embedded[t, i]) * np.float32(keep[t, i])
            gradient[i] = 0
        for c in range(len(classifier)):
            amount = d_logits[t, c]
            if amount != 0:
                for i in range(width):
                    gradient[i] += amount * classifier[c, i]
                    d_classifier[c, i] += amount * kept[i]
        growth = np.float32(2) * d_squares[t]
        for i in range(width):
            gradient[i] = gradient[i] * np.float32(keep[t, i]) + growth * _widen(embedded[t, i])
        for k in range(len(directions)):
            amount = amounts[t, k]
            if amount != 0:
                for i in range(width):
                    gradient[i] += amount * directions[k, i]
        for i in range(width):
            gradient[i] *= np.float32(embedded[t, i] != 0)
            d_bias[i] += gradient[i]
        for tap in range(3):
            total, row = pending[tap], d_projected[taps[t, tap]]
            if t + 1 < length and taps[t + 1, tap] == taps[t, tap]:
                for i in range(width):
                    total[i] += gradient[i]
            else:
                for i in range(width):
                    row[i] = _narrow(total[i] + gradient[i])
                    total[i] = 0
