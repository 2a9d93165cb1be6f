"""Finds the columns that leave rows or patients out, and sets those rows aside.

A column that is overlooked would let a patient who withdrew be trained on. So a header that looks
like an exclusion is either understood or asked about.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from corneafed.common.text import fold, quote
from corneafed.data.exports.export import Finding, LeftOut
from corneafed.data.exports.header import header_key, header_words
from corneafed.data.exports.identifiers import bare_id, patient_key
from corneafed.data.exports.missing import is_blank
from corneafed.data.exports.questions import PossibleExclusion
from corneafed.data.exports.rows import Column, Row
from corneafed.data.exports.settings import ExclusionRole, ExportSettings
from corneafed.data.exports.sheet import Sheet
from corneafed.data.exports.spellings import date_readings

EXCLUDED = "excluded by the site"
EXCLUDE = "exclude"
EXCLUDE_HEADERS = ("excluded", "exclusion", "exclusion reason", "exclude reason")
BETWEEN_REASONS = " | "

_NO = {"no", "n", "0", "0.0", "0,0", "false", "f", "unchecked", "none", "nil", "include"}
_NO |= {"included", "not excluded"}
_NO |= {"nein", "falsch", "non", "faux", "falso", "nee", "onwaar"}  # localised Excel
_YES = {"yes", "y", "1", "1.0", "1,0", "true", "t", "x", "checked", "given", "signed", "include"}
_YES |= {"included", "ja", "wahr", "oui", "vrai", "si", "sí", "sim", "verdadero", "vero", "waar"}
_WITHDRAWAL = (
    r"withdr[ae]w|opt(ed|s)? ?-?out|revo[kc]|widerr|retrait|retirad|ritir|ingetrokken|desist"
)
_CONSENT = r"consent|consenso|einwillig|einverst|toestemming"
_WITHDRAWN = re.compile(f"{_WITHDRAWAL}|{_CONSENT}")
_WITHDREW = "consent withdrawn"

# REDCap gives each choice of a tick box a column: by its code, or by its label.
_CODED_BOX = re.compile(r"(.+?)___+\w+")
_LABELLED_BOX = re.compile(r"(.+?) ?\(choice ?= ?'?(.*?)'?\)")

# Headers, as `header_words` gives them, whose meaning is plain.
_PLAIN: dict[ExclusionRole, re.Pattern[str]] = {
    "row": re.compile(
        r"(reasons? (for|of) )?exclu(de|ded|sion)( reasons?| from (the )?(study|analysis))?"
    ),
    "patient": re.compile(
        r"((patient|consent) )?(withdrawn|withdrew|withdrawal|opt(ed)? ?out)( (of )?consent)?"
        r"|exclude patient|patient excluded"
    ),
}
# And those that only suggest one. The first that fits is the guess.
_LIKELY: dict[ExclusionRole, re.Pattern[str]] = {
    "patient": re.compile(
        rf"{_WITHDRAWAL}|\bdrop(ped)? ?out|\b(no|non|not|without) ({_CONSENT})|refus|declin"
    ),
    "row": re.compile(
        r"\bexcl(u|\b)|\besclus|ausschl|ausgeschl|uitgesl|uitsluit|\b(do not|don t|dont) use"
        r"|\bomit|ineligib|\bleave out|^(removed?|deleted?|discard(ed)?|ignored?|skip)$"
    ),
    "consent": re.compile(_CONSENT),
    "include": re.compile(r"^(included?|inclusion|eligible|eligibility)( (in|for) .*)?$"),
}
_FORM_STATUS = re.compile(r"(_complete|_timestamp)$")  # REDCap adds these to every form
_PARTICULARS = {"date", "datum", "time", "version", "signature", "by", "name", "witness", "file"}
_ROLES = (
    "row or patient, if a mark in it leaves that out; include or consent, if a row or a patient "
    "needs a yes in it; or ignore"
)


def with_exclusions(sheet: Sheet, settings: ExportSettings) -> Sheet:
    """Gather the reasons of every column that excludes into the sheet's `exclude` column."""
    main = sheet.columns.get(EXCLUDE)
    given = {header_key(header): role for header, role in settings.exclusions.items()}
    present = set(map(header_key, sheet.headers))
    problems = [
        Finding(sheet.path.name, f"`exclusions` names {quote(header)}, which is absent", True)
        for header in settings.exclusions
        if header_key(header) not in present
    ]
    boxes = {header_key(_box(main.header)[0])} if main else set()  # its other choices count too
    reasons: list[list[str]] = [[] for _ in sheet.rows]
    read = []
    for column in filter(None, (main, *sheet.unread)):
        question, label = _box(column.header)
        role = given.get(header_key(column.header)) or given.get(header_key(question))
        stated = role is not None
        role = role or _role(_PLAIN, question, whole=True)
        role = role or ("row" if header_key(question) in boxes else None)
        if not role:
            problems += _question(sheet, column.header, label)
            continue
        read.append(column)
        if role == "ignore" or (label in _NO and header_key(column.header) not in given):
            continue
        if role == "row" and label is None and not stated and not _explained(column):
            role = "patient"  # the code may stand for a withdrawal
            problems += _question_of_code(sheet, column)
        for row, reason in _reasons(sheet.rows, column, role, label):
            reasons[row.index].append(reason)
    if read:
        cells = [BETWEEN_REASONS.join(each) for each in reasons]
        sheet = sheet.with_columns({EXCLUDE: replace(read[0], cells=cells)}, read=read)
    return replace(sheet, problems=(*sheet.problems, *problems))


def looks_like_exclusion(header: str) -> bool:
    return _role(_LIKELY, header) is not None


def _box(header: str) -> tuple[str, str | None]:
    """A header's question, and its choice: "" if it is no tick box, None if it is only a code."""
    if coded := _CODED_BOX.fullmatch(header):
        return coded[1], None
    labelled = _LABELLED_BOX.fullmatch(fold(header))
    return (labelled[1], labelled[2]) if labelled else (header, "")


def _role(
    patterns: dict[ExclusionRole, re.Pattern[str]], header: str, *, whole: bool = False
) -> ExclusionRole | None:
    words = " ".join(header_words(header))
    matches = re.fullmatch if whole else re.search
    return next((role for role, pattern in patterns.items() if matches(pattern, words)), None)


def _explained(column: Column) -> bool:
    return fold(column.header) in map(fold, column.settings.meanings(EXCLUDE))


def _question(sheet: Sheet, header: str, label: str | None) -> Iterator[Finding]:
    role = _role(_LIKELY, header)
    of_the_form = role == "consent" and _PARTICULARS.intersection(header_words(header))
    if role and not (of_the_form or _FORM_STATUS.search(header)):
        if role in ("consent", "include") and label in _NO:
            role = "patient" if role == "consent" else "row"
        yield _asking(sheet, header, role, "looks as if it leaves patients out", of_header=True)


def _question_of_code(sheet: Sheet, column: Column) -> Iterator[Finding]:
    """Ask what a tick box's code means, if that decides whether other rows are left out."""
    ticked = {row.index for row, _ in _reasons(sheet.rows, column, "row", None)}
    patients = {patient_of(row) for row in sheet.rows if row.index in ticked} - {None}
    if any(patient_of(row) in patients for row in sheet.rows if row.index not in ticked):
        cause = "is ticked in only some of a patient's rows, and its code gives no reason"
        yield _asking(sheet, column.header, "patient", cause, of_header=False)


def _asking(
    sheet: Sheet, header: str, role: ExclusionRole, cause: str, *, of_header: bool
) -> Finding:
    return Finding(
        sheet.path.name,
        f"the column {quote(header)} {cause}. Say what it does, as in "
        f"`exclusions: {{{quote(header)}: {role}}}`: {_ROLES}",
        of_header,
        question=PossibleExclusion(header, role),
    )


def _reasons(
    rows: Sequence[Row], column: Column, role: ExclusionRole, label: str | None
) -> Iterator[tuple[Row, str]]:
    """The rows that a column leaves out, each with its reason."""
    site = {fold(w): fold(each[0]) for w, each in column.settings.meanings(EXCLUDE).items()}
    cells = [site.get(cell, cell) for cell in (fold(column.cells[row.index]) for row in rows)]
    if role in ("consent", "include"):
        # A yes is often given once for a patient, and their other rows are blank.
        agreed: dict[str | None, bool] = defaultdict(bool)
        for row, cell in zip(rows, cells, strict=True):
            agreed[patient_of(row) or row.origin] |= _is_yes(cell)
        for row, cell in zip(rows, cells, strict=True):
            if not (_is_yes(cell) if cell else agreed[patient_of(row) or row.origin]):
                yield row, "no consent" if role == "consent" else "not to be included"
        return
    meaning = site.get(fold(column.header)) or site.get(label or "")
    for row, cell in zip(rows, cells, strict=True):
        if not (is_blank(cell) or cell in _NO or meaning in _NO):
            yield row, _WITHDREW if role == "patient" else meaning or label or cell


def _is_yes(cell: str) -> bool:
    return cell in _YES or bool(date_readings(cell))


def patient_of(row: Row) -> str | None:
    """The row's patient, however a spreadsheet has spelled the id."""
    patient = row.text("patient")
    return (bare_id(patient_key(patient)) or "0") if patient else None


def exclusion(row: Row) -> str:
    """Return the row's normalised reasons for exclusion, or "" if it has none."""
    return row.raw(EXCLUDE)


def set_aside_excluded(rows: Sequence[Row]) -> tuple[list[Row], list[LeftOut]]:
    """Split rows into those kept and those excluded.

    If one row records a withdrawal of consent, all of that patient's rows are excluded.
    """
    withdrawn = {patient_of(row) for row in rows if _WITHDRAWN.search(exclusion(row))} - {None}
    kept, left_out = [], []
    for row in rows:
        if exclusion(row) or patient_of(row) in withdrawn:
            patient = patient_key(row.text("patient") or "")
            left_out.append(LeftOut(row.origin, patient or row.origin, EXCLUDED))
        else:
            kept.append(row)
    return kept, left_out
