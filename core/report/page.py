"""Results to one self-contained page."""

from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from core.learning.results import Estimate, Table, TaskResult
from core.report.charts import line_chart, roc_curves
from core.report.headline import NOT_MEASURED, headline


def render(results: Sequence[TaskResult], skipped: Sequence[str] = ()) -> str:
    return _templates().get_template("page.html").render(results=results, skipped=skipped)


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("core.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "headline": headline,
        "line_chart": line_chart,
        "roc_curves": roc_curves,
        "NOT_MEASURED": NOT_MEASURED,
    }
    environment.tests["estimate"] = lambda value: isinstance(value, Estimate)
    environment.tests["table"] = lambda value: isinstance(value, Table)
    return environment
