"""Turns a sheet with one row per visit into one case per eye: its first visit and its label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from corneafed.common.errors import InputError
from corneafed.data.cases import Case, Target
from corneafed.data.exports.added import NOTHING_ADDED, AddedColumns
from corneafed.data.exports.cases import EXCLUDED, CaseReader, gather
from corneafed.data.exports.export import Export, LeftOut
from corneafed.data.exports.inputs import numbers_in
from corneafed.data.exports.quantities import AGE, INDICES
from corneafed.data.exports.rows import Row
from corneafed.data.exports.settings import ExportSettings
from corneafed.devices.device_reader import Exams
from corneafed.devices.pentacam.reader import FAILED_QUALITY, SCREEN
from corneafed.tasks.progression.history import OPERATIONS, History, histories
from corneafed.tasks.progression.image import OnBlack
from corneafed.tasks.progression.rule import PROGRESSIVE, STABLE, UNDECIDED, KmaxRule
from corneafed.tasks.tomography import reader_of

MAP, LABEL = "back_elevation", "progression"
MEASURED = {"age": AGE} | {
    name: INDICES[name] for name in ("kmax", "k1", "k2", "thinnest", "max_back_elevation")
}
FACTORS = (*MEASURED, "sex")

EARLIER_SURGERY = "surgery or cross-linking before the first visit"
NOT_FIRST = "a repeat or later visit of the same eye"
REASONS = (EXCLUDED, EARLIER_SURGERY, FAILED_QUALITY, *UNDECIDED)

_ALIASES = {
    "thinnest": ("thinnest pachy", "pachy min", "thinnest pachymetry"),
    "max_back_elevation": ("max posterior elevation", "maximum posterior elevation"),
    "cxl_date": ("date of cxl", "cross-linking date", "date of cross-linking", "cxl"),
    "surgery_date": ("date of surgery", "operation date", "surgery"),
}


def read_visits(
    settings: ExportSettings,
    *,
    targets: Sequence[Target],
    rule: KmaxRule,
    training: bool,
    added: AddedColumns = NOTHING_ADDED,
) -> Export:
    """Reads one case per eye. `left_out` counts eyes when training, and rows when predicting."""
    targets = targets if training else ()
    if any(target.classes.keys() != {STABLE, PROGRESSIVE} for target in targets):
        raise InputError(f"The job must call the classes of {LABEL} {STABLE} and {PROGRESSIVE}.")
    exams = reader_of(settings).exams(settings, [MAP], MEASURED | numbers_in(added.recorded))
    sheet = exams.open([*OPERATIONS, *(t.name for t in targets), *added.recorded], _ALIASES)
    if training and LABEL not in sheet.columns:
        needed = ["eye", "date"] if exams.joins else ["eye", "date", "kmax"]
        absent = [name for name in needed if name not in sheet.columns]
        if absent:
            problems = (*sheet.problems, *(sheet.lacks([name]) for name in absent))
            return Export(settings.folder, (), problems=problems, header=sheet.header)

    eyes = _EyeReader(exams, labels=CaseReader(settings, targets=targets))
    built: dict[int, Case | LeftOut] = {}
    wholly_excluded = []
    for history in histories(sheet.rows, exams.case_reader.eyes, training=training):
        for row in history.rows:
            built[row.index] = LeftOut(row.origin, history.patient, NOT_FIRST)
        if history.rows:
            row, outcome = eyes.read(history, rule if training else None)
            built[row.index] = outcome
        else:
            origin = (history.endings or history.bad_scans)[0].origin
            wholly_excluded.append(LeftOut(origin, history.patient, EXCLUDED))
    export = gather(
        settings,
        sheet,
        added.onto(lambda row: built[row.index], sheet, settings),
        inputs=exams.inputs,
        targets=(),
        training=training,
    )
    export = exams.with_warnings(export)
    if not training:
        return export
    undecided = [e for e in built.values() if isinstance(e, LeftOut) and e.reason != NOT_FIRST]
    return replace(export, left_out=(*wholly_excluded, *undecided))


@dataclass(frozen=True)
class _EyeReader:
    exams: Exams
    labels: CaseReader

    def read(self, history: History, rule: KmaxRule | None) -> tuple[Row, Case | LeftOut]:
        """The row that represents the eye, and its case or exclusion. No `rule`, no label."""
        first, rows = next(iter(history.visits.items()))
        rows = sorted(rows, key=_precedence)

        def left_out(reason: str) -> tuple[Row, LeftOut]:
            return rows[0], LeftOut(rows[0].origin, history.patient, reason)

        if before := {reason for reason, day in history.stops.items() if day < first}:
            return left_out(EXCLUDED if before == {EXCLUDED} else EARLIER_SURGERY)
        if rule is None:
            return rows[0], self._first_visit(rows)
        kmax = {
            day: fmean(values)
            for day, repeats in history.visits.items()
            if (values := [v for row in repeats if (v := self._kmax(row))])
        }
        label = self._stated_label(history) or rule.outcome(first, kmax, history.stops)
        if label not in (STABLE, PROGRESSIVE):
            if not any(map(rows[0].text, ("date", MAP, SCREEN, *MEASURED, *self.exams.inputs))):
                rows[0].fault("it is not a visit: it has no date and no measurement")
            return left_out(label)
        visit = self._first_visit(rows)
        return rows[0], replace(visit, labels={LABEL: label}) if isinstance(visit, Case) else visit

    def _kmax(self, row: Row) -> float | None:
        """The visit's Kmax: from the sheet if it has one, or else from the device's files."""
        if row.text("kmax") or not (self.exams.joins and row.text("date")):
            return row.measure("kmax", MEASURED["kmax"])
        exam = self.exams.build(row)
        return exam.numbers.get("kmax") if isinstance(exam, Case) else None

    def _first_visit(self, repeats: Sequence[Row]) -> Case | LeftOut:
        built = [self.exams.build(row) for row in repeats]
        if not (exams := [each for each in built if isinstance(each, Case)]):
            return built[0]
        numbers = {
            name: fmean(exam.numbers[name] for exam in exams if name in exam.numbers)
            for name in dict.fromkeys(name for exam in exams for name in exam.numbers)
        }
        if sex := next((exam.sex for exam in exams if exam.sex), None):
            numbers["sex"] = float(sex == "male")
        image = exams[0].images.get(MAP)
        images = {MAP: OnBlack(image)} if image else {}
        return replace(exams[0], images=images, numbers=numbers, age=numbers.get("age"), sex=sex)

    def _stated_label(self, history: History) -> str | None:
        given: dict[str, Row] = {}
        for row in (*history.rows, *history.bad_scans):
            if row.text(LABEL) and (label := self.labels.case(row).labels.get(LABEL)):
                given.setdefault(label, row)
        if len(given) > 1:
            given[PROGRESSIVE].reject(
                LABEL,
                f"contradicts row {given[STABLE].line}; the label is the eye's outcome, "
                "so give it once, or the same on each of its rows",
            )
        return next(iter(given), None)


def _precedence(row: Row) -> tuple[bool, str, str]:
    """Orders a day's exams, so that the choice of map does not depend on the sheet's order."""
    file = row.text(MAP) or row.text(SCREEN) or ""
    return not file, file, row.raw("case")
