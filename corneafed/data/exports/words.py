"""What a site's own words mean, for the classes of one job."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from corneafed.common.errors import InputError
from corneafed.common.text import fold, nearest, quote, suggestion
from corneafed.data.cases import Target
from corneafed.data.exports.rows import Words
from corneafed.data.exports.settings import UNKNOWN, ExportSettings

Settings = TypeVar("Settings", bound=ExportSettings)

_FIXED = ("eye", "sex")  # no job changes their meanings
_TYPO_SIMILARITY = 0.8


def site_words(settings: ExportSettings, column: str, usual: Mapping[str, Any]) -> Words[Any]:
    """The `usual` words of a column, and the site's own, each with its first meaning that fits.

    A word whose meanings are all other jobs' classes is a problem only of the rows that use it.
    """
    folded = {UNKNOWN: None} | {fold(word): meaning for word, meaning in usual.items()}
    own, foreign = {}, {}
    for word, meanings in settings.meanings(column).items():
        if fitting := [each for each in map(fold, meanings) if each in folded]:
            own[word] = folded[fitting[0]]
        elif column in _FIXED:
            known = [each for each in dict.fromkeys(usual.values()) if each]
            raise InputError(no_such_meaning(column, word, meanings[0], known))
        else:
            foreign[word] = meanings[0]
    return Words({**usual, **own}, foreign)


def no_such_meaning(column: str, word: str, meaning: str, known: Sequence[str]) -> str:
    return (
        f"`words: {column}:` gives {quote(word)} the meaning {quote(meaning)}, "
        f"which is not one of {', '.join(known)}{suggestion(meaning, known)}"
    )


def refuse_words(settings: ExportSettings, columns: Iterable[str]) -> None:
    """Raise `InputError` if `words` names one of these columns, which hold no words."""
    if not (named := [name for name in columns if settings.words.get(name)]):
        return
    cause = f"`words` has no effect on {', '.join(named)}: it is for classes and categories"
    codes = {
        name: [word for word, meanings in settings.meanings(name).items() if UNKNOWN in meanings]
        for name in named
    }
    if lists := ", ".join(f"{name}: [{', '.join(own)}]" for name, own in codes.items() if own):
        raise InputError(f"{cause}. In its place, write `missing: {{{lists}}}`")
    raise InputError(f"{cause}. Remove it there, and list any codes for no value under `missing`")


def for_targets(settings: Settings, targets: Sequence[Target], own: Sequence[Target]) -> Settings:
    """Return settings under which a class that the job has dropped leaves a case unlabelled.

    A job has dropped classes if all of its own are among the task's `own`, or among the meanings
    of the site's words. A job that brings a new class may have renamed or merged the others, so
    it drops none.
    """
    refuse_words(settings, (target.name for target in (*targets, *own) if target.numeric))
    words = dict(settings.words)
    for target in (each for each in targets if not each.numeric):
        meanings, classes = settings.meanings(target.name), set(map(fold, target.classes))
        standard = {fold(c) for each in own if each.name == target.name for c in each.classes}
        meant = {fold(each) for listed in meanings.values() for each in listed}
        dropped = standard - classes if classes <= standard else set()
        if classes <= meant:
            dropped |= {each for each in meant if not nearest(each, classes, _TYPO_SIMILARITY)}
        if dropped := dropped - {UNKNOWN}:
            words[target.name] = dict.fromkeys(sorted(dropped), UNKNOWN) | {
                word: (*listed, UNKNOWN) if set(map(fold, listed)) <= dropped else listed
                for word, listed in meanings.items()
            }
    return settings.model_copy(update={"words": words})
