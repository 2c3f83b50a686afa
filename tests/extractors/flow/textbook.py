"""TV-L1 written straight from its equations, in float64, with torch's own interpolation."""

import torch
from torch.nn import functional as F


def tvl1(first, second, scales, warps, iterations, tau=0.25, lambda_=0.15, theta=0.3):
    """Flow (2, H, W) between grey pictures, with a fixed number of iterations."""
    if scales == 1:
        u = first.new_zeros(2, *first.shape)
    else:
        pair = torch.stack([first, second])[None]
        smaller = F.interpolate(pair, scale_factor=0.8, mode="bilinear")[0]
        u = tvl1(*smaller, scales - 1, warps, iterations, tau, lambda_, theta)
        u = F.interpolate(u[None], first.shape, mode="bilinear")[0] / 0.8

    p = u.new_zeros(2, *u.shape)
    for _ in range(warps):
        warped, g = _warp(second, u)
        c = warped - (g * u).sum(0) - first
        for _ in range(iterations):
            rho = c + (g * u).sum(0)
            step = (-rho / g.square().sum(0)).nan_to_num().clamp(-lambda_ * theta, lambda_ * theta)
            divergence = F.pad(p[0], (1, 0)).diff(dim=2) + F.pad(p[1], (0, 0, 1, 0)).diff(dim=1)
            u = u + g * step + theta * divergence
            slope = torch.stack([F.pad(u.diff(dim=2), (0, 1)), F.pad(u.diff(dim=1), (0, 0, 0, 1))])
            p = (p + tau / theta * slope) / (1 + tau / theta * slope.norm(dim=0))
    return u


def _warp(picture, u):
    """The picture and its gradient at x + u. The gradient is 0 outside the picture."""
    padded = F.pad(picture[None], (4, 4, 4, 4), "replicate")[0]
    layers = torch.stack([padded, *torch.gradient(padded)[::-1]])
    y, x = torch.meshgrid(*map(torch.arange, picture.shape), indexing="ij")
    size = torch.tensor(picture.shape[::-1])
    from_centre = (torch.stack([x, y]) + u).permute(1, 2, 0) - (size - 1) / 2
    grid = 2 * from_centre / (size + 8)
    samples = F.grid_sample(layers[None], grid[None], "bicubic", align_corners=False)[0]
    return samples[0], samples[1:] * (from_centre.abs() <= size / 2).all(2)
