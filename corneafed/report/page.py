"""Renders results as one self-contained HTML page."""

import base64
import re
from collections.abc import Sequence
from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from corneafed.evaluation.results import Estimate, TaskResult, Withheld
from corneafed.report import approaches, charts, headline, items, wording
from corneafed.report.tables import Difference, Noisy, ReportTable

_HYPHENATED_NUMBER = re.compile(r"(ε = \S+, δ = \S+\d|\d{4}-\d\d-\d\d)")


def render(results: Sequence[TaskResult], skipped: Sequence[str] = ()) -> str:
    """The report's HTML. Each sentence of `skipped` is shown as a notice above the results."""
    return render_template("page.html", results=results, skipped=skipped)


def render_template(name: str, **values: object) -> str:
    return _templates().get_template(name).render(values)


def new_environment(*packages: str) -> Environment:
    """A Jinja environment that looks for templates in `packages`, and then in the report's."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(each) for each in (*packages, "corneafed.report")]),
        autoescape=lambda name: not (name or "").endswith(".txt"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"charts": charts, "wording": wording}
    environment.filters |= {"chart_url": _chart_url, "around_numbers": _HYPHENATED_NUMBER.split}
    for name, kind in (
        ("estimate", Estimate),
        ("difference", Difference),
        ("noisy", Noisy),
        ("table", ReportTable),
        ("withheld", Withheld),
    ):
        environment.tests[name] = lambda value, kind=kind: isinstance(value, kind)
    return environment


@cache
def _templates() -> Environment:
    environment = new_environment()
    environment.globals |= {"approaches": approaches, "headline": headline, "items": items}
    return environment


def _chart_url(chart: charts.Chart) -> str:
    """As an image, an SVG can run no script, and its ids cannot clash with another's."""
    from corneafed.report.drawing import draw

    return f"data:image/svg+xml;base64,{base64.b64encode(draw(chart).svg).decode()}"
