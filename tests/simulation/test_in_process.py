import tracemalloc

import pytest

from corneafed.common.errors import CorneafedError
from corneafed.simulation.engines import in_process


def recording_sites(count):
    calls = []

    def site(number):
        return lambda payload: calls.append((number, payload)) or payload + bytes([number])

    return calls, [site(number) for number in range(1, count + 1)]


def test_every_site_answers_once():
    _, sites = recording_sites(3)
    replies = in_process(sites, lambda broadcast: list(broadcast(b"a", None)))
    assert replies == [(1, b"a\1"), (2, b"a\2"), (3, b"a\3")]


def test_a_site_that_is_not_asked_sees_nothing():
    calls, sites = recording_sites(3)
    replies = in_process(sites, lambda broadcast: dict(broadcast(b"a", {3, 1})))
    assert replies == {1: b"a\1", 3: b"a\3"}
    assert calls == [(1, b"a"), (3, b"a")]


def test_a_site_runs_only_when_its_reply_is_read():
    calls, sites = recording_sites(3)
    assert in_process(sites, lambda broadcast: [len(calls) for _ in broadcast(b"", None)]) == [
        1,
        2,
        3,
    ]


def test_replies_do_not_pile_up_in_memory():
    size = 1_000_000

    def work(broadcast):
        tracemalloc.start()
        try:
            total = sum(len(reply) for _, reply in broadcast(b"", None))
            return total, tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    total, peak = in_process([lambda payload: bytes(size)] * 50, work)
    assert total == 50 * size
    assert peak < 4 * size


def test_an_abandoned_exchange_still_reaches_every_site_first():
    calls, sites = recording_sites(2)

    def work(broadcast):
        next(broadcast(b"a", None))
        return list(broadcast(b"b", None))

    assert in_process(sites, work) == [(1, b"b\1"), (2, b"b\2")]
    assert calls == [(1, b"a"), (2, b"a"), (1, b"b"), (2, b"b")]


def test_dropped_replies_are_an_error_and_never_a_short_list():
    def work(broadcast):
        first = broadcast(b"a", None)
        next(first)
        broadcast(b"b", None)
        return list(first)

    with pytest.raises(CorneafedError, match="dropped"):
        in_process(recording_sites(3)[1], work)


def test_a_failed_site_is_named_and_its_exception_stays_in_its_log(caplog):
    def broken(payload):
        raise ValueError("patient 4711")

    with pytest.raises(CorneafedError, match="Site 2 could not answer") as caught:
        in_process([bytes, broken], lambda broadcast: list(broadcast(b"", None)))
    assert "4711" not in str(caught.value)
    assert caught.value.__context__ is None
    assert "patient 4711" in caplog.text


def test_an_exception_from_the_work_reaches_the_caller_unchanged():
    error = KeyError("mine")

    def work(broadcast):
        raise error

    with pytest.raises(KeyError) as caught:
        in_process([bytes], work)
    assert caught.value is error
