import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corneafed.common.errors import InputError
from corneafed.server.job import parse_job
from corneafed.tasks.progression.rule import (
    CROSS_LINKED,
    LATE_RISE,
    NO_BASELINE,
    OPERATED,
    PROGRESSIVE,
    SHORT,
    STABLE,
    UNCONFIRMED,
    KmaxRule,
    months_after,
)

FIRST = datetime.date(2020, 1, 15)


def outcome(kmax, stops=None, **settings):
    """Both mappings count in months from the first visit."""
    return KmaxRule(**settings).outcome(
        FIRST,
        {months_after(FIRST, months): value for months, value in kmax.items()},
        {reason: months_after(FIRST, months) for reason, months in (stops or {}).items()},
    )


@pytest.mark.parametrize(
    ("kmax", "expected"),
    [
        ({0: 47.1, 6: 48.1}, PROGRESSIVE),
        ({0: 63.1, 6: 64.1}, PROGRESSIVE),
        ({0: 47.1, 12: 48.09}, STABLE),
        ({0: 50, 6: 49, 12: 50.5}, STABLE),  # from the first visit, not from the lowest
        ({0: 50, 6: 50.6, 12: 51.2}, PROGRESSIVE),  # nor from the one before
        ({0: 50, 6: 51, 12: 50}, PROGRESSIVE),
        ({0: 50, 12: 48}, STABLE),
        ({0: 50}, SHORT),
        ({0: 50, 11: 50}, SHORT),
        ({0: 50, 24: 51}, PROGRESSIVE),
        ({0: 50, 13: 50, 25: 53}, STABLE),
        ({0: 50, 6: 50, 25: 53}, LATE_RISE),
        ({0: 50, 6: 50, 25: 53, 36: 50}, LATE_RISE),
        ({0: 50, 30: 50.2, 36: 55}, STABLE),
        ({6: 50, 18: 55}, NO_BASELINE),
    ],
)
def test_the_default_rule(kmax, expected):
    assert outcome(kmax) == expected


@pytest.mark.parametrize(
    ("kmax", "stops", "expected"),
    [
        ({0: 50, 6: 50.5, 18: 48}, {CROSS_LINKED: 7}, CROSS_LINKED),
        ({0: 50, 6: 50.5, 8: 52}, {CROSS_LINKED: 7}, CROSS_LINKED),  # it steepens at first
        ({0: 50, 6: 51.5, 18: 48}, {CROSS_LINKED: 7}, PROGRESSIVE),
        ({0: 50, 6: 51.5}, {CROSS_LINKED: 6}, PROGRESSIVE),
        ({0: 50, 12: 50}, {CROSS_LINKED: 0}, CROSS_LINKED),
        ({0: 50, 12: 50, 20: 52}, {CROSS_LINKED: 18}, STABLE),
        ({0: 50, 12: 44}, {OPERATED: 3, CROSS_LINKED: 5}, OPERATED),
    ],
)
def test_no_visit_after_an_operation_counts(kmax, stops, expected):
    assert outcome(kmax, stops) == expected


@pytest.mark.parametrize(
    ("kmax", "stops", "expected"),
    [
        ({0: 50, 6: 51, 12: 51.1}, {}, PROGRESSIVE),
        ({0: 50, 22: 51, 28: 51}, {}, PROGRESSIVE),
        ({0: 50, 6: 51, 12: 50}, {}, STABLE),
        ({0: 50, 6: 51, 9: 50}, {}, SHORT),
        ({0: 50, 12: 50, 18: 51}, {}, UNCONFIRMED),
        ({0: 50, 6: 51, 12: 50, 18: 51}, {}, UNCONFIRMED),
        ({0: 50, 6: 51, 12: 52}, {CROSS_LINKED: 8}, CROSS_LINKED),
        ({0: 50, 12: 50, 25: 52, 30: 53}, {}, STABLE),
    ],
)
def test_a_rise_can_be_made_to_need_the_next_visit(kmax, stops, expected):
    assert outcome(kmax, stops, confirm=True) == expected


def test_the_horizon_and_the_follow_up_are_calendar_months_to_the_day():
    rule = KmaxRule()
    assert rule.outcome(FIRST, {FIRST: 50, datetime.date(2021, 1, 14): 50}, {}) == SHORT
    assert rule.outcome(FIRST, {FIRST: 50, datetime.date(2022, 1, 16): 52}, {}) == LATE_RISE
    assert months_after(datetime.date(2020, 2, 29), 12) == datetime.date(2021, 2, 28)


@given(st.integers(250, 1900))
def test_one_dioptre_as_typed_is_a_rise_from_any_start(tenths):
    assert outcome({0: tenths / 10, 12: (tenths + 10) / 10}) == PROGRESSIVE
    assert outcome({0: tenths / 10, 12: (tenths + 9) / 10}) == STABLE


def test_the_job_sets_the_rule_and_the_report_states_it(tmp_path):
    def rules(**given):
        job = {"privacy": "none", "tasks": {"progression": {"rules": given}}}
        return parse_job(job, source="job", beside=tmp_path, seed=0).entries[0].study.rules

    rule = rules(rise="1.5", horizon_months="12", follow_up_months="6", confirm="yes")
    assert outcome({0: 50, 3: 51.4, 6: 51.4}, **dict(rule)) == STABLE
    assert "1.5 D or more above the first visit's within 12 months, and again" in rule.notes()[0]
    with pytest.raises(InputError, match="cannot be more than horizon_months"):
        rules(horizon_months="6")
    with pytest.raises(InputError, match="horizon_months"):
        rules(horizon="6")
