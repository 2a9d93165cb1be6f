"""A site's record of who entered the sums of each exact run, and how a new run differs from it.

Runs are compared cell by cell. A cell's row is an input. Its column is a class of one target, or
all classes together. Labels have rows too, since another run may read their column as an input.
"""

import datetime
import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from corneafed.common.spec import Spec
from corneafed.data.cases import Case, ImageInput, column_of, level
from corneafed.data.folds import FOLDS
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.minimum.cells import HELD_OUT, holds, of_whole_cases, size_of
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import LAST_FIT, PATIENTS, SiteContext

ANY_SCOPE = ""  # of a record that lists the cases that a run was offered, and not those summed
COUNTED = " (counted)"  # the scope of a record of who was counted, and the end of its name
_DIGEST = 16  # hexadecimal digits
_DESCRIBE, _SEX = "describe", "sex"  # as an input, it is 1 for female there and for male elsewhere


class SummedCase(Spec):
    """A case as it entered a run's sums. Its id is left out, since that may be a row number."""

    patient: str
    content: str  # the digest of everything but the labels
    labels: dict[str, str]  # as the study declared them, before any merge
    rows: dict[str, str]  # for each row that it entered, the digest of what it added
    values: str = ""  # the digest of its numeric labels


class SummedRun(Spec):
    """Who entered the sums of one exact run at this site."""

    sites: tuple[str, ...]
    scope: str  # rows of whole cases are compared only between runs of the same scope
    rows: tuple[str, ...]
    classes: dict[str, dict[str, str]]  # by target: the class that each label was summed in
    cases: tuple[SummedCase, ...]
    label_rows: tuple[str, ...] = ()  # its targets, named and digested as inputs would be


@dataclass
class Cell:
    """What each patient added to one cell in an earlier run, and what they would add now."""

    before: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    now: dict[str, list[tuple[str, int]]] = field(default_factory=lambda: defaultdict(list))

    def differing(self) -> set[str]:
        """Return the patients whose part is in the difference between the two sums."""
        now = {p: Counter(digest for digest, _ in cases) for p, cases in self.now.items()}
        return {p for p in now.keys() | self.before.keys() if now.get(p) != self.before.get(p)}

    def additions(self) -> list[int] | None:
        """Return the positions of the new cases, or None if an earlier one has changed or gone."""
        new = []
        unmatched = {patient: digests.copy() for patient, digests in self.before.items()}
        for patient, cases in self.now.items():
            for digest, position in cases:
                if patient in unmatched and unmatched[patient][digest] > 0:
                    unmatched[patient][digest] -= 1
                else:
                    new.append(position)
        return None if any(each.total() for each in unmatched.values()) else new


class RunHistory:
    """Compares an exact run with the task's earlier ones, and records it as it sums.

    `earlier` is by run id, oldest first. `contents` holds the `content_digest` of each of `cases`.
    `keep` must store a record under its name before it returns. A run that only scores a saved
    model sums no input, and so has `sums_inputs` false. Without `drops_copies`, the run keeps the
    patients that another site has too. One that an older release began `is_older`, and must resume
    with the cases and values that it has summed.
    """

    def __init__(
        self,
        earlier: Mapping[str, SummedRun],
        cases: Sequence[Case],
        contents: Sequence[str],
        *,
        run: str,
        sites: Collection[str],
        scope: str,
        sums_inputs: bool,
        keep: Callable[[str, SummedRun], None],
        drops_copies: bool = True,
        is_older: bool = False,
    ) -> None:
        self.is_older = is_older or (run in earlier and run + COUNTED not in earlier)
        others = {
            name: each
            for name, each in earlier.items()
            if name.removesuffix(LAST_FIT).removesuffix(COUNTED) != run
        }
        self.earlier = {
            n: each for n, each in others.items() if comparable(each, scope, sums_inputs)
        }
        # Who was counted, by run. Of an older release's run, only who was summed is known.
        self.cohorts = {
            name.removesuffix(COUNTED): each
            for name, each in others.items()
            if not (self.is_older or name.endswith(LAST_FIT) or name + COUNTED in others)
        }
        names = dict.fromkeys(name.removesuffix(COUNTED) for name in others)
        self.names = tuple(name for name in names if name in self.earlier or name in self.cohorts)
        self.accepted: SummedRun | None = None  # this run's cohort, once it has passed the minimum
        self._counted = False
        self._cohort: tuple[int, SummedRun] | None = None  # with the site's edition
        self.order: tuple[str, ...] = ()  # every site's earlier runs, as the rows of pooled tables
        self.held_back: set[tuple[str, str]] = set()  # (patient, content) of each such case
        self.copies: set[str] = set()  # the patients who were left to another site
        self._drops_copies = drops_copies
        self._opened = {_key(c): (c, digest) for c, digest in zip(cases, contents, strict=True)}
        self._run, self._sites, self._keep = run, tuple(sorted(sites)), keep
        self._scope, self._sums_inputs = scope, sums_inputs
        self._recorded: set[str] = set()
        self._record: SummedRun | None = None
        self._first_fit: tuple[str, ...] = ()  # its name, once a last fit has begun
        self._images: dict[int, tuple[ImageInput, str]] = {}

    def align(self, order: Sequence[str]) -> None:
        """Accept the coordinator's list of earlier runs, which must hold all of this site's."""
        self.order = (*order, *self._first_fit)
        if not set(self.names) <= set(self.order):
            raise RefusedError(Refusal.DIVERGED)

    def cohort(self, site: SiteContext) -> SummedRun:
        """Describe the site's cases as they would be counted now."""
        if self._cohort is None or self._cohort[0] != site.edition:
            cases = tuple(self._as_counted(*self._opened[_key(case)]) for case in site.cases)
            record = SummedRun(
                sites=self._sites,
                scope=COUNTED,
                rows=sorted({row for case in cases for row in case.rows}),
                classes={target: _class_of_label(site, target) for target in site.targets},
                cases=cases,
            )
            self._cohort = site.edition, record
        return self._cohort[1]

    def record_cohort(self, site: SiteContext) -> None:
        """Store who is counted, before a count leaves. It refuses if they have not passed."""
        if not self._counted:
            if self.accepted is None and self.cohorts:
                raise RefusedError(Refusal.MINIMUM)
            if not self.is_older:
                self._keep(self._run + COUNTED, self.accepted or self.cohort(site))
            self._counted = True

    def reopen_cohort(self) -> None:
        """Require the cohort to pass again. It refuses once a count has left."""
        if self._counted:
            raise RefusedError(Refusal.REPEATED)
        self.accepted = None

    def begin_last_fit(self) -> None:
        """Treat what has been recorded as an earlier run, which the last fit must differ from."""
        if self._record:
            self.earlier[self._run] = self._record
        self._first_fit = (self._run,)
        self.order += self._first_fit
        self._run, self._recorded = self._run + LAST_FIT, set()

    def record(self, site: SiteContext) -> None:
        """Store who is in every input that has been summed. Call it before a sum leaves."""
        if site.summed - self._recorded:
            rows = sorted(rows_of(site, site.summed))
            labels = [row for row in self.label_rows(site) if row not in site.summed]
            classes = {target: _class_of_label(site, target) for target in site.targets}
            self._record = SummedRun(
                sites=self._sites,
                scope=self._scope,
                rows=[row for row in rows if row not in labels],
                classes=classes,
                cases=tuple(self.present(site, rows)),
                label_rows=labels,
            )
            self._keep(self._run, self._record)
            self._recorded = set(site.summed)

    def label_rows(self, site: SiteContext) -> list[str]:
        """Return a row for each numeric target, and for each class of the others."""
        return [
            row
            for name, target in site.targets.items()
            if self._sums_inputs
            for row in ([name] if target.numeric else [level(name, c) for c in site.merged[name]])
        ]

    def present(self, site: SiteContext, rows: Sequence[str]) -> list[SummedCase]:
        """Describe each of the site's cases, in order, as it would enter these rows now."""
        described, label_rows = [], set(self.label_rows(site)).intersection(rows)
        for case, fold, training in zip(site.cases, site.folds, site.training, strict=True):
            opened, content = self._opened[_key(case)]
            entered = [
                row for row in rows if row == f"{HELD_OUT}{fold}" or (training and holds(case, row))
            ]
            digests = {row: self._digest(case, row, content) for row in entered}
            labels = label_digests(opened) if training else {}
            numbers = as_numbers([*labels, *entered])
            digests |= {row: numbers[row] for row in numbers if row in rows}
            described.append(
                SummedCase(
                    patient=case.patient,
                    content=content,
                    labels=dict(opened.labels),
                    rows={row: labels[row] for row in labels if row in label_rows} | digests,
                    values=_short(sorted(case.values.items())) if case.values else "",
                )
            )
        return described

    def cells(
        self, site: SiteContext, run: str, rows: Sequence[str], now: Sequence[SummedCase]
    ) -> dict[tuple[str, int], Cell]:
        """Return the cells, by row and column, that `now` shares with the earlier `run`."""
        cells: dict[tuple[str, int], Cell] = defaultdict(Cell)
        if (earlier := self.earlier.get(run)) is None:
            return cells
        labels = self.label_rows(site)
        shared = {row for row in rows if self._compares(earlier, row, is_label=row in labels)}
        # Where both runs read a number as classes, those are compared instead.
        shared -= as_numbers(rows).keys() & as_numbers([*earlier.rows, *earlier.label_rows]).keys()
        columns, before = _Columns(site, earlier), self._before(earlier, now)
        if (earlier.scope == _DESCRIBE) != (self._scope == _DESCRIBE):
            before = [_with_sex_recoded(case) for case in before]
        renamed = _renamed_patients(before, now)
        for case in before:
            for key, digest in columns.entries(case, shared):
                cells[key].before[renamed.get(case.patient, case.patient)][digest] += 1
        for position, case in enumerate(now):
            for key, digest in columns.entries(case, shared):
                cells[key].now[case.patient].append((digest, position))
        return cells

    def to_compare_across_sites(self, unused: Sequence[Case]) -> list[Case]:
        """Return `unused` and the run's cases, even those who trained a model under test."""
        offered = [case for case, _ in self._opened.values()]
        return [*offered, *unused] if self._drops_copies else []

    def summed_before(self) -> set[str]:
        """Return the patients of the earlier runs."""
        return {case.patient for run in self.earlier.values() for case in run.cases}

    def cover_order(self, patients: Iterable[str], runs: Mapping[str, SummedRun]) -> list[str]:
        """Order patients for holding back: first those whom the last of `runs` left out.

        The rest are shuffled afresh, since two withdrawals under one cover could be compared.
        """
        summed = {case.patient for last in list(runs.values())[-1:] for case in last.cases}
        return sorted(patients, key=lambda p: (p in summed, _short((self._run, p))))

    def _as_counted(self, case: Case, content: str) -> SummedCase:
        rows = {row: self._digest(case, row, content) for row in case.declared if case.has(row)}
        rows |= label_digests(case)
        rows |= as_numbers(rows)
        return SummedCase(patient=case.patient, content=content, labels=case.labels, rows=rows)

    def _compares(self, earlier: SummedRun, row: str, *, is_label: bool) -> bool:
        if of_whole_cases(row):
            return row in earlier.rows and earlier.scope in (self._scope, ANY_SCOPE)
        if is_label and row != column_of(row):  # a class of both runs has its column
            return row in earlier.rows
        return row in (*earlier.rows, *earlier.label_rows) and self._sums_inputs

    def _before(self, earlier: SummedRun, now: Sequence[SummedCase]) -> Sequence[SummedCase]:
        if earlier.scope != ANY_SCOPE:
            return earlier.cases
        # Such a run is taken to have left out whom the minimum and the folds leave out of this.
        offered = {(case.patient, content) for case, content in self._opened.values()}
        unused = offered - self.held_back
        unused -= {(case.patient, case.content) for case in now if PATIENTS in case.rows}
        return [case for case in earlier.cases if (case.patient, case.content) not in unused]

    def _digest(self, case: Case, row: str, content: str) -> str:
        """Digest one input by its value, so that one read off an image is compared too."""
        if of_whole_cases(row):
            return content[:_DIGEST]
        if (image := case.images.get(row)) is None:
            return input_digest(case, row)
        if id(image) not in self._images:  # hashing an image reads its file
            self._images[id(image)] = image, input_digest(case, row)
        return self._images[id(image)][1]


# Absent where nothing is compared or recorded: in a private run, or one on a single machine.
HISTORY = StateKey[RunHistory]("history of exact runs")


def comparable(earlier: SummedRun, scope: str, sums_inputs: bool) -> bool:
    """Return whether a run of this scope could sum anything that `earlier` summed."""
    has_inputs = earlier.scope == ANY_SCOPE or not all(map(of_whole_cases, earlier.rows))
    return earlier.scope == scope or (sums_inputs and has_inputs and earlier.scope != COUNTED)


def rows_of(site: SiteContext, inputs: Iterable[str]) -> list[str]:
    """Return the rows to compare: the inputs, each fold that is only scored, and the labels.

    Classes that are numbers have one more row, since another run may read them as a number.
    """
    held_out = (fold for fold in range(FOLDS) if fold not in site.folding.training)
    rows = [*inputs, *(f"{HELD_OUT}{fold}" for fold in held_out)]
    labels = site.state[HISTORY].label_rows(site) if HISTORY in site.state else ()
    return list(dict.fromkeys([*rows, *labels, *as_numbers([*rows, *labels])]))


def column_count(site: SiteContext) -> int:
    """Each target has a column for each class and one for the unlabelled. The last is for all."""
    return sum(size_of(target) + 1 for target in site.targets.values()) + 1


def content_of(case: Case) -> dict[str, Any]:
    """Return everything in a case but its labels, and what was read off its images.

    That depends on which inputs a run asks for, so it is compared input by input. So is all that
    a job declares, or naming one more column would make every patient seem to have changed.
    """
    asked = case.derived | case.declared
    return {
        "images": {n: image.digest() for n, image in case.images.items() if n not in asked},
        "numbers": {n: value for n, value in case.numbers.items() if n not in asked},
        "values": {n: value for n, value in case.values.items() if n not in asked},
        "eye": None if "eye" in case.derived else case.eye,
        "date": case.date,
        "age": case.age,
        "sex": case.sex,
    }


def input_digest(case: Case, name: str) -> str:
    """Digest the value of one of the case's inputs, whatever its name."""
    image = case.images.get(name)
    return _short(float(case.numbers[name]) if image is None else image.digest())


def label_digests(case: Case) -> dict[str, str]:
    """Return the rows and digests that the case's labels would have as inputs."""
    values = {level(target, label): 1.0 for target, label in case.labels.items()}
    return {row: _short(float(value)) for row, value in {**values, **case.values}.items()}


def as_numbers(rows: Iterable[str]) -> dict[str, str]:
    """For each row that is a class such as "grade=2", return the number's row and digest."""
    numbers = {}
    for row in rows:
        with suppress(ValueError):
            numbers[column_of(row)] = _short(float(row[len(column_of(row)) + 1 :]))
    return numbers


def content_digest(content: Mapping[str, Any]) -> str:
    text = json.dumps(content, sort_keys=True, default=datetime.date.isoformat)
    return hashlib.sha256(text.encode()).hexdigest()


class _Columns:
    """Assigns cases to columns. Classes that either run merged share the first one's column."""

    def __init__(self, site: SiteContext, earlier: SummedRun) -> None:
        self._all = column_count(site) - 1
        self._targets: list[tuple[str, dict[str, int], int, bool]] = []
        start = 0
        for name, target in site.targets.items():
            unlabelled = start + size_of(target)
            if name in earlier.classes:
                now, classes = _class_of_label(site, name), list(target.classes)
                column = {
                    label: start + (0 if target.numeric else classes.index(merged))
                    for label, merged in now.items()
                }
                joined = _joined(column, (now, earlier.classes[name]))
                self._targets.append((name, joined, unlabelled, target.numeric))
            start = unlabelled + 1

    def entries(self, case: SummedCase, rows: set[str]) -> list[tuple[tuple[str, int], str]]:
        """Return each cell that the case is in, with the digest of what it adds there."""
        # A numeric label multiplies the inputs in its target's sums, but not in the others.
        columns = [(self._all, "")] + [
            (column.get(case.labels.get(name, ""), unlabelled), case.values if numeric else "")
            for name, column, unlabelled, numeric in self._targets
        ]
        return [
            ((row, column), digest + values)
            for row, digest in case.rows.items()
            if row in rows
            for column, values in columns
        ]


def _joined(column: dict[str, int], merges: Sequence[Mapping[str, str]]) -> dict[str, int]:
    """Give labels that were summed together, directly or through others, their lowest column."""
    pairs = [(a, b) for each in merges for a in each for b in each if each[a] == each[b]]
    joined = dict(column)
    while lower := [(a, b) for a, b in pairs if joined.get(a, 1e9) < joined.get(b, 1e9)]:
        joined[lower[0][1]] = joined[lower[0][0]]
    return joined


def _class_of_label(site: SiteContext, target: str) -> dict[str, str]:
    classes = site.targets[target].classes
    return {label: now for label, now in site.merged[target].items() if now in classes}


def _renamed_patients(before: Sequence[SummedCase], now: Sequence[SummedCase]) -> dict[str, str]:
    """Match the patients whose id has changed, or they would pass for cover of a real change.

    Content leaves out what a job declares, so many may share it. Their inputs tell those apart.
    """
    old, new = {case.patient for case in before}, {case.patient for case in now}
    gone = [case for case in before if case.patient not in new]
    arrived = [case for case in now if case.patient not in old]
    inputs = {row for case in gone for row in case.rows if not of_whole_cases(row)}
    inputs &= {row for case in arrived for row in case.rows}
    renamed: dict[str, str] = {}
    taken: set[str] = set()
    for keys in (partial(_by_inputs, rows=inputs), _by_content):
        holders = defaultdict(list)
        for key, patient in keys(arrived):
            holders[key].append(patient)
        for key, patient in keys(gone):
            while patient not in renamed and holders[key]:
                if (other := holders[key].pop()) not in taken:
                    renamed[patient] = other
                    taken.add(other)
    return renamed


def _by_inputs(cases: Sequence[SummedCase], rows: set[str]) -> list[tuple[str, str]]:
    """Pair a digest of all that each patient adds to these rows with the patient."""
    entries: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for case in cases:
        entries[case.patient] += [each for each in case.rows.items() if each[0] in rows]
    return [(_short(sorted(own)), patient) for patient, own in entries.items() if own]


def _by_content(cases: Sequence[SummedCase]) -> list[tuple[str, str]]:
    return [(case.content, case.patient) for case in cases]


def _with_sex_recoded(case: SummedCase) -> SummedCase:
    other = {_short(0.0): _short(1.0), _short(1.0): _short(0.0)}.get(case.rows.get(_SEX, ""))
    return case.model_copy(update={"rows": case.rows | {_SEX: other}}) if other else case


def _key(case: Case) -> tuple[str, str, str]:
    return case.patient, case.id, case.origin


def _short(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:_DIGEST]
