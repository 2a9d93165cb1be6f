"""Rewords the readers' messages, which speak of sheets and settings, for someone at the page."""

import re
from collections.abc import Sequence

from corneafed.data.form import Field, Files

_REWORDED = (
    (r"^This exam cannot be used as it is:$", ""),
    (r"^(This exam|exam): ", ""),
    (r"it has no (.*); add one, or fill `exclude`", r"it has nothing that the model reads"),
    (
        r"neither the sheet nor the scan's \.xpf says which eye it is",
        "choose the eye: the .xpf omits it",
    ),
    (
        r"which must lie beside the scan,.*",
        "which belongs to the scan, is missing: give both together",
    ),
    (
        r"(_(?:CUR|ELE|PAC)\.CSV) is missing.*",
        r"\1 is missing: give all three matrix files together",
    ),
    (
        r"[;,.] (?:or )?(?:[Ss]et|add it to|correct) `(\w+)`.*",
        r". A site file (--site) can set `\1`",
    ),
    (r"^(Too little of this exam can be used) \(.*", r"\1"),  # the page lists the inputs itself
    (r"give their `scales` in the site file", "start this page with a --site file of their scales"),
    (r"^The model needs at least one of these:", "Too little was given. The model reads these:"),
    (r"its eye is (O[DS]), but its screen says", r"the eye is set to \1, but the screen says"),
    (r"^This exam is left out: ", "This exam cannot be used: "),
)


def for_the_page(message: str, form: Sequence[Field]) -> list[str]:
    """The message as sentences, with boxes named by their labels."""
    sentences = []
    for line in map(str.strip, message.splitlines()):
        for pattern, words in _REWORDED:
            line = re.sub(pattern, words, line)
        if line:
            sentences.append(_sentence(line, form))
    return sentences


def _sentence(line: str, form: Sequence[Field]) -> str:
    labels = {field.column: field.label for field in form}
    # The column names in a list of inputs, or in a remark about one.
    if listed := re.fullmatch(r"(.* these: )(.*)\.", line):
        line = listed[1] + ", ".join(labels.get(each, each) for each in listed[2].split(", "))
    line = re.sub(r"\b(front|back)_elevation(?= )", r"\1 elevation", line)
    for field in form:
        if isinstance(field, Files):  # each box's files lie in a folder of its name
            line = re.sub(rf"(^| ){field.column}[/\\]", rf"\1{field.label}: ", line)
        else:
            line = re.sub(rf"^{field.column}(?= ['\d-])", field.label, line)
    # A file's name keeps its case.
    line = line if re.match(r"\S+\.\w", line) else line[0].upper() + line[1:]
    return line if line.endswith((".", "?")) else f"{line}."
