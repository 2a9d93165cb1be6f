"""Lets a person confirm or correct the guessed columns and words of an export."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corneafed.common.errors import InputError
from corneafed.common.stored import Stored
from corneafed.common.text import quote
from corneafed.console.background import Workspace, WorkStatus
from corneafed.console.browsing import SHEETS, browse
from corneafed.console.hospital import setup
from corneafed.console.hospital.checking import GUESSING, discard, forget_findings
from corneafed.console.hospital.site_settings import ExportDraft, Wanted
from corneafed.console.routing import ConsolePage
from corneafed.console.visit import Go, Page, Visit
from corneafed.data.exports.settings import EVERY_COLUMN, UNKNOWN
from corneafed.inference.check.guesses import ExclusionGuess, Guesses, WordGuess, guess_settings

# The settings that say how the sheet is read. A task may lack some.
_READING = (
    *("sheet", "worksheet", "date_order", "decimal", "encoding"),
    *("failed_quality", "repeat_exams", "protocol"),
)
_LAYOUT = ("width", "height")  # of a scan's frames


class _Guessed(Stored):
    guesses: Guesses


@dataclass(frozen=True)
class _Questions:
    """What the form asks, with the answer that each question starts from."""

    columns: dict[str, str]  # a header, or "" for none
    words: list[WordGuess]
    exclusions: list[ExclusionGuess]
    codes: dict[str, tuple[str, ...]]  # numbers that may stand for no value, by column

    @classmethod
    def of(cls, draft: ExportDraft, guesses: Guesses, wanted: Wanted) -> "_Questions":
        """Ask about the guesses, and about earlier choices too, so that they can be corrected."""
        settings = draft.settings()
        refused = {c.column for c in guesses.columns if not c.settled} & set(draft.refused)
        columns = {c.column: "" if c.column in refused else c.header or "" for c in guesses.columns}
        classes = {target.name: tuple(target.classes) for target in wanted.targets}
        words = [each for each in guesses.words if each.column not in refused]
        asked = {(each.column, each.word) for each in words}
        for column in settings.words:
            for word, own in settings.meanings(column).items():
                options = (*(classes.get(column) or own), UNKNOWN)
                meaning = next((each for each in own if each in options), None)
                if (column, word) not in asked and meaning:
                    words.append(
                        WordGuess(column, word, 0, meaning, (*dict.fromkeys(options),), "")
                    )
        chosen = [ExclusionGuess(header, role) for header, role in settings.exclusions.items()]
        return cls(
            columns, words, [*guesses.exclusions, *chosen], settings.codes | dict(guesses.codes)
        )


def _show(visit: Visit) -> Page | Go:
    if (draft := ExportDraft.of(visit.folder)) is None:
        return Go("")
    wanted, status = Wanted.required(visit.folder.state, draft.task), _status(visit, draft)
    guesses, settings = status.result and status.result.guesses, draft.settings()
    listing = browse(str(settings.folder), SHEETS)
    sheets = [] if listing.problem else [each.name for each in listing.files]
    return Page(
        "hospital/columns.html",
        section="exports",
        step=setup.step(visit.folder, "columns"),
        status=status,
        guesses=guesses,
        questions=guesses and _Questions.of(draft, guesses, wanted),
        wanted=wanted,
        labels={field.column: field.label for field in wanted.task.form},
        classes={target.name: target.classes for target in wanted.targets},
        settings=settings,
        no_value=", ".join(settings.codes.get(EVERY_COLUMN, ())),
        sheets={name: name for name in map(str, filter(None, [settings.sheet, *sheets]))},
        reading={key: getattr(settings, key) or "" for key in _READING if hasattr(settings, key)},
    )


def _status(visit: Visit, draft: ExportDraft) -> WorkStatus[_Guessed]:
    unanswered = ExportDraft(task=draft.task, entry=draft.entry).model_dump_json()
    return visit.background.status(GUESSING, _Guessed, _guess, visit.folder.state, unanswered)


def _guess(workspace: Workspace, state: str, stored_draft: str) -> None:
    draft = ExportDraft.model_validate_json(stored_draft)
    wanted = Wanted.required(Path(state), draft.task)
    with workspace.progress("Reading the sheet", None):
        guesses = guess_settings(
            wanted.task, draft.settings(), targets=wanted.targets, rules=wanted.rules
        )
    workspace.finish(_Guessed(guesses=guesses))


def _confirm(visit: Visit) -> Go:
    if (draft := ExportDraft.of(visit.folder)) is None:
        return Go("")
    if (result := _status(visit, draft).result) is None:  # as after the first click of two
        return Go("check" if draft.confirmed else "columns")
    guesses, settings = result.guesses, draft.settings()
    asked = _Questions.of(draft, guesses, Wanted.required(visit.folder.state, draft.task))
    headers = {column: visit.values.get(f"column {column}", "") for column in asked.columns}
    changed = {column for column, header in headers.items() if header != asked.columns[column]}
    _refuse_shared(headers)
    by_name = {c.column for c in guesses.columns if c.settled} - changed - set(settings.columns)
    columns = {key: header for key, header in (settings.columns | headers).items() if header}
    entry = draft.entry | {
        "columns": {key: header for key, header in columns.items() if key not in by_name},
        "words": _words(visit, draft, asked, changed),
        "exclusions": {e.header: visit.text(f"exclusion {e.header}") for e in asked.exclusions},
        "missing": {column: visit.values.getlist(f"code {column}") for column in asked.codes},
    }
    refused = {*draft.refused, *(column for column in changed if not headers[column])}
    # Another header holds other words, which the person has not seen yet.
    confirmed = not any(headers[column] for column in changed)
    entry = {key: value for key, value in entry.items() if value}
    update = {"entry": entry, "refused": tuple(sorted(refused)), "confirmed": confirmed}
    draft.model_copy(update=update).keep(visit.folder)
    if confirmed:
        return Go("check")
    return Go("columns", "The sheet is read again with your columns. Please confirm once more.")


def _words(
    visit: Visit, draft: ExportDraft, asked: _Questions, changed: set[str]
) -> dict[str, Any]:
    settings = draft.settings()
    words = {column: dict(own) for column, own in draft.entry.get("words", {}).items()}
    for each in asked.words:
        meaning = visit.values.get(f"word {each.column} {each.word}", "")
        if not meaning and each.column not in changed:
            raise InputError(f"Say what {quote(each.word)} means.")
        # Its meanings in the classes of other jobs are kept.
        earlier = settings.meanings(each.column).get(each.word, ())
        others = [one for one in earlier if one not in each.meanings]
        words.setdefault(each.column, {})[each.word] = [meaning, *others] if others else meaning
    return {column: own for column, own in words.items() if column not in changed}


def _refuse_shared(headers: dict[str, str]) -> None:
    owners: dict[str, str] = {}
    for column, header in headers.items():
        if header and owners.setdefault(header, column) != column:
            raise InputError(f"{quote(header)} is chosen for both {owners[header]} and {column}.")


def _read_again(visit: Visit) -> Go:
    if draft := ExportDraft.of(visit.folder):
        entry = draft.entry | {key: visit.text(key) for key in _READING if key in visit.values}
        if sizes := {key: visit.text(key) for key in _LAYOUT if visit.text(key)}:
            entry["layout"] = draft.entry.get("layout", {}) | sizes
        entry["missing"] = _codes(draft, visit.text("no_value"))
        update = {
            "entry": {key: value for key, value in entry.items() if value},
            "confirmed": False,
        }
        draft.model_copy(update=update).keep(visit.folder)
        forget_findings(visit)
    return Go("columns")


def _codes(draft: ExportDraft, typed: str) -> dict[str, list[str]]:
    """The codes for no value, with the typed ones as those of every column."""
    codes = {column: list(own) for column, own in draft.settings().codes.items()}
    codes.pop(EVERY_COLUMN, None)
    everywhere = [each.strip() for each in typed.split(",") if each.strip()]
    return codes | {EVERY_COLUMN: everywhere} if everywhere else codes


_ACTIONS = {"confirm": _confirm, "again": _read_again, "discard": discard}
PAGES = (ConsolePage("columns", ("hospital",), _show, _ACTIONS),)
