import pytest


@pytest.mark.parametrize(
    "arguments",
    [
        ("simulate", "esi", "--data", "x", "--epsilon", "1", "--out", "y", "--epsilon=3"),
        ("predict", "model", "export", "--out", "a", "--out", "b"),
        ("client", "status", "--state", "a", "--state", "b"),
        ("server", "status", "--state", "a", "--state", "b"),
    ],
)
def test_an_option_that_takes_one_value_is_refused_twice(cli, arguments):
    status, printed = cli(*arguments)
    assert status == 2
    assert "is given 2 times" in printed


def test_help_has_no_escaped_brackets(cli):
    _, printed = cli("simulate", "--help")
    assert "[required]" in printed
    assert "\\" not in printed
