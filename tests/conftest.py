import os
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pytest

from pipeline.cluster.loopback import loopback_environment

ROOT = Path(__file__).parents[1]


def pytest_configure(config):
    """Before anything imports Ray, so that whatever the tests start stays on this machine."""
    settings = ExitStack()
    config.add_cleanup(settings.close)
    os.environ.pop("RAY_ADDRESS", None)
    os.environ.update(settings.enter_context(loopback_environment()))
    # Ray's workers import the tests' doubles.
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    os.environ.update(ACTIONREEL_OFFLINE="1", PYTHONPATH=path, AWS_EC2_METADATA_DISABLED="true")


@pytest.fixture(scope="session")
def shared_data():
    """Reference data that is kept outside the project."""
    default = ROOT.parent / "shared" / "data"
    folder = Path(os.environ.get("ACTIONREEL_REFERENCE_DATA", default))
    if not folder.is_dir():
        pytest.skip("set ACTIONREEL_REFERENCE_DATA to the reference data")
    return folder


@pytest.fixture(scope="session")
def i3d_folder(tmp_path_factory):
    """Checkpoints with the published names and shapes, and random values."""
    from benchmarks.i3d_reference import write_random_checkpoints

    folder = tmp_path_factory.mktemp("i3d")
    write_random_checkpoints(folder)
    return folder


@pytest.fixture(scope="module")
def ray_cluster():
    """A session of the caller's own, which every job in the module shares."""
    import ray  # Late, as the GPU tests run without it.

    with patch("ray._private.node.Node.start_api_server"):
        ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False, log_to_driver=False)
    yield
    assert ray.is_initialized()
    ray.shutdown()
