"""The hospital's records: the privacy spent, withdrawals, and the log of what left."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from starlette.responses import Response

from corneafed.client.audit import AuditRecord
from corneafed.client.overview import privacy
from corneafed.client.state import SiteState
from corneafed.common.errors import InputError
from corneafed.common.stored import Stored
from corneafed.common.text import quote
from corneafed.console.background import Workspace, WorkStatus
from corneafed.console.documents import download
from corneafed.console.hospital import site_settings
from corneafed.console.routing import ConsolePage
from corneafed.console.visit import Go, Page, Visit

_VERIFYING = "faults"
_LOG_BYTES = 500_000  # on one page
_JUST_NOW_SECONDS = 20


class RecordFaults(Stored):
    """What was found wrong with the log and the approvals."""

    time: float
    sentences: tuple[str, ...]


@dataclass
class _LogRow:
    """A person's act, or an unbroken run of replies for one job."""

    records: list[AuditRecord]  # empty for a line that cannot be read
    job: str | None = None

    def takes(self, record: AuditRecord) -> bool:
        """A routine reply names no job, so it goes with those around it."""
        if not self.records or record.person or self.records[0].person:
            return False
        same_job = not (self.job and record.job) or self.job == record.job
        return same_job and record.refusal == self.records[0].refusal


def record_faults(visit: Visit, *, fresh_for: float) -> WorkStatus[RecordFaults]:
    """Verify the whole log in the background, unless that was done `fresh_for` seconds ago."""
    arguments = (_VERIFYING, RecordFaults, _verify, visit.folder.state)
    status = visit.background.status(*arguments)
    if status.result and not 0 <= time.time() - status.result.time < fresh_for:
        visit.background.forget(_VERIFYING)
        return visit.background.status(*arguments)
    return status


def _verify(workspace: Workspace, state: str) -> None:
    faults = SiteState.open(Path(state)).faults()
    workspace.finish(RecordFaults(time=time.time(), sentences=tuple(faults)))


def _show_privacy(visit: Visit) -> Page:
    state, policy = SiteState.open(visit.folder.state), site_settings.parsed(visit.folder).policy
    budget, titles = privacy(state, policy), _titles(state)
    return Page("hospital/privacy.html", budget=budget, policy=policy, titles=titles)


def _withdraw(visit: Visit) -> Go:
    patient = visit.text("patient")
    if patient != visit.text("again"):
        raise InputError("The two ids differ. A withdrawal cannot be undone, so type both again.")
    visit.background.end_all()  # a check that is under way would write the patient's data back
    if not SiteState.open(visit.folder.state).withdraw(patient):
        return Go(
            "privacy",
            f"{quote(patient)} is withdrawn. No job here has read a patient with that id, so "
            "check that it is spelt as in your sheet.",
        )
    return Go("privacy", f"{quote(patient)} is withdrawn, and will be in no later study.")


def _show_log(visit: Visit) -> Page:
    state, typed = SiteState(visit.folder.state), visit.text("before")
    size = state.audit.path.stat().st_size if state.audit.path.exists() else 0
    end = min(int(typed[:18]), size) if typed.isdecimal() else size
    start = max(end - _LOG_BYTES, 0)
    return Page(
        "hospital/log.html",
        rows=_rows(state.audit.read(start, end))[::-1],
        titles=_titles(state),
        earlier=start,
        verdict=record_faults(visit, fresh_for=_JUST_NOW_SECONDS),
    )


def _rows(records: Iterable[AuditRecord | None]) -> list[_LogRow]:
    rows: list[_LogRow] = []
    for record in records:
        if not (record and rows and rows[-1].takes(record)):
            rows.append(_LogRow([]))
        if record:
            rows[-1].records.append(record)
            rows[-1].job = rows[-1].job or record.job
    return rows


def _download_log(visit: Visit) -> Response:
    if not (file := SiteState(visit.folder.state).audit.path).exists():
        raise InputError(f"The audit log {file} is missing.")
    return download(file.name, file.read_bytes())


def _titles(state: SiteState) -> dict[str, str]:
    return {each.job: each.title for each in state.approvals.all()}


PAGES = (
    ConsolePage("privacy", ("hospital",), _show_privacy, {"withdraw": _withdraw}),
    ConsolePage("log", ("hospital",), _show_log),
    ConsolePage("log-file", ("hospital",), _download_log),
)
