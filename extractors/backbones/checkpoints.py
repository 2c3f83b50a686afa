"""Reading a user's checkpoint without running any of it, and drawing random weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch

from extractors.errors import ExtractorError


@contextmanager
def blaming(path: Path, network: str) -> Iterator[None]:
    """Report what goes wrong in the block as a fault of the file."""
    try:
        yield
    except (MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # A damaged file can make torch's readers raise nearly anything.
        # For a pickle, torch's own message suggests turning its protection off.
        cause = "it is not a file of plain tensors" if isinstance(error, UnpicklingError) else error
        summary = " ".join(str(cause).split())[:200] or "it is cut short"
        raise ExtractorError(
            f"{path} does not hold {network} weights: {summary}. Download it again."
        ) from error


def read_checkpoint(path: Path) -> dict[str, Any]:
    return torch.load(path, map_location="cpu", weights_only=True)


def random_weight(rng: np.random.Generator, shape: Sequence[int], gain: float) -> torch.Tensor:
    """Uniform values of deviation gain / √fan-in. NumPy draws the same ones on every machine."""
    bound = gain * (3 / prod(shape[1:])) ** 0.5
    return torch.from_numpy((rng.random(shape, dtype=np.float32) - 0.5) * (2 * bound))
