"""Finds a row's exams for a private run, in which no other patient's file may have a say.

A name can belong to two people, so it links nothing by itself. An exam is the patient's if it has
their id, if the row names its file, or if it has their name, eye, day and time of day. Where the
sheet has no ids, namesakes are one patient, and the name is enough.
"""

import datetime
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from corneafed.data.cases import Case, Eye
from corneafed.data.exports.identifiers import bare_id
from corneafed.data.exports.rows import Row
from corneafed.devices.pentacam.folder import (
    DeviceExam,
    DeviceFolder,
    ExamIndex,
    file_key,
    person_key,
)
from corneafed.devices.pentacam.joining import names_in


class OwnExams:
    """The files and table rows of a device's folder, not yet merged into exams."""

    def __init__(self, folder: DeviceFolder) -> None:
        self._order = {part: number for number, part in enumerate(folder.parts)}
        self._by_file = {file_key(part.file): part for part in folder.parts if part.file}
        self._by_id: dict[str, list[DeviceExam]] = defaultdict(list)
        self._by_name: dict[str, list[DeviceExam]] = defaultdict(list)
        for part in folder.parts:
            if part.identifier:
                self._by_id[bare_id(part.identifier)].append(part)
            for name in part.names:
                self._by_name[name].append(part)

    def of(self, row: Row, case: Case, file: Path | None) -> ExamIndex:
        """The exams of the row's patient alone. `file` is the screen or matrix that it names."""
        names, key = names_in(row), person_key(case.patient)
        own = set(self._by_id[bare_id(case.patient)])
        # Staff rename files by id, and type names as ids.
        own |= {part for part in self._by_name[key] if not part.identifier}
        if key in names:
            own |= {part for name in names for part in self._by_name[name]}
        if file and (named := self._by_file.get(file_key(file))):
            own.add(named)
        time = replace(row, problems=[]).time("time")  # a fault matters only if there is an exam
        own |= self._taken_at(set(names), case.eye, case.date, time)
        for part in list(own):
            beside = self._taken_at(part.names, part.eye, part.date, part.time)
            own |= set(filter(part.may_be, beside))
        return ExamIndex(sorted(own, key=self._order.__getitem__))

    def _taken_at(
        self,
        names: set[str],
        eye: Eye | None,
        date: datetime.date | None,
        time: datetime.time | None,
    ) -> set[DeviceExam]:
        return {
            part
            for name in names
            for part in self._by_name[name]
            if (part.eye, part.date) == (eye, date) and time and part.time and part.at(time)
        }
