"""A training run's state as one safetensors file that vouches for itself."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

FORMAT_VERSION = 1


def save_checkpoint(
    network: nn.Module, optimizer: torch.optim.Optimizer, notes: dict[str, Any], run: str
) -> bytes:
    """`run` identifies the data and the settings. `notes` is anything that JSON can hold."""
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": value for name, value in state.items()}
    tensors["notes"] = _bytes_tensor(json.dumps(notes).encode())
    tensors = {name: value.cpu() for name, value in tensors.items()}
    return safetensors.torch.save(tensors | {"seal": _seal(tensors, run)})


def restore_checkpoint(
    checkpoint: bytes, network: nn.Module, optimizer: torch.optim.Optimizer, run: str
) -> dict[str, Any] | None:
    """Load the state and return the notes. A damaged one, or another run's, changes nothing."""
    try:
        tensors = safetensors.torch.load(checkpoint)
        seal = tensors.pop("seal")
    except (safetensors.SafetensorError, KeyError):
        return None
    if seal.tolist() != _seal(tensors, run).tolist():
        return None
    network.load_state_dict({name: tensors[f"network/{name}"] for name in network.state_dict()})
    states: dict[int, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        if key.startswith("optimizer/"):
            _, index, name = key.split("/")
            states.setdefault(int(index), {})[name] = value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": states})
    return json.loads(tensors["notes"].numpy().tobytes())


def _seal(tensors: Mapping[str, Tensor], run: str) -> Tensor:
    digest = hashlib.sha256(f"{FORMAT_VERSION} {run}".encode())
    for name, value in sorted(tensors.items()):
        digest.update(f"{name} {value.dtype} {tuple(value.shape)}".encode())
        digest.update(value.flatten().view(torch.uint8).numpy().data)
    return _bytes_tensor(digest.digest())


def _bytes_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)
