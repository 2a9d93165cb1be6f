"""Matches rows of the clinic's sheet to the device's exams. An ambiguous match is an error."""

import datetime
from collections.abc import Callable, Sequence

from corneafed.data.cases import Eye
from corneafed.data.exports.identifiers import patient_key
from corneafed.data.exports.rows import Row
from corneafed.devices.pentacam.folder import DeviceExam, ExamIndex, person_key

_LISTED = 4


class NoExam(LookupError):
    """No exam matches the row. The message says what the folder has instead."""


class Ambiguous(LookupError):
    """Several exams match the row. The message lists them, and says how to tell them apart."""


def exams_of(
    row: Row, eye: Eye | None, date: datetime.date | None, folder: ExamIndex
) -> list[DeviceExam]:
    """The exams that match a row, earliest first, all of one eye of one patient.

    Raises `NoExam` if there are none, and `Ambiguous` if they span patients or eyes.
    """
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
    """Describes the first few exams, for a message."""
    shown = "; ".join(f"{exam.eye} {exam.when} ({exam.origin})" for exam in exams[:_LISTED])
    return shown + (f"; and {len(exams) - _LISTED} more" if len(exams) > _LISTED else "")


def _of_patient(row: Row, folder: ExamIndex) -> list[DeviceExam]:
    """Matches by name before id, since a sheet's ids may belong to other people on the device."""
    patient = row.text("patient") or ""
    names = names_in(row)
    keys = [*names, *_spellings(patient)]
    row.problems += [fault for key in keys for fault in folder.unreadable.get(key, ())]
    key = next((key for key in keys if key in folder.by_person), "")
    exams = folder.by_person.get(key, [])
    if names and key not in names and (others := [exam for exam in exams if exam.names - {key}]):
        raise Ambiguous(f"the device has this id under another name: {listed(others)}")
    return [exam for exam in exams if exam.identifier == patient_key(patient)] or exams


def names_in(row: Row) -> list[str]:
    """The keys under which the device may have the patient's name, if the row gives one."""
    return _spellings(row.text("name")) or _spellings(row.text("last_name"), row.text("first_name"))


def _spellings(*parts: str | None) -> list[str]:
    """Keys for a name as written and with its last word first, as the device writes names."""
    words = " ".join(filter(None, parts)).split()
    reordered = [] if len(list(filter(None, parts))) > 1 else [person_key(*words[-1:], *words[:-1])]
    return [key for key in (person_key(*words), *reordered) if key]


def _several(exams: Sequence[DeviceExam], trait: Callable[[DeviceExam], object]) -> bool:
    return len(set(filter(None, map(trait, exams)))) > 1
