"""Renders results as one self-contained HTML page."""

from collections.abc import Sequence
from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from corneafed.evaluation.analyses.scorecards import figure_names, scorecard
from corneafed.evaluation.results import Estimate, Table, TaskResult, Withheld
from corneafed.report import charts
from corneafed.report.headline import NOT_MEASURED, headline


def render(results: Sequence[TaskResult], skipped: Sequence[str] = ()) -> str:
    """The report's HTML. Each sentence of `skipped` is shown as a notice above the results."""
    return _templates().get_template("page.html").render(results=results, skipped=skipped)


def new_environment(*packages: str) -> Environment:
    """A Jinja environment that looks for templates in `packages`, and then in the report's."""
    return Environment(
        loader=ChoiceLoader([PackageLoader(each) for each in (*packages, "corneafed.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


@cache
def _templates() -> Environment:
    environment = new_environment()
    environment.globals |= {
        "charts": charts,
        "figure_names": figure_names,
        "headline": headline,
        "scorecard": scorecard,
        "NOT_MEASURED": NOT_MEASURED,
    }
    environment.tests["estimate"] = lambda value: isinstance(value, Estimate)
    environment.tests["table"] = lambda value: isinstance(value, Table)
    environment.tests["withheld"] = lambda value: isinstance(value, Withheld)
    return environment
