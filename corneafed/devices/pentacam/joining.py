"""Which exam a row of the clinic's sheet means. Where it could be two, a person is asked."""

import datetime
from collections.abc import Callable, Sequence

from corneafed.data.cases import Eye
from corneafed.data.exports.cases import patient_key
from corneafed.data.exports.rows import Row
from corneafed.devices.pentacam.folder import DeviceExam, DeviceFolder, person_key

_LISTED = 4


class NoExam(LookupError):
    """Says what the folder has instead."""


class Ambiguous(LookupError):
    """Names the exams, and what would tell them apart."""


def exams_of(
    row: Row, eye: Eye | None, date: datetime.date | None, folder: DeviceFolder
) -> list[DeviceExam]:
    """Those of one eye of one patient that fit the row, earliest first."""
    exams = _of_patient(row, folder)
    if not exams:
        raise NoExam("the device's files and tables have no exam under this patient's id or name")
    time = row.time("time")
    fitting = [
        exam
        for exam in exams
        if eye in (None, exam.eye) and date in (None, exam.date) and exam.at(time)
    ]
    if not fitting:
        raise NoExam(f"no exam fits its eye and date; this patient has {listed(exams)}")
    if _several(fitting if date else exams, lambda exam: exam.identifier):
        raise Ambiguous(
            f"it could be either of two patients: {listed(exams)}; give the device's patient id"
        )
    if _several(fitting, lambda exam: exam.eye):
        raise Ambiguous(f"it could be either eye: {listed(fitting)}; give the eye")
    return sorted(fitting, key=lambda exam: exam.when)


def listed(exams: Sequence[DeviceExam]) -> str:
    shown = "; ".join(f"{exam.eye} {exam.when} ({exam.origin})" for exam in exams[:_LISTED])
    return shown + (f"; and {len(exams) - _LISTED} more" if len(exams) > _LISTED else "")


def _of_patient(row: Row, folder: DeviceFolder) -> list[DeviceExam]:
    """A name counts for more than an id: a study's own numbers can be others' on the device."""
    patient = row.text("patient") or ""
    names = _spellings(row.text("name")) or _spellings(
        row.text("last_name"), row.text("first_name")
    )
    keys = [*names, *_spellings(patient)]
    row.problems += [fault for key in keys for fault in folder.unreadable.get(key, ())]
    key = next((key for key in keys if key in folder.by_person), "")
    exams = folder.by_person.get(key, [])
    if names and key not in names and (others := [exam for exam in exams if exam.names - {key}]):
        raise Ambiguous(f"the device has this id under another name: {listed(others)}")
    return [exam for exam in exams if exam.identifier == patient_key(patient)] or exams


def _spellings(*parts: str | None) -> list[str]:
    """As written, and with the last word first: the device starts with the family name."""
    words = " ".join(filter(None, parts)).split()
    turned = [] if len(list(filter(None, parts))) > 1 else [person_key(*words[-1:], *words[:-1])]
    return [key for key in (person_key(*words), *turned) if key]


def _several(exams: Sequence[DeviceExam], trait: Callable[[DeviceExam], object]) -> bool:
    return len(set(filter(None, map(trait, exams)))) > 1
