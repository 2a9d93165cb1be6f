"""The hospital's first page: its connection, what waits for a person, and what is running."""

from corneafed.client.approvals import ApprovalRequest
from corneafed.client.overview import overview
from corneafed.client.results import StudyResults, list_results
from corneafed.client.service import missing_exports
from corneafed.client.state import SiteState
from corneafed.console.hospital import setup, site_settings
from corneafed.console.hospital.records import record_faults
from corneafed.console.routing import ConsolePage
from corneafed.console.visit import Go, Page, Visit

_RESULTS_SHOWN = 3
_RECHECK_SECONDS = 3600


def _show(visit: Visit) -> Page | Go:
    folder = visit.folder
    if not setup.is_set_up(folder):
        return Go("")
    state, file = SiteState.open(folder.state), site_settings.parsed(folder)
    site, faults = overview(state), record_faults(visit, fresh_for=_RECHECK_SECONDS).result
    results = list_results(state)
    return Page(
        "hospital/home.html",
        site=site,
        service=visit.service,
        ready=setup.can_connect(folder),
        has_exports=bool(file.exports),
        missing=bool(missing_exports(file)),
        faults=faults.sentences if faults else (),
        approved=_under_way(state, results) if site.job_steps else None,
        results=results[:_RESULTS_SHOWN],
    )


def _under_way(state: SiteState, results: list[StudyResults]) -> ApprovalRequest | None:
    """The job that was last asked about, if it is approved here and has not finished."""
    if (request := state.approvals.last_asked()) is None or request.status != "approved":
        return None
    ended = [each for each in results if each.job == request.job]
    return None if len(ended) == len(request.runs) else request


PAGES = (ConsolePage("home", ("hospital",), _show),)
