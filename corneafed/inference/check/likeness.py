"""How much a header looks like one of our columns, and a word like one of a column's meanings."""

import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cache, lru_cache

from corneafed.common.text import fold
from corneafed.data.cases import Target
from corneafed.data.exports.added import identifies
from corneafed.data.exports.cases import EYES, SEXES
from corneafed.data.exports.exclusions import EXCLUDE
from corneafed.data.exports.files import PICTURE_SUFFIXES, SCAN_SUFFIX, file_name
from corneafed.data.exports.header import header_words
from corneafed.data.exports.missing import NUMERIC_CODES, is_missing_measurement
from corneafed.data.exports.quantities import NUMBERS
from corneafed.data.exports.questions import SheetHeader
from corneafed.data.exports.settings import UNKNOWN
from corneafed.data.exports.spellings import date_readings, number_readings
from corneafed.data.form import Choice, Files, Number
from corneafed.inference.check.vocabulary import CODED, COLUMNS, CONTRARY, MEANINGS, NEGATIONS
from corneafed.tasks.base import Task

Guess = tuple[str, str]  # a header or a meaning, and the reason for it

_ENOUGH = 0.5  # of a likeness, which runs from 0 to 1
_CELLS_ALONE = 0.55  # the likeness of a column whose cells give it away
_MISSPELT = 0.8
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}
_SUFFIXES = {"scan": (SCAN_SUFFIX,), "matrices": (".csv",)}


def likely_columns(
    header: SheetHeader, task: Task, targets: Sequence[Target], free: Sequence[str]
) -> dict[str, Guess]:
    """Give each column that the sheet lacks the likeliest of the `free` headers, if any fits."""
    labels = {field.column: field.label for field in task.form}
    filled = {
        each: [cell for cell in header.samples[each] if not is_missing_measurement(fold(cell))]
        for each in free
    }
    scored = []
    for name in (name for name in header.wanted if name not in {*header.matched, EXCLUDE}):
        fits, telling = _test_of_cells(name, task, targets)
        fits, telling = cache(fits), cache(telling)  # a registry's columns repeat a few codes
        phrases = [name, *header.wanted[name], labels.get(name, ""), *COLUMNS.get(name, ())]
        for candidate, cells in filled.items():
            if not _most(fits, cells) or _likeness(candidate, CONTRARY.get(name, ())) >= _ENOUGH:
                continue
            if name in task.inputs and identifies(candidate) and not _most(_names_file, cells):
                continue
            by_name = _likeness(candidate, phrases)
            by_cells = _CELLS_ALONE * _most(telling, cells)
            if _most(_names_file, cells):  # as maps/12_sagittal.png does
                by_cells = max(by_cells, 0.9 * min(_likeness(cell, phrases) for cell in cells))
            if max(by_name, by_cells) >= _ENOUGH:
                reason = "by its header" if by_name >= by_cells else "by its cells"
                scored.append((max(by_name, by_cells) + 0.1 * by_cells, name, candidate, reason))
    likely: dict[str, Guess] = {}
    for _, name, candidate, reason in sorted(scored, key=lambda each: -each[0]):
        if name not in likely and all(candidate != taken for taken, _ in likely.values()):
            likely[name] = candidate, reason
    return likely


def likely_meanings(
    column: str, words: Sequence[str], classes: Mapping[str, str]
) -> dict[str, Guess]:
    """The likeliest meaning of each word that has one. `classes` come with their definitions."""
    likely = {}
    for word in words:
        if meaning := _meaning(word, classes):
            likely[word] = meaning, "by its spelling"
    numbers = {w: min(readings.values()) for w in words if (readings := number_readings(w))}
    likely |= {w: (UNKNOWN, "a usual code") for w, n in numbers.items() if n in NUMERIC_CODES}
    codes = sorted((w for w in numbers if w not in likely), key=numbers.__getitem__)
    reason = "only by the usual order of codes: look it up"
    if column in CODED:
        usual = CODED[column]
        likely |= {w: (usual[int(numbers[w])], reason) for w in codes if numbers[w] in usual}
    elif len(codes) == len(classes):
        likely |= {word: (name, reason) for word, name in zip(codes, classes, strict=True)}
    elif [numbers[word] for word in codes] == [0, 1]:
        first, *_, last = classes
        likely |= {codes[0]: (first, reason), codes[1]: (last, reason)}
    return likely


def _meaning(word: str, classes: Mapping[str, str]) -> str | None:
    """The one class that the word is most like. A negated word must be known whole."""
    parts = [_ROMAN.get(part, part) for part in header_words(word)]
    word = " ".join(parts)
    scores = {}
    for name, definition in {**classes, UNKNOWN: ""}.items():
        own = " ".join(_ROMAN.get(part, part) for part in header_words(name))
        scores[name] = _likeness(word, [own, definition, *MEANINGS.get(name, ())])
        if word and own.startswith(word) and not word.isdigit() and name != UNKNOWN:
            scores[name] = max(scores[name], 0.6)
    if scores.get("suspect", 0) >= _ENOUGH:  # as in "possible keratoconus"
        scores["suspect"] += 0.3
    best, second = sorted(scores, key=scores.__getitem__, reverse=True)[:2]
    enough = 1 if NEGATIONS.intersection(parts) else _ENOUGH
    return best if scores[best] >= enough and scores[best] > scores[second] else None


@lru_cache(maxsize=4096)
def _words(text: str) -> list[str]:
    return header_words(text)


def _likeness(text: str, phrases: Iterable[str]) -> float:
    """1 if the text is one of the phrases, and less if it only holds one, or nearly spells one."""
    words, best = _words(text), 0.0
    whole = "".join(words)
    for parts in filter(None, map(_words, phrases)):
        phrase = "".join(parts)
        if phrase == whole:
            return 1
        held = all(part in words for part in parts) or (len(phrase) >= 5 and phrase in whole)
        if held and (len(phrase) > 1 or phrase.isdigit()):
            best = max(best, 0.6 + 0.35 * len(phrase) / len(whole))
        elif len(phrase) >= 5 and phrase.isalpha() and whole.isalpha():
            matcher = SequenceMatcher(None, phrase, whole)
            if matcher.real_quick_ratio() >= _MISSPELT and matcher.ratio() >= _MISSPELT:
                best = max(best, 0.9 * matcher.ratio())
    return best


Test = Callable[[str], object]


def _most(test: Test, cells: Sequence[str]) -> bool:
    return sum(bool(test(cell)) for cell in cells) > len(cells) / 2


def _test_of_cells(name: str, task: Task, targets: Sequence[Target]) -> tuple[Test, Test]:
    """What most of a column's cells must pass, and what would give the column away by itself."""
    field = next((each for each in task.form if each.column == name), None)
    target = next((each for each in targets if each.name == name), None)

    def never(cell: str) -> bool:
        return False

    def is_word(cell: str) -> bool:
        return not (_names_file(cell) or (date_readings(cell) and not cell.isdigit()))

    def among(classes: Mapping[str, str]) -> Test:
        return lambda cell: not number_readings(cell) and _meaning(cell, classes) in classes

    if name in ("eye", "sex"):
        usual = EYES if name == "eye" else SEXES
        guessable = among(dict.fromkeys(filter(None, usual.values()), ""))
        return is_word, lambda cell: usual.get(fold(cell)) or (len(cell) > 2 and guessable(cell))
    if name.endswith("date"):
        return date_readings, lambda cell: name == "date" and not number_readings(cell)
    options = field.options if isinstance(field, Choice) else {}
    if classes := target.classes if target and not target.numeric else options:
        recognised = among(classes)  # but many a column holds yes and no
        return is_word, lambda c: len(c) > 1 and fold(c) not in NEGATIONS and recognised(c)
    if target or name in NUMBERS or isinstance(field, Number):
        return lambda cell: _is_number(cell, name), never
    if isinstance(field, Files):
        alone = sum(isinstance(each, Files) for each in task.form) == 1
        suffixes = _SUFFIXES.get(name, PICTURE_SUFFIXES)
        return lambda cell: file_name(cell).endswith(suffixes), lambda cell: alone
    return is_word, never


def _is_number(cell: str, name: str) -> bool:
    values, quantity = number_readings(cell.split()[0]).values(), NUMBERS.get(name)
    if quantity is None:
        return bool(values)
    return any(not quantity.fault(abs(each) if quantity.magnitude else each) for each in values)


def _names_file(cell: str) -> bool:
    return posixpath.splitext(file_name(cell))[1] in (*PICTURE_SUFFIXES, SCAN_SUFFIX)
