import os
from pathlib import Path

import pytest

os.environ["ACTIONREEL_OFFLINE"] = "1"


@pytest.fixture(scope="session")
def shared_data():
    """Reference data that is kept outside the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("ACTIONREEL_REFERENCE_DATA", default))
    if not folder.is_dir():
        pytest.skip("set ACTIONREEL_REFERENCE_DATA to the reference data")
    return folder
