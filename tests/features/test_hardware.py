import threading

import pytest
import torch

from corneafed.features.hardware import hardware, on_every_core

pytestmark = pytest.mark.skipif(hardware()[0].type != "cpu", reason="a GPU runs items serially")


@pytest.fixture(autouse=True)
def _two_cores():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_items_run_side_by_side_on_one_thread_each_and_come_back_in_order():
    together = threading.Barrier(2, timeout=30)

    def work(item):
        together.wait()
        return list(on_every_core(lambda inner: (inner, torch.get_num_threads()), [item]))

    assert list(on_every_core(work, range(4))) == [[(item, 1)] for item in range(4)]
    assert torch.get_num_threads() == 2


def test_a_failure_reaches_the_caller_and_gives_the_cores_back():
    with pytest.raises(ZeroDivisionError):
        list(on_every_core(lambda item: 1 / item, [1, 0, 2]))
    assert torch.get_num_threads() == 2
