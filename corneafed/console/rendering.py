"""The console's template environment."""

from collections.abc import Mapping
from datetime import date, datetime
from functools import cache

from jinja2 import Environment

from corneafed.console.visit import address
from corneafed.console.wording import plainly
from corneafed.evaluation.results import Curves
from corneafed.report.charts import line_chart
from corneafed.report.page import new_environment


def render(template: str, values: Mapping[str, object]) -> str:
    return _templates().get_template(template).render(values)


def compile_templates() -> None:
    """Compile the pages now, so that none is slow when it is first opened."""
    for name in _templates().list_templates(["html"]):
        if name.startswith(("hospital/", "coordinator/")):
            _templates().get_template(name)


@cache
def load_plotting() -> None:
    """Draw one chart, since the first takes a second."""
    curves = Curves(title="", x_label="", y_label="", lines={"": ((0, 0), (1, 1))})
    _templates().filters["chart_url"](line_chart(curves))


@cache
def _templates() -> Environment:
    environment = new_environment("corneafed.console")
    environment.auto_reload = False
    environment.globals |= {"address": address}
    environment.filters |= {"when": _when, "day": _day, "counted": _counted, "plainly": plainly}
    return environment


def _when(time: str) -> str:
    """Turn a time as state files hold it into this machine's."""
    local = datetime.fromisoformat(time).astimezone()
    return f"{local.day} {local:%b %Y, %H:%M}"


def _day(text: str) -> str:
    day = date.fromisoformat(text)
    return f"{day.day} {day:%b %Y}"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
