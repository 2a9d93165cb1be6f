"""The reports and models that the hospital has received, and its decisions on jobs."""

from starlette.responses import Response

from corneafed.client.results import StudyResults, list_results
from corneafed.client.state import SiteState
from corneafed.common.errors import InputError
from corneafed.console.documents import document
from corneafed.console.hospital import site_settings
from corneafed.console.routing import ConsolePage
from corneafed.console.viewing import open_viewer
from corneafed.console.visit import Page, Visit


def _show(visit: Visit) -> Page:
    state = SiteState.open(visit.folder.state)
    results = list_results(state)
    delivered = {each.job for each in results}
    others = [each for each in reversed(state.approvals.all()) if each.job not in delivered]
    return Page("hospital/results.html", results=results, others=others, folder=state.results)


def _report(visit: Visit) -> Response:
    return document(_study(visit).report)


def _own_report(visit: Visit) -> Response:
    return document(_study(visit).own_report)


def _model(visit: Visit) -> Page:
    study, folder = _study(visit), visit.folder
    has_export = study.task in site_settings.parsed(folder).exports  # for its device settings
    site = folder.site_file if has_export else None
    return open_viewer(visit, study.model, title=study.title, site=site)


def _study(visit: Visit) -> StudyResults:
    for each in list_results(SiteState.open(visit.folder.state)):
        if (each.job, each.task) == (visit.text("job"), visit.text("task")):
            return each
    raise InputError("Those results are no longer there. They may have been moved or deleted.")


PAGES = (
    ConsolePage("results", ("hospital",), _show),
    ConsolePage("report", ("hospital",), _report),
    ConsolePage("own-report", ("hospital",), _own_report),
    ConsolePage("model", ("hospital",), _model),
)
