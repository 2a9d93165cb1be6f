import threading

import pytest
import torch

from corneafed.common.errors import InputError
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


@pytest.mark.skipif(torch.cuda.is_available(), reason="it needs a GPU that fails on use")
def test_a_gpu_that_fails_on_use_gives_way_to_the_cpu_unless_it_was_asked_for(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("CORNEAFED_DEVICE", "cpu")
    assert (hardware.__wrapped__()[0].type, caplog.text) == ("cpu", "")
    monkeypatch.delenv("CORNEAFED_DEVICE")
    assert hardware.__wrapped__()[0].type == "cpu"
    assert "The GPU cannot be used" in caplog.text
    for choice, message in [("cuda", "no GPU can be used"), ("gpu", "auto, cpu or cuda")]:
        monkeypatch.setenv("CORNEAFED_DEVICE", choice)
        with pytest.raises(InputError, match=message):
            hardware.__wrapped__()
