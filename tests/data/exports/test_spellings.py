import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corneafed.common.text import decode
from corneafed.data.exports.spellings import date_readings, number_readings, time_of_day

SEEDED = settings(max_examples=100, derandomize=True, deadline=None)


@pytest.mark.parametrize(
    "text",
    [
        *["2021-04-23", "2021/4/23", "20210423", "2021-04-23T10:15:00Z", "2021年4月23日", "44309"],
        *["23.04.2021", "23042021", "4/23/21", "23-Apr-21", "23APR2021", "23rd of April 2021"],
        *["April 23, 2021", "Friday, April 23, 2021 9:30 AM"],
    ],
)
def test_a_plain_date_has_one_reading(text):
    assert set(date_readings(text).values()) == {datetime.date(2021, 4, 23)}


@pytest.mark.parametrize(
    "text", ["2021", "April 2021", "2021-13-01", "1 ma 2021", "a b c", "1/2/3"]
)
def test_part_of_a_date_is_no_date(text):
    assert date_readings(text) == {}


@SEEDED
@given(st.dates(datetime.date(1990, 1, 1), datetime.date(2025, 12, 31)))
def test_the_true_order_always_gives_the_true_date(date):
    forms = {"day-first": "%d/%m/%y", "month-first": "%m-%d-%Y", "year-first": "%y/%m/%d"}
    for order, form in forms.items():
        assert date_readings(date.strftime(form))[order] == date


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("−1,5", {-1.5}),
        ("0,545", {0.545}),
        ("1 234,5", {1234.5}),
        ("1,234.5", {1234.5}),
        ("4.45E+01", {44.5}),
        ("1,234", {1.234, 1234}),
        ("1,2,3", set()),
        ("1_000", set()),
        ("1e999", set()),
    ],
)
def test_a_number_has_every_reading_that_a_locale_gives_it(text, values):
    assert set(number_readings(text).values()) == values


@SEEDED
@given(st.text("0123456789.,/-: eTmar²٣", max_size=12))
def test_no_text_crashes_a_reading(text):
    assert all(isinstance(each, float) for each in number_readings(text).values())
    assert all(isinstance(each, datetime.date) for each in date_readings(text).values())


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("9:05", "09:05:00"),
        ("14.05.09", "14:05:09"),
        ("2:05:09 PM", "14:05:09"),
        ("12:30 a.m.", "00:30:00"),
        ("25:00", "None"),
        ("noon", "None"),
    ],
)
def test_times_of_day(text, time):
    assert str(time_of_day(text)) == time


@pytest.mark.parametrize("text", ["K1 B (D):;\n\u22127.3;", "Müller", "a;é\n1;2"])
def test_valid_utf_8_is_never_taken_for_another_encoding(text):
    assert decode(text.encode()) == decode(text.encode("utf-8-sig")) == text
