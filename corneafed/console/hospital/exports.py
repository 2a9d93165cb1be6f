"""The hospital's exports: choosing a folder for a task, changing it, and taking it away."""

import os
from typing import Any

from corneafed.client.site_file import load_site_file
from corneafed.common.errors import InputError
from corneafed.common.text import quote
from corneafed.common.yaml_file import read_yaml
from corneafed.console.browsing import SHEETS, YAML, browse, typed_path
from corneafed.console.hospital import setup, site_settings
from corneafed.console.hospital.checking import accept, forget_findings
from corneafed.console.hospital.site_settings import ExportDraft, Wanted
from corneafed.console.routing import ConsolePage
from corneafed.console.visit import Go, Page, Visit
from corneafed.studies.registry import installed, settings_of


def _show_all(visit: Visit) -> Page:
    exports = site_settings.parsed(visit.folder).exports
    return Page(
        "hospital/exports.html",
        exports=exports,
        wanted={task: Wanted.of(visit.folder.state, task) for task in exports},
        missing={task for task, each in exports.items() if not os.path.exists(each.export)},  # noqa: PTH110 (Path's can raise)
        draft=ExportDraft.of(visit.folder),
    )


def _show_new(visit: Visit) -> Page:
    shared = {"section": "exports", "step": setup.step(visit.folder, "export")}
    if not (task := visit.text("task")):
        return Page("hospital/task.html", tasks=installed().values(), **shared)
    wanted, known = (
        Wanted.of(visit.folder.state, _named(visit, task)),
        site_settings.parsed(visit.folder),
    )
    start = str(known.exports[task].folder) if task in known.exports else ""
    return Page(
        "hospital/folder.html",
        task=task,
        title=wanted.task.title if wanted else task,
        listing=browse(visit.text("path") or start, SHEETS),
        **shared,
    )


def _choose_task(visit: Visit) -> Go:
    if not (task := visit.text("kind") or visit.text("other").lower()):
        raise InputError("Choose what the exams are for, or type the name of the study's task.")
    return Go("export", task=_named(visit, task))


def _choose_folder(visit: Visit) -> Go:
    task, path = _named(visit, visit.text("task")), typed_path(visit.text("folder"))
    if not path.is_dir():
        raise InputError(f"There is no folder {path}.")
    state = visit.folder.state.resolve()
    if state.is_relative_to(path.resolve()) or path.resolve().is_relative_to(state):
        raise InputError("That folder holds corneafed's own files. Choose the one with the exams.")
    entry = site_settings.content(visit.folder)["exports"].get(task) or {}
    return _begin(visit, ExportDraft(task=task, entry=entry | {"export": str(path)}))


def _edit(visit: Visit, *, confirmed: bool = False) -> Go:
    task, data = visit.text("task"), site_settings.content(visit.folder)
    if not data["exports"].get(task):
        raise InputError(f"This hospital has no folder for {quote(task)} now.")
    export = site_settings.parsed(visit.folder, data).exports[task].export
    entry = data["exports"][task] | {"export": str(export)}
    return _begin(visit, ExportDraft(task=task, entry=entry, confirmed=confirmed))


def _begin(visit: Visit, draft: ExportDraft) -> Go:
    draft.keep(visit.folder)
    forget_findings(visit)
    if Wanted.of(visit.folder.state, draft.task) is None:  # only its job says what it should hold
        return accept(visit)
    return Go("check" if draft.confirmed else "columns")


def _remove(visit: Visit) -> Go:
    exports = site_settings.content(visit.folder)["exports"]
    exports.pop(visit.text("task"), None)
    site_settings.save(visit, exports=exports)
    return Go("exports", "That folder is no longer offered. Nothing in it was changed.")


def _show_site_file(visit: Visit) -> Page:
    return Page(
        "hospital/site_file.html",
        section="exports",
        step=setup.step(visit.folder, "export"),
        listing=browse(visit.text("path") or visit.text("file"), YAML),
        file=visit.text("file"),
    )


def _load_site_file(visit: Visit) -> Go:
    path = typed_path(visit.text("file"))
    file, name = load_site_file(path), site_settings.site_name(visit.folder)
    if file.name != name:
        raise InputError(f"{path} is the site file of {quote(file.name)}, not of {quote(name)}.")
    data: Any = read_yaml(path)
    exports = {
        task: data["exports"][task] | {"export": str(settings.export)}
        for task, settings in file.exports.items()
    }
    ExportDraft.discard(visit.folder)
    site_settings.save(visit, exports=exports, policy=data.get("policy") or {})
    return Go("policy", "The folders are taken from that file. These are its rules.")


def _named(visit: Visit, task: str) -> str:
    with site_settings.under_policy(visit.folder):
        settings_of(task)  # refuses a name that no task can have
    return task


_ACTIONS = {"edit": _edit, "check": lambda visit: _edit(visit, confirmed=True), "remove": _remove}
PAGES = (
    ConsolePage("exports", ("hospital",), _show_all, _ACTIONS),
    ConsolePage(
        "export", ("hospital",), _show_new, {"task": _choose_task, "folder": _choose_folder}
    ),
    ConsolePage("site-file", ("hospital",), _show_site_file, {"load": _load_site_file}),
)
