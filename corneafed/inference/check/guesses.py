"""Guesses at what a sheet's headers and words mean. Nothing uses one until a person confirms it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from corneafed.data.cases import Target
from corneafed.data.exports.export import Export
from corneafed.data.exports.questions import (
    AbsentColumn,
    PossibleCode,
    PossibleExclusion,
    UnknownWord,
)
from corneafed.data.exports.settings import UNKNOWN, Choices, ExclusionRole, ExportSettings
from corneafed.data.exports.words import for_targets
from corneafed.inference.check.likeness import likely_columns, likely_meanings
from corneafed.tasks.base import Task, TaskRules

MOST_WORDS = 60  # of one column; with more, it is free text or the wrong column


@dataclass(frozen=True)
class ColumnGuess:
    """The header for one of our columns."""

    column: str
    header: str | None  # None if nothing looks like it
    reason: str
    needed: bool  # a problem says that the sheet lacks it, or it and all its alternatives
    settled: bool  # the header is read already, and so is no guess


@dataclass(frozen=True)
class WordGuess:
    """The meaning of a word that a column holds, and that nothing explains yet."""

    column: str
    word: str
    rows: int
    meaning: str | None
    meanings: tuple[str, ...]  # all that it could have
    reason: str


@dataclass(frozen=True)
class ExclusionGuess:
    """What a column does whose header looks like an exclusion."""

    header: str
    role: ExclusionRole
    roles: tuple[ExclusionRole, ...] = ("row", "patient", "include", "consent", "ignore")


@dataclass(frozen=True)
class Guesses:
    """What a person must choose or confirm, for an export to be read."""

    sheet: Path | None = None
    headers: Mapping[str, Sequence[str]] = field(default_factory=dict)  # with their commonest cells
    columns: Sequence[ColumnGuess] = ()  # every column that the task can read
    words: Sequence[WordGuess] = ()  # of the columns that are read or guessed
    exclusions: Sequence[ExclusionGuess] = ()
    codes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # likely, by column

    @property
    def unsettled(self) -> bool:
        """Whether there is anything to confirm."""
        open_columns = (c for c in self.columns if not c.settled and (c.header or c.needed))
        return bool(self.words or self.exclusions or self.codes or any(open_columns))

    @property
    def choices(self) -> Choices:
        """The settings, were every guess confirmed."""
        words: dict[str, dict[str, str]] = {}
        for each in self.words:
            if each.meaning:
                words.setdefault(each.column, {})[each.word] = each.meaning
        return Choices(
            columns={c.column: c.header for c in self.columns if c.header and not c.settled},
            words=words,
            exclusions={each.header: each.role for each in self.exclusions},
            missing=dict(self.codes),
        )


def guess_settings(
    task: Task,
    settings: ExportSettings,
    *,
    targets: Sequence[Target],
    rules: TaskRules,
    training: bool = True,
    export: Export | None = None,
) -> Guesses:
    """Guess the columns and words that `settings` leave unexplained.

    Pass the `export` if it has been read with these settings. `InputError` is raised if there is
    no readable sheet.
    """

    def read(chosen: Choices) -> Export:
        own = for_targets(chosen.applied_to(settings), targets, task.targets)
        return task.read(own, targets=targets, rules=rules, training=training)

    export = export or read(Choices())
    if (header := export.header) is None:
        return Guesses()
    absent = [each.question for each in export.problems if isinstance(each.question, AbsentColumn)]
    asked = {each.header for each in _exclusions(export)}
    likely = likely_columns(header, task, targets, [h for h in header.unread if h not in asked])
    needed = {name for each in absent for name in likely.keys() & each.names or each.names}
    if not export.problems:  # then a guess is worth a person's time only if a model could use it
        useful = {*task.inputs, *(target.name for target in targets), "eye", "date", "age", "sex"}
        likely = {name: guess for name, guess in likely.items() if name in useful}
    columns = []
    for name in header.wanted:
        found, reason = likely.get(name, (header.matched.get(name), ""))
        columns.append(ColumnGuess(name, found, reason, name in needed, name in header.matched))
    if likely:  # only to list the words in those columns
        export = read(Choices(columns={name: guess for name, (guess, _) in likely.items()}))
    words, exclusions = _words(export, targets), _exclusions(export)
    return Guesses(header.path, header.samples, columns, words, exclusions, _codes(export))


def _codes(export: Export) -> dict[str, tuple[str, ...]]:
    codes: dict[str, tuple[str, ...]] = {}
    for question in dict.fromkeys(each.question for each in export.problems):
        if isinstance(question, PossibleCode):
            codes[question.column] = (*codes.get(question.column, ()), question.code)
    return codes


def _exclusions(export: Export) -> list[ExclusionGuess]:
    questions = dict.fromkeys(each.question for each in export.problems)
    return [ExclusionGuess(q.header, q.role) for q in questions if isinstance(q, PossibleExclusion)]


def _words(export: Export, targets: Sequence[Target]) -> list[WordGuess]:
    by_column: dict[tuple[str, tuple[str, ...]], Counter[str]] = {}
    spelled: dict[str, str] = {}
    for question in (each.question for each in export.problems):
        if isinstance(question, UnknownWord):
            word = spelled.setdefault(question.word.casefold(), question.word)
            by_column.setdefault((question.column, question.meanings), Counter())[word] += 1
    definitions = {target.name: target.classes for target in targets}
    guesses = []
    for (column, meanings), counts in by_column.items():
        commonest = dict(counts.most_common(MOST_WORDS))
        classes = {name: definitions.get(column, {}).get(name, "") for name in meanings}
        likely = likely_meanings(column, list(commonest), classes)
        for word, rows in commonest.items():
            meaning, reason = likely.get(word, (None, ""))
            guesses.append(WordGuess(column, word, rows, meaning, (*meanings, UNKNOWN), reason))
    return guesses
