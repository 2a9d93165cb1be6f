"""Puts finished runs side by side, and says what makes a comparison unfair."""

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.files import write_atomic
from corneafed.evaluation.results import ClassResult, TaskResult, Withheld
from corneafed.report import charts
from corneafed.report.headline import Figure, opening
from corneafed.report.items import Item, forest, stamped
from corneafed.report.manuscript import write_items
from corneafed.report.notebook import Block, Displayed, Listing
from corneafed.report.page import render_template
from corneafed.report.tables import Cell, Noisy, ReportTable
from corneafed.report.wording import WITHHELD, capitalised

MOST_RUNS = 40
_MOST_CURVES, _LONGEST = 8, 120
_UNPAIRED = (
    "A run keeps no patient's result, so no interval can be given for a difference between two. "
    "On the same patients, intervals that overlap may still hide a real difference. The best of "
    "many runs owes some of its lead to luck. Only their counts show whether two had the same data."
)


@dataclass(frozen=True)
class TargetComparison:
    """The runs that scored one target, by name."""

    title: str
    target: str
    runs: Mapping[str, TaskResult]

    @property
    def obstacles(self) -> list[str]:
        """Why the runs' figures do not measure the same thing. Empty if they do."""
        return self._differences(
            {
                "Their classes differ": self._classes,
                "Their data differ in kind": lambda run: "synthetic" if run.synthetic else "real",
            }
        )

    @property
    def cautions(self) -> list[str]:
        """What besides the recipe, the ε or the version could explain a difference."""
        exact = {name: run for name, run in self.runs.items() if not run.privacy}
        found = self._differences(
            {
                "They were scored on different patients": _scoring,
                "They had different sites": lambda run: ", ".join(run.sites),
                "Their seeds differ, and in a simulation so do their folds": (
                    lambda run: str(run.provenance.seed)
                ),
            }
        )
        found += self._differences({"Their data differ": _data}, exact)
        found += self._differences({"Their classes are defined differently": self._definitions})
        if private := {name: run for name, run in self.runs.items() if run.privacy}:
            found.append(
                "A private run's counts and figures are noisy, so nothing shows whether it had "
                "the same patients, and running it again would give other figures."
            )
            if any(each.text == WITHHELD for row in self.figures.values() for each in row.values()):
                found.append(
                    "A figure is withheld if the noise swamps it, or it has too few patients."
                )
            if old := [name for name, run in private.items() if not run.job_id]:
                found.append(
                    f"Up to release 0.3.0, a private run ({', '.join(old)}) dropped a class with a "
                    "small noisy count from its figures, which can make them far too good."
                )
        return found

    @property
    def figures(self) -> dict[str, dict[str, Figure]]:
        """By run and then by name, the figures that any of the runs has, in the opening's order."""
        own = {name: opening(run, self.target) for name, run in self.runs.items()}
        longest_first = sorted(own.values(), key=len, reverse=True)
        absent = {each.name: Figure(each.name, None) for row in longest_first for each in row}
        return {name: absent | {each.name: each for each in row} for name, row in own.items()}

    @property
    def stamp(self) -> str:
        return _stamp(list(self.runs.values()))

    def items(self) -> dict[str, Item]:
        """Its table and, if the runs are comparable, its charts."""
        figures, results = self.figures, {n: r.targets[self.target] for n, r in self.runs.items()}
        rows = [
            (
                name,
                *map(_cell, row.values()),
                _count(self.runs[name], results[name].overall.patients),
            )
            for name, row in figures.items()
        ]
        names = list(next(iter(figures.values())))
        header = ("Run", *map(capitalised, names), "Patients scored")
        caption = f"With 95% intervals. {_UNPAIRED}"
        drafts: dict[str, Item | None] = {"figures": ReportTable(self.title, header, rows, caption)}
        if not self.obstacles:
            cards = [(name, row[names[0]].estimate) for name, row in figures.items()]
            drafts["plot"] = forest("By run", next(iter(results.values())), cards)
            drafts["roc"] = self._roc()
        return stamped(drafts, self.stamp)

    def _roc(self) -> Item | None:
        series = []
        for name, run in self.runs.items():
            result = run.targets[self.target]
            scored = (
                result.ensemble if isinstance(result, ClassResult) else result.ensemble.decision
            )
            if line := scored.roc.get(last := list(scored.by_class)[-1]):
                series.append(charts.roc_series(name, line))
        if not 2 <= len(series) <= _MOST_CURVES:
            return None
        return charts.roc_chart(series, f"For {last} against the rest.")

    def _classes(self, run: TaskResult) -> str:
        target = run.targets[self.target].target
        edges = f", with edges at {', '.join(f'{each:g}' for each in target.edges)}"
        return " / ".join(target.classes) + (edges if target.numeric else "")

    def _definitions(self, run: TaskResult) -> str:
        classes = run.targets[self.target].target.classes
        others = [each.targets[self.target].target.classes for each in self.runs.values()]
        shared = [name for name in classes if all(name in each for each in others)]
        differing = [name for name in shared if any(e[name] != classes[name] for e in others)]
        return ", ".join(f"{name} is “{classes[name]}”" for name in sorted(differing))

    def _differences(
        self,
        aspects: Mapping[str, Callable[[TaskResult], str]],
        among: Mapping[str, TaskResult] | None = None,
    ) -> list[str]:
        sentences = []
        for opening_words, describe in aspects.items():
            groups: dict[str, list[str]] = {}
            for name, run in (self.runs if among is None else among).items():
                groups.setdefault(describe(run), []).append(name)
            if len(groups) > 1:
                listed = "; ".join(
                    f"{', '.join(names)}: {textwrap.shorten(what, _LONGEST, placeholder='…')}"
                    for what, names in groups.items()
                )
                sentences.append(f"{opening_words} ({listed}).")
        return sentences


@dataclass(frozen=True, repr=False)
class RunComparison(Displayed):
    """Runs side by side: one comparison for each target that two or more of them scored."""

    runs: Sequence[tuple[str, TaskResult]]  # a job of several tasks has its name once for each
    targets: tuple[TargetComparison, ...]
    left_out: tuple[str, ...]  # a sentence for each result that has nothing to be compared with

    @classmethod
    def of(cls, runs: Sequence[tuple[str, TaskResult]]) -> "RunComparison":
        """Raises `InputError` if no two of the runs scored the same target."""
        scored: dict[tuple[str, str], dict[str, TaskResult]] = {}
        for name, run in runs:
            for target in run.targets:
                scored.setdefault((run.task, target), {})[name] = run
        targets, left_out = [], [f"{n} only described {r.task}." for n, r in runs if not r.targets]
        for (task, target), results in scored.items():
            (name, first), *others = results.items()
            if others:
                targets.append(TargetComparison(f"{first.title}: {target}", target, results))
            else:
                left_out.append(f"Only {name} scored {target} in {task}.")
        if not targets:
            raise InputError(" ".join(["These runs are not comparable.", *left_out]))
        return cls(runs, tuple(targets), tuple(left_out))

    def table(self) -> ReportTable:
        """What each run was."""
        rows = [
            (
                name,
                ": ".join(filter(None, (run.details.title, run.title))),
                *settings(run),
                run.job_id or "",
                run.date or "",
                len(run.sites),
                _count(run, run.flow.patients),
            )
            for name, run in self.runs
        ]
        header = ("Run", "Task", "Recipe", "ε", "Version", "Id", "Date", "Sites", "Patients")
        return ReportTable("The runs", header, rows, "ε is the task's own share of its job's.")

    def save(self, page: Path, manuscript: Path) -> None:
        """Write the page, and its tables and charts as files."""
        mark = _stamp([run for _, run in self.runs])
        write_items(manuscript, dict(self._items()), heading="Runs side by side.", mark=mark)
        write_atomic(page, render_template("comparison.html", comparison=self).encode())

    def _gist(self) -> str:
        return "; ".join(f"{each.target} in {', '.join(each.runs)}" for each in self.targets)

    def _blocks(self) -> Iterator[Block]:
        for each in self.targets:
            yield ". ".join(filter(None, (each.title, each.stamp))) + "."
            yield from (f"These runs are not comparable. {why}" for why in each.obstacles)
            figures = each.figures
            rows = [(name, *(it.text for it in row.values())) for name, row in figures.items()]
            yield Listing(("Run", *next(iter(figures.values()))), rows, whole=True)
            yield from each.cautions
        yield from self.left_out

    def _items(self) -> Iterator[tuple[str, Item]]:
        yield "runs", self.table()
        for each in self.targets:
            task = next(iter(each.runs.values())).task
            yield from ((f"{task} {each.target} {key}", item) for key, item in each.items().items())


def settings(run: TaskResult) -> tuple[str, str, str]:
    """A run's recipe, its ε and its version, as words."""
    recipe = run.recipe or {"evaluate": "validation", "describe": "description"}[run.kind]
    return recipe, f"{run.privacy.epsilon:.3g}" if run.privacy else "exact", run.version


def _stamp(runs: Sequence[TaskResult]) -> str:
    synthetic = [run.synthetic for run in runs]
    return "Synthetic data" if all(synthetic) else "Partly synthetic data" if any(synthetic) else ""


def _scoring(run: TaskResult) -> str:
    if run.kind == "evaluate":
        return "those of a validation"
    return "a test fifth" if run.holds_out else "all, each left out in turn"


def _data(run: TaskResult) -> str:
    return f"{run.flow.cases} cases of {run.flow.patients} patients"


def _cell(figure: Figure) -> Cell:
    return figure.estimate or (Withheld(why="") if figure.missing == WITHHELD else None)


def _count(run: TaskResult, count: int) -> int:
    return Noisy(count) if run.privacy else count
