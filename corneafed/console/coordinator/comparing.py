"""Finished jobs side by side."""

from starlette.responses import Response

from corneafed import api
from corneafed.common.errors import InputError
from corneafed.common.stored import Stored
from corneafed.console.background import Workspace
from corneafed.console.documents import document
from corneafed.console.routing import ConsolePage
from corneafed.console.visit import Page, Visit
from corneafed.server import jobs
from corneafed.server.run_folder import REPORT
from corneafed.server.state import ServerState

_WORK, _OUT = "comparison", "out"


def _show(visit: Visit) -> Page:
    state, ids = ServerState.open(visit.folder.state), dict.fromkeys(visit.values.getlist("id"))
    if len(ids) < 2:
        raise InputError("Tick two or more finished jobs to compare them.")
    chosen = [jobs.watch(state, each) for each in ids]
    status = visit.background.status(_WORK, Stored, _compare, *(job.out for job in chosen))
    if status.failure:
        visit.background.forget(_WORK)
        raise InputError(status.failure)
    return Page("coordinator/compare.html", section="jobs", jobs=chosen, status=status)


def _comparison(visit: Visit) -> Response:
    return document(visit.background.folder / _WORK / _OUT / REPORT)


def _compare(workspace: Workspace, *runs: str) -> None:
    with workspace.progress("Comparing", None):
        api.compare(runs, workspace.folder / _OUT)
    workspace.finish(Stored())


PAGES = (
    ConsolePage("compare", ("coordinator",), _show),
    ConsolePage("comparison", ("coordinator",), _comparison),
)
