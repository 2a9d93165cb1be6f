import pytest

from corneafed.federation.run_state import MissingStateError, RunState, StateKey

TOTAL = StateKey[int]("total")


def test_reading_an_entry_that_was_never_stored_raises():
    state = RunState()
    with pytest.raises(MissingStateError, match="no total yet"):
        state[TOTAL]
    assert TOTAL not in state


def test_an_entry_can_be_read_until_it_is_discarded():
    state = RunState()
    state[TOTAL] = 3
    assert state[TOTAL] == 3
    state.discard(TOTAL)
    with pytest.raises(MissingStateError):
        state[TOTAL]


def test_each_run_gets_its_own_initial_value():
    key, state = StateKey[list[int]]("losses", list), RunState()
    state[key].append(1)
    assert (state[key], RunState()[key]) == ([1], [])
