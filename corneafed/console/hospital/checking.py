"""Checks the export that is being set up, and lets a person accept it."""

from pathlib import Path

from starlette.responses import Response

from corneafed.client.state import SiteState
from corneafed.common.stored import Stored
from corneafed.console.background import Workspace, WorkStatus
from corneafed.console.documents import document
from corneafed.console.hospital import setup, site_settings
from corneafed.console.hospital.site_settings import ExportDraft, Wanted
from corneafed.console.routing import ConsolePage
from corneafed.console.visit import Go, Page, Visit
from corneafed.inference.check.inspection import CaseCount, inspect
from corneafed.inference.check.page import write_page

GUESSING, _CHECKING = "guesses", "check"  # the names of the background work
_PAGE, _FINDINGS_SHOWN = "check.html", 10


class _Findings(Stored):
    usable: CaseCount
    left_out: int
    faulty: int
    classes: dict[str, dict[str, CaseCount]]
    problems: int
    warnings: int
    first_problems: tuple[str, ...]
    first_warnings: tuple[str, ...]


def forget_findings(visit: Visit) -> None:
    """Have the export read again, since its files may have been corrected."""
    visit.background.forget(GUESSING)
    visit.background.forget(_CHECKING)


def accept(visit: Visit) -> Go:
    """Put the draft in the site file, where jobs can read it."""
    folder = visit.folder
    if draft := ExportDraft.of(folder):  # or else this is the second click of two
        exports = site_settings.content(folder)["exports"] | {draft.task: draft.entry}
        site_settings.save(visit, exports=exports)
        if SiteState(folder.state).approvals.waiting():
            visit.service.restart()  # so that it sums up the waiting job from this export
        ExportDraft.discard(folder)
        forget_findings(visit)
    following = "exports" if setup.is_set_up(folder) else setup.next_step(folder)
    return Go(following, "The folder is saved.")


def discard(visit: Visit) -> Go:
    ExportDraft.discard(visit.folder)
    forget_findings(visit)
    return Go("exports" if setup.is_set_up(visit.folder) else setup.next_step(visit.folder))


def _show(visit: Visit) -> Page | Go:
    if (draft := ExportDraft.of(visit.folder)) is None:
        return Go("")
    return Page(
        "hospital/check.html",
        section="exports",
        step=setup.step(visit.folder, "check"),
        draft=draft,
        status=_status(visit, draft),
    )


def _status(visit: Visit, draft: ExportDraft) -> WorkStatus[_Findings]:
    arguments = (visit.folder.state, draft.model_dump_json())
    return visit.background.status(_CHECKING, _Findings, _check, *arguments)


def _check(workspace: Workspace, state: str, stored_draft: str) -> None:
    draft = ExportDraft.model_validate_json(stored_draft)
    wanted = Wanted.required(Path(state), draft.task)
    inspection = inspect(
        wanted.task,
        draft.settings(),
        targets=wanted.targets,
        rules=wanted.rules,
        training=True,
        # The client's own cache, so that the first job need not read every image again.
        resources=SiteState.open(Path(state)).resources(workspace.progress),
    )
    with workspace.progress("Writing the findings", None):
        write_page(inspection, workspace.folder / _PAGE)
    export = inspection.export
    findings = _Findings(
        usable=inspection.total,
        left_out=len(export.left_out),
        faulty=len(export.faulty),
        classes={target: dict(counts) for target, counts in inspection.classes.items()},
        problems=len(export.problems),
        warnings=len(export.warnings),
        first_problems=tuple(map(str, export.problems[:_FINDINGS_SHOWN])),
        first_warnings=tuple(map(str, export.warnings[:_FINDINGS_SHOWN])),
    )
    workspace.finish(findings)


def _check_again(visit: Visit) -> Go:
    forget_findings(visit)
    return Go("check")


def _findings(visit: Visit) -> Response:
    return document(visit.background.folder / _CHECKING / _PAGE)


_ACTIONS = {"accept": accept, "again": _check_again, "discard": discard}
PAGES = (
    ConsolePage("check", ("hospital",), _show, _ACTIONS),
    ConsolePage("findings", ("hospital",), _findings),
)
