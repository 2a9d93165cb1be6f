"""A job that waits for a person: its approval sheet, and the decision."""

import hashlib

from corneafed.client.approval_sheet import approval_sheet
from corneafed.client.approvals import ApprovalRequest, Status
from corneafed.client.state import SiteState
from corneafed.common.errors import InputError
from corneafed.console.hospital import site_settings
from corneafed.console.routing import ConsolePage
from corneafed.console.visit import Go, Page, Visit
from corneafed.federation.messages import DeclineReason


def _show(visit: Visit) -> Page:
    state = SiteState.open(visit.folder.state)
    request = state.approvals.find(visit.text("job"))
    return Page(
        "hospital/approval.html",
        section="home",
        name=site_settings.site_name(visit.folder),
        request=request,
        sheet=approval_sheet(request, state.ledger()),
        read=_digest(request),
        reasons={"": "No reason"} | {each.name: each.value for each in DeclineReason},
        finished=request.job in state.result_folders(),
    )


def _decide(visit: Visit, status: Status, reason: DeclineReason | None = None) -> ApprovalRequest:
    state = SiteState.open(visit.folder.state)
    request = state.approvals.find(visit.text("job"))
    if status == "approved" and visit.text("read") != _digest(request):
        raise InputError("This summary has changed since you opened it. Please read it again.")
    state.decide(request, status, reason)
    return request


def _approve(visit: Visit) -> Go:
    request = _decide(visit, "approved")
    return Go("home", f"“{request.title}” is approved. It starts when every hospital has agreed.")


def _decline(visit: Visit) -> Go:
    request = _decide(visit, "declined", DeclineReason.__members__.get(visit.text("reason")))
    return Go("home", f"“{request.title}” is declined. Nothing more leaves this hospital for it.")


def _digest(request: ApprovalRequest) -> str:
    """Identify what a person reads, so that they approve nothing else."""
    return hashlib.sha256(request.model_dump_json(include={"job", "runs"}).encode()).hexdigest()


PAGES = (ConsolePage("approval", ("hospital",), _show, {"approve": _approve, "decline": _decline}),)
