"""The coordinator's half of the patient minimum: merge or leave out until no site objects."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.common.errors import CorneafedError, InputError
from corneafed.data.cases import Target
from corneafed.federation.minimum.overlap import CountOverlap, disagreements, fewest_apart, pairs_of
from corneafed.federation.minimum.site import (
    CheckCells,
    CountPatients,
    Counts,
    RedefineClasses,
    SuppressCell,
    SuppressOverlap,
    Violations,
    of_whole_cases,
)
from corneafed.federation.query import Aggregator
from corneafed.federation.site_context import PATIENTS

_JOINED = "+"


@dataclass(frozen=True)
class CellCounts:
    """Counts that every site has accepted, and what was done to get there."""

    targets: tuple[Target, ...]
    of: tuple[str, ...]
    counts: Counts
    renamed: dict[str, dict[str, str]]  # per target, the merged class of each declared class
    notes: tuple[str, ...]
    minimum: int

    def patients(self, target: str, of: str = PATIENTS) -> Ints:
        """Training patients of each class who have this input."""
        return self.counts[target][self.of.index(of), :-1]

    def covers(self, target: Target, inputs: Iterable[str]) -> bool:
        """Whether there are patients with one of these inputs: of every class, if not numeric."""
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
    """By target, `merges` are classes to merge and `leave_out` to drop, whatever their size.

    With `noise` (on a count, over its bound) the run is private, and no minimum is applied.
    With `keep_classes`, as for a finished model, none is merged, or dropped for being empty.
    """
    of = (PATIENTS, *dict.fromkeys(inputs))
    current = {target.name: target for target in targets}
    renamed = {target.name: {name: name for name in target.classes} for target in targets}
    notes: list[str] = []

    def unite(target: Target, pair: tuple[str, str], why: str) -> None:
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
            unite(target, pair, "as the recipe asks")
    if noise is not None:
        counts = _noisy_counts(aggregator, tuple(current), of, noise)
        return CellCounts(tuple(current.values()), of, counts, renamed, tuple(notes), minimum)
    withheld_at: Counts | None = None
    while True:
        counts = aggregator.sum(CountPatients(targets=tuple(current), of=of))
        if withheld_at and all(np.array_equal(counts[t], withheld_at[t]) for t in counts):
            raise CorneafedError("The sites object to the counts, yet none left a patient out.")
        withheld_at = None
        present = (
            current if keep_classes else _without_empty_classes(current, counts, notes, minimum)
        )
        if present != current:
            current = present
            aggregator.notify(RedefineClasses(targets=tuple(current.values())))
            continue
        pairs = tuple(pairs_of(current))
        overlaps = aggregator.sum(CountOverlap(pairs=pairs)) if pairs else ()
        raised = aggregator.sum(CheckCells(of=of, pooled=counts, overlaps=overlaps))
        objections = raised.classes
        if not any(map(np.any, objections.values())):
            if not (thin := _thin_overlap(raised, overlaps)):
                unique = tuple(dict.fromkeys(notes))
                return CellCounts(tuple(current.values()), of, counts, renamed, unique, minimum)
            withheld_at = counts
            aggregator.notify(thin)
            notes.append(
                f"Some classes of {' and '.join(thin.pair)} nearly coincide. Sites with fewer than "
                f"{fewest_apart(minimum)} patients who tell them apart left those out of every sum."
            )
        elif not keep_classes and (merge := _next_merge(current, counts, objections, minimum)):
            why = f"because a sum over one of them would have covered fewer than {minimum} patients"
            unite(*merge, why)
        else:
            withheld_at = counts
            inputs_by_class = defaultdict(list)
            for notice in _to_withhold(of, objections):
                aggregator.notify(notice)
                inputs_by_class[notice.target, notice.position].append(notice.of)
            for (name, position), withheld in inputs_by_class.items():
                notes.append(_withheld_note(current[name], position, withheld, minimum))


def _noisy_counts(
    aggregator: Aggregator, targets: tuple[str, ...], of: Sequence[str], noise: float
) -> Counts:
    """Every patient is taken to have every input, and no class to be smaller than the noise.

    Classes are drawn toward their mean size as far as the noise could explain their differences.
    """
    query, counts = CountPatients(targets=targets, of=(PATIENTS,)), {}
    deviation = noise * query.bound().norm
    for target, ((*sizes, unlabelled),) in aggregator.sum(query).items():
        offsets = np.array(sizes) - np.mean(sizes)
        kept = max(0, 1 - 2 * (len(sizes) - 1) * deviation**2 / max(offsets @ offsets, 1))
        sizes = np.maximum(np.mean(sizes) + kept * offsets, max(deviation / 2, 1))
        counts[target] = np.tile(np.rint([*sizes, unlabelled]).astype(int), (len(of), 1))
    return counts


def recount(aggregator: Aggregator, cell_counts: CellCounts) -> CellCounts:
    """Count again after a notice has changed who has some inputs. Only its notes are new.

    The patients have passed already, so no class is merged and no earlier sum is disturbed.
    """
    again = suppress_small_cells(
        aggregator, cell_counts.targets, cell_counts.of[1:], minimum=cell_counts.minimum
    )
    return replace(again, renamed=cell_counts.renamed)


def _without_empty_classes(
    targets: dict[str, Target], counts: Counts, notes: list[str], minimum: int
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
    if not kept:
        raise InputError(
            " ".join([f"Too few patients: two classes need at least {minimum} each.", *notes])
        )
    return kept


def _next_merge(
    targets: dict[str, Target], counts: Counts, objections: dict[str, Bools], minimum: int
) -> tuple[Target, tuple[str, str]] | None:
    """The smallest class that leaving out could erase, with its smaller mergeable neighbour.

    A site objects when it holds all but a few of a class. Below 2 × minimum − 1 patients, its own
    part may be under the minimum too.
    """
    options = []
    for name, target in targets.items():
        size = dict(zip(target.classes, counts[name][0], strict=False))
        objected = dict(zip(target.classes, objections[name][0], strict=False))
        for pair in zip(size, list(size)[1:], strict=False):
            if len(size) > 2 and set(pair) <= set(target.mergeable):
                small = [size[c] for c in pair if objected[c] and size[c] < 2 * minimum - 1]
                if small:
                    options.append((min(small), size[pair[0]] + size[pair[1]], name, pair))
    if not options:
        return None
    *_, name, pair = min(options)
    return targets[name], pair


def _thin_overlap(raised: Violations, overlaps: Sequence[Floats]) -> SuppressOverlap | None:
    for (pair, objected), table in zip(raised.overlaps.items(), overlaps, strict=True):
        if objected.any():
            return SuppressOverlap(pair=pair, cells=disagreements(table)[objected.argmax()])
    return None


def _merged(target: Target, pair: tuple[str, str]) -> tuple[Target, dict[str, str]]:
    joined = _JOINED.join(pair)
    names = dict.fromkeys(pair, joined)
    classes = {names.get(name, name): text for name, text in target.classes.items()}
    classes[joined] = "; or ".join(target.classes[name] for name in pair)
    update = {"classes": classes, "mergeable": (*target.mergeable, joined)}
    return target.model_copy(update=update), names


def _to_withhold(of: Sequence[str], objections: dict[str, Bools]) -> list[SuppressCell]:
    """Whole patients go first, then inputs: each may settle the objections that come after it."""
    notices = [
        SuppressCell(target=target, position=int(position), of=of[row])
        for target, objected in objections.items()
        for row, position in np.argwhere(objected)
    ]
    return (
        [notice for notice in notices if notice.of == PATIENTS]
        or [notice for notice in notices if not of_whole_cases(notice.of)]
        or notices
    )


def _withheld_note(target: Target, position: int, inputs: list[str], minimum: int) -> str:
    name = [*target.classes, "unlabelled"][position]
    few = f"{target.name}: sites with fewer than {minimum} patients of class {name}"
    if inputs == [PATIENTS]:
        return f"{few} left those patients out of every sum."
    left_out = "those cases out" if of_whole_cases(inputs[0]) else "that out for those patients"
    return f"{few} who have {', '.join(inputs)} left {left_out}."
