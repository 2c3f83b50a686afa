"""Max pooling in Triton. torch's own also writes indices, and cannot pad unevenly."""

import triton
import triton.language as tl
from torch import Tensor

from extractors.backbones.i3d.layers import Pool

VOXELS, CHANNELS = 16, 64
"""One program's share of the output."""


def max_pool(x: Tensor, pool: Pool) -> Tensor:
    """Of channels-last activations (n, channels, T, H, W) that are not negative."""
    x = x.permute(0, 2, 3, 4, 1).contiguous()
    n, size, channels = len(x), x.shape[1:4], x.shape[4]
    out = x.new_empty(n, *pool.output_size(size), channels)
    voxels = out.numel() // channels
    grid = triton.cdiv(voxels, VOXELS), triton.cdiv(channels, CHANNELS)
    geometry = (*size, *out.shape[1:4], *pool.padding(size), *pool.stride, *pool.window)
    _max_pool[grid](x, out, voxels, channels, *geometry, VOXELS, CHANNELS)
    return out.permute(0, 4, 1, 2, 3)


_SIZES = [f"{name}_{axis}" for name in ("size", "out", "pad", "stride") for axis in "thw"]


# Only the window is compiled in, so a new batch size compiles nothing.
@triton.jit(do_not_specialize=["voxels", *_SIZES])
def _max_pool(  # type: ignore[no-untyped-def]
    x, out, voxels, channels,
    size_t, size_h, size_w,
    out_t, out_h, out_w,
    pad_t, pad_h, pad_w,
    stride_t, stride_h, stride_w,
    WINDOW_T: tl.constexpr, WINDOW_H: tl.constexpr, WINDOW_W: tl.constexpr,
    VOXELS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    voxel = (tl.program_id(0) * VOXELS + tl.arange(0, VOXELS))[:, None]
    channel = (tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS))[None, :]
    wanted = (voxel < voxels) & (channel < channels)
    left = voxel % out_w * stride_w - pad_w
    top = voxel // out_w % out_h * stride_h - pad_h
    first = voxel // (out_w * out_h) % out_t * stride_t - pad_t
    clip = voxel // (out_w * out_h * out_t)
    best = tl.zeros((VOXELS, CHANNELS), x.dtype.element_ty)
    for tap in tl.static_range(WINDOW_T * WINDOW_H * WINDOW_W):
        t = first + tap // (WINDOW_H * WINDOW_W)
        h = top + tap // WINDOW_W % WINDOW_H
        w = left + tap % WINDOW_W
        inside = (t >= 0) & (t < size_t) & (h >= 0) & (h < size_h) & (w >= 0) & (w < size_w)
        source = ((clip * size_t + t) * size_h + h) * size_w + w
        value = tl.load(x + source * channels + channel, wanted & inside, other=0.0)
        best = tl.maximum(best, value)
    tl.store(out + voxel * channels + channel, best, wanted)
