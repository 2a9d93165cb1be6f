"""The hospital's first page: its connection, what waits for a person, and what is running."""

from corneafed.client.approvals import ApprovalRequest
from corneafed.client.overview import overview
from corneafed.client.results import list_results
from corneafed.client.service import missing_exports
from corneafed.client.state import SiteState
from corneafed.console.hospital import setup, site_settings
from corneafed.console.hospital.records import record_faults
from corneafed.console.routing import Screen
from corneafed.console.visit import Go, Page, Visit

_RESULTS_SHOWN = 3
_RECHECK_SECONDS = 3600


def _show(visit: Visit) -> Page | Go:
    folder = visit.folder
    if not setup.is_set_up(folder):
        return Go("")
    state, file = SiteState.open(folder.state), site_settings.parsed(folder)
    site, faults = overview(state), record_faults(visit, fresh_for=_RECHECK_SECONDS).result
    return Page(
        "hospital/home.html",
        site=site,
        service=visit.service,
        ready=setup.can_connect(folder),
        has_exports=bool(file.exports),
        missing=bool(missing_exports(file)),
        faults=faults.sentences if faults else (),
        approved=_under_way(state) if site.job_steps and not site.waiting else None,
        results=list_results(state)[:_RESULTS_SHOWN],
    )


def _under_way(state: SiteState) -> ApprovalRequest | None:
    """The newest job, if it is approved here and has not finished."""
    request = next(reversed(state.approvals.all()), None)
    if request is None or request.status != "approved":
        return None
    ended = [each for each in list_results(state) if each.job == request.job]
    return None if len(ended) == len(request.runs) else request


SCREENS = (Screen("home", ("hospital",), _show),)
