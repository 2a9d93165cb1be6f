"""Drafts a site file from the guesses of `check`."""

from pathlib import Path
from typing import Any, cast

from corneafed.client.site_file import load_site_file
from corneafed.common.text import printable, quote
from corneafed.common.yaml_file import read_yaml, yaml_text
from corneafed.data.exports.settings import Choices, ExportSettings
from corneafed.inference.check.guesses import Guesses

_NO_NAME = "My hospital"
_PREAMBLE = (
    "A draft, with guesses at what your sheet's headers and words mean. Check each, correct it,",
    "and fill in each null. Then delete the line `unconfirmed`: until you do, nothing will use it.",
)


def draft(task: str, guesses: Guesses, *, export: Path, site_file: Path | None = None) -> str:
    """The text of a site file that adds the guesses to `site_file`, marked as unconfirmed.

    `export` is for a task that the file lacks. Paths are absolute, so that it can be kept anywhere.
    """
    data: dict[str, Any] = {"name": _NO_NAME, "exports": {}}
    if site_file:
        exports = load_site_file(site_file).exports  # which also validates it
        data = cast(dict[str, Any], read_yaml(site_file))
        for other, own in exports.items():
            data["exports"][other]["export"] = str(own.export.absolute())
    before = data["exports"].get(task, {"export": str(export.absolute())})
    entry: dict[str, Any] = {"unconfirmed": None, **before} | {"unconfirmed": "true"}
    data["exports"][task] = entry
    _add(entry, guesses.choices)
    notes = []
    unguessed = [each.column for each in guesses.columns if each.needed and not each.header]
    for column in guesses.columns:
        if column.header and not column.settled:
            cells = ", ".join(map(quote, guesses.headers[column.header][:3]))
            notes.append(f"{column.column} is {quote(column.header)}, {column.reason}: {cells}")
    if unguessed:
        notes.append(f"no header looks like {', '.join(unguessed)}; add what you have to `columns`")
    for word in guesses.words:
        said = f"{word.column} {quote(word.word)} (rows: {word.rows})"
        if word.meaning:
            notes.append(f"{said} is {word.meaning}, {word.reason}")
        else:
            notes.append(f"{said} could be any of {', '.join(word.meanings)}")
            own = entry.setdefault("words", {}).setdefault(word.column, {})
            own.setdefault(word.word, None)
    for exclusion in guesses.exclusions:
        notes.append(f"{quote(exclusion.header)} could be any of {', '.join(exclusion.roles)}")
    for name, codes in guesses.codes.items():
        notes.append(f"in {name}, {' or '.join(codes)} stands for no value; if not, write []")
    comments = (*_PREAMBLE, *(f"  {printable(note)}" for note in notes))
    return "".join(f"# {line}\n" for line in comments) + yaml_text(data)


def _add(entry: dict[str, Any], choices: Choices) -> None:
    keys = set(Choices.model_fields)
    before = ExportSettings(export=Path(), **{key: entry[key] for key in keys & entry.keys()})
    after = choices.applied_to(before).model_dump(mode="json", include=keys)
    entry |= {key: value for key, value in after.items() if value}
