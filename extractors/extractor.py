"""Frames in, snippet features out, on one device."""

import threading
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from extractors.backbones import BACKBONES, Network
from extractors.errors import ExtractorError
from extractors.flow import FlowSolver, Region, choose_backend, make_solver
from extractors.recipe import SNIPPET_FRAMES, Recipe
from extractors.weights import Weights

_GPU_BATCH_SNIPPETS = 16


class Extractor:
    """Runs a recipe's networks and flow solver, each loaded on first use.

    Several threads may call `extract` at once. They take turns to compute, so on a GPU one
    thread's upload overlaps another's work.
    """

    def __init__(
        self, recipe: Recipe, weights: Weights, device: str, flow_backend: str | None = None
    ) -> None:
        self._recipe, self._weights = recipe, weights
        self._backbone = BACKBONES[recipe.backbone].load_module()
        self._device = torch.device(device)
        self._on_gpu = self._device.type == "cuda"
        if self._on_gpu and not torch.cuda.is_available():
            raise ExtractorError(
                "torch sees no CUDA device. Check the driver and torch's build, "
                "or use --device cpu."
            )
        self._dtype = torch.float16 if self._on_gpu else self._backbone.cpu_dtype()
        self._networks: dict[str, Network] = {}
        self._turn = threading.Lock()
        self.batch_snippets = _GPU_BATCH_SNIPPETS if self._on_gpu else 1
        has_flow = "flow" in recipe.streams
        self.details = {
            "device": torch.cuda.get_device_name(self._device) if self._on_gpu else "cpu",
            "precision": str(self._dtype).removeprefix("torch."),
            "flow": choose_backend(flow_backend, self._device) if has_flow else "none",
        }

    def extract(self, frames: np.ndarray, streams: Sequence[str]) -> dict[str, np.ndarray]:
        """For each stream, float32 features (n, width), or (n, 10, width) with ten crops.

        `frames` are bytes (16n + 1, H, W, 3) at the recipe's rate and size. At a video's end they
        come without the last one, and the last flow is repeated.
        """
        snippets, look_ahead = divmod(len(frames), SNIPPET_FRAMES)
        if snippets == 0 or look_ahead > 1 or min(frames.shape[1:3]) < self._recipe.crop_size:
            raise ValueError(f"frames of shape {frames.shape} are not whole snippets to crop")
        batches, done = [], 0
        while done < snippets:
            count = min(self.batch_snippets, snippets - done)
            batch = frames[done * SNIPPET_FRAMES : (done + count) * SNIPPET_FRAMES + 1]
            try:
                batches.append(self._extract_batch(batch, streams))
                done += count
            except RuntimeError as error:
                if not _is_out_of_memory(error):
                    raise
                if count == 1:
                    raise ExtractorError(
                        f"{self.details['device']} has too little free memory for one snippet. "
                        "Stop what else is using it, or use --device cpu."
                    ) from error
                self.batch_snippets = min(self.batch_snippets, count // 2)
        return {stream: np.concatenate([batch[stream] for batch in batches]) for stream in streams}

    @torch.inference_mode()
    def _extract_batch(self, frames: np.ndarray, streams: Sequence[str]) -> dict[str, np.ndarray]:
        pixels = self._upload(frames)
        with self._turn:
            features = {stream: self._features(pixels, stream) for stream in streams}
            # The turn ends once the work is queued, so that the GPU always has more waiting.
            on_host = {stream: f.to("cpu", non_blocking=True) for stream, f in features.items()}
            arrived = torch.cuda.current_stream().record_event() if self._on_gpu else None
        if arrived is not None:
            arrived.synchronize()
        return {stream: rows.numpy() for stream, rows in on_host.items()}

    def _upload(self, frames: np.ndarray) -> Tensor:
        staged = torch.empty(frames.shape, dtype=torch.uint8, pin_memory=self._on_gpu)
        np.copyto(staged.numpy(), frames, casting="no")
        if not self._on_gpu:
            return staged
        with torch.cuda.stream(self._upload_stream):
            pixels = staged.to(self._device)
        pixels.record_stream(torch.cuda.current_stream())
        return pixels

    def _features(self, pixels: Tensor, stream: str) -> Tensor:
        if stream not in self._networks:
            load = self._backbone.load_network
            self._networks[stream] = load(self._weights, stream, self._device, self._dtype)
        length = len(pixels) // SNIPPET_FRAMES * SNIPPET_FRAMES
        height, width, size = *pixels.shape[1:3], self._recipe.crop_size
        ten_crops = self._recipe.crops == 10
        top, left = _centre(height, width, size)
        region = (0, 0, height, width) if ten_crops else (top, left, size, size)
        if stream == "flow":
            pictures = self._flow(pixels, region, length)
        else:
            pictures = pixels[:length] if ten_crops else _crop(pixels[:length], top, left, size)
        crops = _ten_crops(pictures, size, stream) if ten_crops else [pictures]
        rows = [self._networks[stream](crop.unflatten(0, (-1, SNIPPET_FRAMES))) for crop in crops]
        return torch.stack(rows, dim=1) if ten_crops else rows[0]

    def _flow(self, pixels: Tensor, region: Region, length: int) -> Tensor:
        """(length, height, width, 2), clipped and scaled to [-1, 1]."""
        flow = self._solver(pixels, region=region)
        if len(flow) < length:
            flow = torch.cat([flow, flow[-1:]])
        return flow.div(self._recipe.flow.bound_pixels).clamp_(-1, 1).permute(0, 2, 3, 1)

    @cached_property
    def _solver(self) -> FlowSolver:
        return make_solver(self.details["flow"], self._recipe.flow, self._device)

    @cached_property
    def _upload_stream(self) -> torch.cuda.Stream:
        return torch.cuda.Stream(self._device)


def _is_out_of_memory(error: RuntimeError) -> bool:
    """Only torch's allocator has an exception for it. The driver, cuBLAS and cuDNN have words."""
    signs = ("CUDA error: out of memory", "ALLOC_FAILED", "unable to find an engine")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


def _centre(height: int, width: int, size: int) -> tuple[int, int]:
    """The (top, left) of the centre crop, rounded as torchvision rounds it."""
    return round((height - size) / 2), round((width - size) / 2)


def _crop(pictures: Tensor, top: int, left: int, size: int) -> Tensor:
    return pictures[:, top : top + size, left : left + size]


def _ten_crops(pictures: Tensor, size: int, stream: str) -> Iterator[Tensor]:
    """In torchvision's order: the corners and the centre, then those of the mirror image."""
    height, width = pictures.shape[1:3]
    corners = [(top, left) for top in (0, height - size) for left in (0, width - size)]
    mirrored = pictures.flip(2)
    if stream == "flow":
        mirrored[..., 0].neg_()
    for side in (pictures, mirrored):
        for top, left in (*corners, _centre(height, width, size)):
            yield _crop(side, top, left, size)
