import pytest
import torch


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """The tensors are tiny, and threads that wait for a busy core make them many times slower."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
