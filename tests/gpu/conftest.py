import os

import pytest
import torch


@pytest.fixture(scope="session")
def cuda():
    """The GPU. Without one, tests are skipped, or fail if ACTIONREEL_REQUIRE_GPU=1."""
    if not torch.cuda.is_available():
        if os.environ.get("ACTIONREEL_REQUIRE_GPU") == "1":
            pytest.fail("ACTIONREEL_REQUIRE_GPU=1, but torch sees no CUDA device", pytrace=False)
        pytest.skip("needs a CUDA device")
    return torch.device("cuda")
