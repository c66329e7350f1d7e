import pytest
import torch


@pytest.fixture(autouse=True)
def _seeded_and_on_one_thread():
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    torch.set_num_threads(1)  # Beside another test, a second thread would spin for its turn.
    yield
    torch.set_num_threads(threads)
