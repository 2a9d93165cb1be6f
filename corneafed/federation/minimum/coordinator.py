"""The coordinator's side of the minimum: merge or suppress cells until every site accepts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.common.errors import CorneafedError, InputError
from corneafed.data.cases import Target
from corneafed.federation.minimum.cells import of_whole_cases
from corneafed.federation.minimum.differences import CountDifferences, Cover
from corneafed.federation.minimum.overlap import CountOverlap, disagreements, pairs_of
from corneafed.federation.minimum.products import CountTerms
from corneafed.federation.minimum.site import (
    CheckCells,
    CountCells,
    CountPatients,
    Counts,
    RedefineClasses,
    SuppressCell,
    SuppressOverlap,
    SuppressTerms,
    Violations,
)
from corneafed.federation.query import Aggregator, Query
from corneafed.federation.site_context import PATIENTS

_JOINED = "+"


@dataclass(frozen=True)
class CellCounts:
    """Patient counts that every site has accepted, and the changes that this required."""

    targets: tuple[Target, ...]
    of: tuple[str, ...]  # the inputs that were counted, starting with `PATIENTS`
    counts: Counts
    renamed: dict[str, dict[str, str]]  # per target, the merged class of each declared class
    notes: tuple[str, ...]  # what was merged or left out, for the report
    minimum: int

    def patients(self, target: str, of: str = PATIENTS) -> Ints:
        """Return how many training patients of each class have this input, `(classes,)`."""
        return self.counts[target][self.of.index(of), :-1]

    def covers(self, target: Target, inputs: Iterable[str]) -> bool:
        """Return whether every class has a patient with one of these inputs.

        For a numeric target, one such patient in any class is enough.
        """
        patients = np.sum([self.patients(target.name, name) for name in inputs], axis=0)
        return bool(patients.any() if target.numeric else patients.all())


def suppress_small_cells(
    aggregator: Aggregator,
    targets: Sequence[Target],
    inputs: Iterable[str],
    *,
    minimum: int,
    merges: Mapping[str, tuple[str, str]] | None = None,
    leave_out: Mapping[str, Sequence[str]] | None = None,
    noise: float | None = None,
    keep_classes: bool = False,
) -> CellCounts:
    """Count patients, and merge classes or leave patients out until the minimum is met.

    `merges` and `leave_out` give, by target, classes to merge or drop whatever their size. With
    `noise`, the noise multiplier of the counts, the run is private and no minimum is applied. With
    `keep_classes`, as for a saved model, no class is merged, or dropped for being empty.
    """
    of = (PATIENTS, *dict.fromkeys(inputs))
    current = {target.name: target for target in targets}
    renamed = {target.name: {name: name for name in target.classes} for target in targets}
    notes: list[str] = []

    def merge_classes(target: Target, pair: tuple[str, str], why: str) -> None:
        current[target.name], names = _merged(target, pair)
        renamed[target.name] = {k: names.get(v, v) for k, v in renamed[target.name].items()}
        aggregator.notify(
            RedefineClasses(targets=tuple(current.values()), renamed={target.name: names})
        )
        notes.append(f"{target.name}: classes {pair[0]} and {pair[1]} were merged, {why}.")

    for target in targets:
        unwanted = [c for c in target.classes if c in (leave_out or {}).get(target.name, ())]
        if 0 < len(unwanted) <= len(target.classes) - 2:
            wanted = {c: text for c, text in target.classes.items() if c not in unwanted}
            current[target.name] = target = target.model_copy(update={"classes": wanted})
            aggregator.notify(RedefineClasses(targets=tuple(current.values())))
            notes.append(
                f"{target.name}: cases of class {' or '.join(unwanted)} were left out, as the "
                "recipe asks. The model will put such a case in one of the other classes."
            )
        pair = (merges or {}).get(target.name)
        if pair and set(pair) < set(target.classes):
            merge_classes(target, pair, "as the recipe asks")
    if noise is not None:
        counts = _noisy_counts(aggregator, tuple(current), of, noise)
        return CellCounts(tuple(current.values()), of, counts, renamed, tuple(notes), minimum)
    counts_at_suppression: Counts | None = None
    before_terms: tuple[Counts, Ints] | None = None
    cover, offered = Cover(aggregator, of), ""
    while True:
        pairs = tuple(pairs_of(current))
        queries: list[Query[Any]] = [
            CountPatients(targets=tuple(current), of=of),
            CountCells(targets=tuple(current), of=of),
            CountOverlap(pairs=pairs),
            CountDifferences(of=of),
            CountTerms(),
        ]
        totals = aggregator.sum_many(dict(enumerate(queries)))
        counts, (cells, sites, everyone), overlaps, differences, terms = totals.values()
        offered = offered or _listed(current, counts)
        if counts_at_suppression and all(
            np.array_equal(counts[t], counts_at_suppression[t]) for t in counts
        ):
            raise CorneafedError("The sites object to the counts, yet none left a patient out.")
        if before_terms:
            if np.array_equal(terms, before_terms[1]):
                raise CorneafedError("The sites object to a sum, yet none left a value out.")
            notes.append(_terms_note(of, before_terms[0], counts, minimum))
        counts_at_suppression = before_terms = None
        present = current if keep_classes else _without_empty_classes(current, counts, notes)
        held_back = _held_back_note(differences.held_back, minimum)
        if not present:
            raise InputError(" ".join([_too_few_patients(offered, minimum), *notes, *held_back]))
        if present != current:
            current = present
            aggregator.notify(RedefineClasses(targets=tuple(current.values())))
            continue
        violations = aggregator.sum(
            CheckCells(of=of, pooled=cells, sites=sites, overlaps=overlaps, terms=terms)
        )
        class_violations = violations.classes
        if not any(map(np.any, class_violations.values())):
            if not (suppression := _overlap_suppression(violations, overlaps)):
                if violations.too_few_sites:
                    raise InputError(" ".join([_too_few_sites(sites), *notes, *held_back]))
                if violations.terms.any():
                    before_terms = counts, terms
                    aggregator.notify(SuppressTerms(violated=violations.terms))
                    continue
                if cover.holds_back(differences):
                    continue
                if 0 < sites < everyone:
                    notes.append(f"Only {sites} of the {everyone} sites had patients in the sums.")
                unique = (*dict.fromkeys(notes), *held_back)
                return CellCounts(tuple(current.values()), of, counts, renamed, unique, minimum)
            counts_at_suppression = counts
            aggregator.notify(suppression)
            notes.append(
                f"Some classes of {' and '.join(suppression.pair)} nearly coincide. "
                "Sites where the patients who tell them apart were fewer than `minimum_overlap` "
                "left those out of every sum."
            )
        elif not keep_classes and (
            merge := _next_merge(current, counts, class_violations, minimum)
        ):
            why = f"because a sum over one of them would have covered fewer than {minimum} patients"
            merge_classes(*merge, why)
        else:
            counts_at_suppression = counts
            inputs_by_class = defaultdict(list)
            for notice in _cell_suppressions(of, class_violations):
                aggregator.notify(notice)
                inputs_by_class[notice.target, notice.position].append(notice.of)
            for (name, position), suppressed in inputs_by_class.items():
                notes.append(_suppression_note(current[name], position, suppressed, minimum))


def _noisy_counts(
    aggregator: Aggregator, targets: tuple[str, ...], of: Sequence[str], noise: float
) -> Counts:
    """Estimate counts, assuming that every patient has every input.

    Class sizes shrink toward their mean as far as noise could explain their differences, and no
    class is taken to be smaller than half the noise's standard deviation.
    """
    query, counts = CountPatients(targets=targets, of=(PATIENTS,)), {}
    deviation = noise * query.bound().norm
    for target, ((*sizes, unlabelled),) in aggregator.sum(query).items():
        offsets = np.array(sizes) - np.mean(sizes)
        shrinkage = max(0, 1 - 2 * (len(sizes) - 1) * deviation**2 / max(offsets @ offsets, 1))
        sizes = np.maximum(np.mean(sizes) + shrinkage * offsets, max(deviation / 2, 1))
        counts[target] = np.tile(np.rint([*sizes, unlabelled]).astype(int), (len(of), 1))
    return counts


def recount(aggregator: Aggregator, cell_counts: CellCounts) -> CellCounts:
    """Apply the minimum again after a notice has changed which patients have some inputs.

    The patient counts have passed already, so no class is merged and earlier sums stay valid. The
    result holds only the new notes.
    """
    again = suppress_small_cells(
        aggregator, cell_counts.targets, cell_counts.of[1:], minimum=cell_counts.minimum
    )
    return replace(again, renamed=cell_counts.renamed)


def _without_empty_classes(
    targets: dict[str, Target], counts: Counts, notes: list[str]
) -> dict[str, Target]:
    kept = {}
    for name, target in targets.items():
        present = {
            c: text
            for (c, text), n in zip(target.classes.items(), counts[name][0], strict=False)
            if n
        }
        if target.numeric and present:
            kept[name] = target
        elif len(present) < 2:
            notes.append(f"{name} was not trained: fewer than two of its classes have patients.")
        else:
            kept[name] = target.model_copy(update={"classes": present})
            if empty := [c for c in target.classes if c not in present]:
                notes.append(
                    f"{name}: no patient of class {' or '.join(empty)} could be used, "
                    "so the model never predicts it."
                )
    return kept


def _listed(targets: dict[str, Target], counts: Counts) -> str:
    return "; ".join(
        f"{name}: {', '.join(map('{} {}'.format, counts[name][0], target.classes))}"
        for name, target in targets.items()
    )


def _too_few_patients(offered: str, minimum: int) -> str:
    return (
        f"Too few patients ({offered}). Two classes must each have at least {minimum}. A site can "
        f"subtract its own patients from a total, so the other sites must also hold none of a "
        f"class, or at least {minimum} between them."
    )


def _too_few_sites(sites: int) -> str:
    return (
        f"Only {sites} of the sites would have patients in the sums, which is fewer than a site's "
        "`minimum_sites`. For one site's own figures, name that site alone in the job's `sites`."
    )


def _held_back_note(patients: int, minimum: int) -> list[str]:
    note = (
        f"Patients held back, or with an input held back: {patients}. Counts and sums must differ "
        f"from those of every earlier exact run by no patient or by at least {minimum}."
    )
    return [note] if patients else []


def _terms_note(of: Sequence[str], before: Counts, after: Counts, minimum: int) -> str:
    fewer = np.any([(after[target] != before[target]).any(axis=1) for target in after], axis=0)
    what = "some patients" if fewer[0] else ", ".join(compress(of, fewer)) or "some values"
    return (
        f"Some sites left out {what}, because fewer than {minimum} patients had two inputs "
        "together, or had anything but a number's usual value."
    )


def _next_merge(
    targets: dict[str, Target], counts: Counts, class_violations: dict[str, Bools], minimum: int
) -> tuple[Target, tuple[str, str]] | None:
    """Pick the smallest class that suppression could erase, and its smaller mergeable neighbour.

    A site reports a violation when it holds all but a few patients of a class. If the class has
    fewer than 2 × minimum − 1, that site's own part may be under the minimum too.
    """
    options = []
    for name, target in targets.items():
        size = dict(zip(target.classes, counts[name][0], strict=False))
        violated = dict(zip(target.classes, class_violations[name][0], strict=False))
        for pair in zip(size, list(size)[1:], strict=False):
            if not target.numeric and len(size) > 2 and set(pair) <= set(target.mergeable):
                small = [size[c] for c in pair if violated[c] and size[c] < 2 * minimum - 1]
                if small:
                    options.append((min(small), size[pair[0]] + size[pair[1]], name, pair))
    if not options:
        return None
    *_, name, pair = min(options)
    return targets[name], pair


def _overlap_suppression(
    violations: Violations, overlaps: Sequence[Floats]
) -> SuppressOverlap | None:
    for (pair, violated), table in zip(violations.overlaps.items(), overlaps, strict=True):
        if violated.any():
            return SuppressOverlap(pair=pair, cells=disagreements(table)[violated.argmax()])
    return None


def _merged(target: Target, pair: tuple[str, str]) -> tuple[Target, dict[str, str]]:
    joined = _JOINED.join(pair)
    names = dict.fromkeys(pair, joined)
    classes = {names.get(name, name): text for name, text in target.classes.items()}
    classes[joined] = "; or ".join(target.classes[name] for name in pair)
    update = {"classes": classes, "mergeable": (*target.mergeable, joined)}
    return target.model_copy(update=update), names


def _cell_suppressions(of: Sequence[str], class_violations: dict[str, Bools]) -> list[SuppressCell]:
    """Suppress whole patients first, then inputs: each may resolve the violations after it."""
    notices = [
        SuppressCell(target=target, position=int(position), of=of[row])
        for target, violated in class_violations.items()
        for row, position in np.argwhere(violated)
    ]
    return (
        [notice for notice in notices if notice.of == PATIENTS]
        or [notice for notice in notices if not of_whole_cases(notice.of)]
        or notices
    )


def _suppression_note(target: Target, position: int, inputs: list[str], minimum: int) -> str:
    classes = ["with a value"] if target.numeric else [f"of class {c}" for c in target.classes]
    which = [*classes, "of class unlabelled"][position]
    few = f"{target.name}: sites with fewer than {minimum} patients {which}"
    if inputs == [PATIENTS]:
        return f"{few} left those patients out of every sum."
    if of_whole_cases(inputs[0]):
        lacking = ", ".join(dict.fromkeys(each.removesuffix("_values") for each in inputs))
        return f"{few} who have {lacking.replace('no ', 'no usable ')} left those cases out."
    return f"{few} who have {', '.join(inputs)} left that out for those patients."
