from types import SimpleNamespace

from corneafed.flower import polling


def test_waits_grow_while_nothing_happens_and_shrink_when_something_does(monkeypatch):
    waits = []
    clock = SimpleNamespace(monotonic=lambda: sum(waits), sleep=waits.append)
    monkeypatch.setattr(polling, "time", clock)
    backoff = polling.Backoff()
    while sum(waits) < 60:
        backoff.wait()
    assert waits == sorted(waits)
    assert (waits[0], waits[-1]) == (polling.SHORTEST_WAIT, 1.0)
    backoff.reset()
    backoff.wait()
    assert waits[-1] == polling.SHORTEST_WAIT
