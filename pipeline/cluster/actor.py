"""The actor: a process that holds torch and one device, and hosts one service at a time.

Extraction, training and localization take turns in the same processes, so torch starts once.
"""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray

from pipeline.services import Service


class Actor:
    def __init__(self, device: str) -> None:
        self._device = device
        self._service: object = None
        self._shipped: tempfile.TemporaryDirectory[str] | None = None

    def describe(self) -> tuple[str, bool]:
        """The node's ID, and whether torch can use the device."""
        import torch

        usable = self._device == "cpu" or torch.cuda.is_available()
        return ray.get_runtime_context().get_node_id(), usable

    def load(self, service: Service, contents: Mapping[str, ray.ObjectRef] | None) -> None:
        """`contents` holds the weights files, unless this is the driver's own node."""
        import torch

        torch.set_num_threads(service.threads)
        self._service, weights = None, service.weights
        if weights and contents:
            self._shipped = tempfile.TemporaryDirectory(prefix="actionreel-weights-")
            files = {name: Path(self._shipped.name, name) for name in contents}
            for name, path in files.items():
                path.write_bytes(ray.get(contents[name]))
            weights = replace(weights, files=files)
        self._service = service.build(self._device, weights)

    def call(self, method: str, *arguments: object) -> Any:
        return getattr(self._service, method)(*arguments)

    def unload(self) -> None:
        """Actors end by being killed, which would leave the shipped files behind."""
        if self._shipped:
            self._shipped.cleanup()
