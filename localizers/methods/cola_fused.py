"""CoLA's training pass in bfloat16 on a CPU: two large products, and little else.

In plain torch, allocating and sweeping the (B, T, width) embeddings costs as much as the products.
Here they live in reused buffers, and each kernel visits them once.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from localizers.methods import cola_kernels as kernels
from localizers.methods.layers import tap_indices


class Workspace:
    """Buffers that outlive a step, since touching fresh pages is slower than filling them."""

    def __init__(self) -> None:
        self._buffers: dict[str, Tensor] = {}

    def __call__(self, name: str, *shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
        size = math.prod(shape)
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers[name] = torch.empty(2 * size, dtype=dtype)
        return self._buffers[name][:size].view(shape)

    def __reduce__(self) -> tuple[type, tuple]:
        """A copy of the network starts without them."""
        return Workspace, ()


class FusedSummary(torch.autograd.Function):
    """Gives the `Summary` of `Cola.summarise`. The index must not decrease along time.

    The workspace holds the saved values and the weight's gradient until the next call.
    """

    @staticmethod
    def forward(
        ctx: Any,
        weight: Tensor,
        bias: Tensor,
        classifier: Tensor,
        rows: Tensor,
        index: Tensor,
        keep: Tensor,
        select: Callable[[Tensor], Tensor],
        workspace: Workspace,
    ) -> tuple[Tensor, ...]:
        (videos, length), width = index.shape, len(bias)
        narrow_weight = workspace("weight", 3 * width, rows.shape[1]).copy_(weight.flatten(0, 1))
        # One more row, of zeros, stands for the padding.
        projected = workspace("projected", len(rows) + 1, 3 * width)
        torch.mm(rows, narrow_weight.T, out=projected[:-1])
        projected[-1] = 0
        taps = tap_indices(index) % (3 * len(projected))

        embedded = workspace("embedded", videos, length, width)
        logits, squares = torch.empty(videos, length, len(classifier)), torch.empty(videos, length)
        shared = [part.expand(videos, *part.shape) for part in (projected.view(-1, width), bias)]
        classifiers = classifier.expand(videos, -1, -1)
        _by_video(
            kernels.embed, shared[0], taps, shared[1], keep, classifiers, embedded, logits, squares
        )
        pooling = select(logits)
        pooled, dots = torch.zeros(videos, 4, width), torch.empty(videos, length, 2)
        _by_video(kernels.add_products, pooling, embedded, pooled)
        _by_video(kernels.project, embedded, pooled, dots)

        ctx.save_for_backward(pooled)
        ctx.values = (rows, narrow_weight, projected, taps, keep, classifiers, embedded, pooling)
        ctx.workspace = workspace
        return logits, pooled, dots, squares

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        d_logits, d_pooled, d_dots, d_squares = (part.contiguous() for part in gradients)
        rows, narrow_weight, projected, taps, keep, classifiers, embedded, pooling = ctx.values
        videos, _, width = embedded.shape
        queries = ctx.saved_tensors[0][:, :2]
        d_queries = torch.zeros(queries.shape)
        _by_video(kernels.add_products, d_dots, embedded, d_queries)
        d_pooled = torch.cat([d_pooled[:, :2] + d_queries, d_pooled[:, 2:]], dim=1)

        # The gradient overwrites the projections. The kernel leaves those that no position uses:
        # at most a video's last row as "before" and its first row as "after".
        d_projected = projected.view(-1, width)
        d_projected[torch.cat([taps[:, -1, 1] - 1, taps[:, 0, 1] + 1])] = 0
        d_bias, d_classifier = torch.zeros(videos, width), torch.zeros(classifiers.shape)
        _by_video(
            kernels.embed_backward,
            *(embedded, taps, keep, classifiers, d_logits, d_squares),
            torch.cat([pooling, d_dots], dim=2),
            torch.cat([d_pooled, queries], dim=1),
            *(d_projected.expand(videos, -1, -1), d_bias, d_classifier),
        )
        torch.mm(projected[:-1].T, rows, out=narrow_weight)
        d_weight = ctx.workspace("gradient", 3, width, rows.shape[1], dtype=torch.float32)
        d_weight.copy_(narrow_weight.view_as(d_weight))
        return d_weight, d_bias.sum(dim=0), d_classifier.sum(dim=0), *[None] * 5


def _by_video(kernel: Callable[..., None], *tensors: Tensor) -> None:
    """Run the kernel on each video's slices, on as many threads as torch uses."""
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(kernel, *map(_array, tensors)))


def _array(tensor: Tensor) -> np.ndarray:
    tensor = tensor.detach()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()
