"""Several real Ray nodes on loopback."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest
import ray
from ray._private.node import Node as RayNode
from ray.cluster_utils import Cluster

import actionreel
from pipeline.cluster.nodes import Node
from pipeline.job import Job
from pipeline.services import Service
from tests.pipeline.faults import BLIND_NODE, after_chunks, faulty

SMALL_STORE = {"object_store_memory": 400 * 2**20}


@pytest.fixture(scope="module")
def head():
    with patch.object(RayNode, "start_api_server"):
        arguments = {"num_cpus": 0, "include_dashboard": False, **SMALL_STORE}
        cluster = Cluster(initialize_head=True, head_node_args=arguments)
    ray.init(cluster.address, log_to_driver=False)
    yield cluster
    ray.shutdown()
    cluster.shutdown()


@pytest.fixture
def cluster(head):
    yield head
    for node in list(head.worker_nodes):
        head.remove_node(node)


def test_a_node_is_lost_and_another_joins(
    tmp_path, cluster, long_video, flags, assert_unbroken, monkeypatch
):
    first = cluster.add_node(num_cpus=1, **SMALL_STORE)
    under_way = threading.Event()
    stored = after_chunks(monkeypatch, {1: under_way.set})
    with ThreadPoolExecutor() as threads:
        job = threads.submit(actionreel.extract, long_video, tmp_path / "out", **flags)
        assert under_way.wait(120)
        cluster.remove_node(first)
        assert len(stored) < 10
        cluster.add_node(num_cpus=1, **SMALL_STORE)
    assert not job.result().failures
    assert sorted(stored) == sorted(2 * [0, 4, 8, 12, 16])
    assert_unbroken(tmp_path / "out", "long", long_video)


def test_a_node_that_cannot_see_the_videos_is_reported_and_still_works(
    tmp_path, cluster, videos, flags, i3d_folder, capsys, monkeypatch
):
    with monkeypatch.context() as blind:
        blind.setenv(BLIND_NODE, "1")
        cluster.add_node(num_cpus=1, **SMALL_STORE)
    flags |= {"weights": i3d_folder, "streams": "rgb"}
    result = actionreel.extract(faulty(videos), tmp_path / "out", progress=True, **flags)
    assert not result.failures
    assert "cannot see faulty://" in capsys.readouterr().err


class Whereabouts:
    def __init__(self, device, weights):
        self.device = device

    def tell(self):
        return ray.get_runtime_context().get_node_id(), tuple(ray.get_gpu_ids()), self.device


def places_of_workers(device, count):
    job, service = Job(device, show_progress=False), Service(Whereabouts)

    async def ask():
        job.cluster.workers.want(10)
        places = set()
        async with asyncio.timeout(90):
            while len(places) < count:
                calls = (job.cluster.workers.call(service, "tell") for _ in range(2 * count))
                places |= set(await asyncio.gather(*calls))
                await asyncio.sleep(0.1)
        assert job.cluster.workers.capacity == count
        return places

    return job.run(ask)


def test_each_gpu_gets_an_actor_and_two_nodes_share_the_work(cluster):
    with pytest.raises(actionreel.ActionreelError, match="Ray sees no GPU"):
        places_of_workers("cuda", 1)
    with_gpus = cluster.add_node(num_cpus=1, num_gpus=2, **SMALL_STORE).node_id
    without = cluster.add_node(num_cpus=1, **SMALL_STORE).node_id
    places = places_of_workers("cuda", 2)
    assert {(node, device) for node, _, device in places} == {(with_gpus, "cuda")}
    assert sorted(len(gpus) for _, gpus, _ in places) == [1, 1]
    assert places_of_workers("cpu", 2) == {(with_gpus, (), "cpu"), (without, (), "cpu")}


def test_actors_fit_the_memory_and_decoders_feed_the_gpus():
    gigabyte = 2**30
    small = Node("id", "small", cpus=16, gpus=0, memory_bytes=6 * gigabyte, store_bytes=gigabyte)
    large = Node("id", "large", 96, 4, memory_bytes=500 * gigabyte, store_bytes=100 * gigabyte)
    assert (small.workers(on_gpu=False), small.decoders(on_gpu=False)) == (4, 4)
    assert (large.workers(on_gpu=True), large.decoders(on_gpu=True)) == (4, 64)
