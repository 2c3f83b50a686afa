"""How many actors and decode tasks fit on the nodes that there are."""

from dataclasses import dataclass

import ray

_WORKER_BYTES = 1.5 * 2**30
# A decode task has up to three chunks in the object store, and a GPU's chunk is about 90 MB.
_DECODER_STORE_BYTES = 300 * 2**20
_DECODERS_PER_GPU = 16


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    cpus: int
    gpus: int
    memory_bytes: float
    store_bytes: float

    def workers(self, on_gpu: bool) -> int:
        """One actor for each GPU, or for each CPU that memory allows."""
        if on_gpu:
            return self.gpus
        return min(self.cpus, max(1, int(self.memory_bytes // _WORKER_BYTES)))

    def decoders(self, on_gpu: bool) -> int:
        if not on_gpu:
            return self.workers(on_gpu)
        fitting = max(1, int(self.store_bytes // _DECODER_STORE_BYTES))
        return min(self.cpus, fitting, _DECODERS_PER_GPU * max(1, self.gpus))


def live_nodes() -> list[Node]:
    return [
        Node(
            id=node["NodeID"],
            name=f"{node['NodeManagerHostname']} ({node['NodeID'][:8]})",
            cpus=int(node["Resources"].get("CPU", 0)),
            gpus=int(node["Resources"].get("GPU", 0)),
            memory_bytes=node["Resources"].get("memory", 0),
            store_bytes=node["Resources"].get("object_store_memory", 0),
        )
        for node in ray.nodes()
        if node["Alive"]
    ]
