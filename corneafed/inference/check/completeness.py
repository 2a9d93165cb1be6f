"""What an export seems to lack: cases that are left out, inputs, and rows for its pictures."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from corneafed.common.text import quote
from corneafed.cornea.topography import MAPS
from corneafed.data.cases import column_of
from corneafed.data.exports.export import Export, Finding
from corneafed.data.exports.files import PICTURE_SUFFIXES, SCAN_SUFFIX, file_name
from corneafed.devices.casia2.scan import SCAN
from corneafed.tasks.base import Task

# A task's other inputs are extras, which many honest exports lack.
_USUAL_INPUTS = (*MAPS, "kmax", "thinnest", "age")
_SHOWN = 8


def mostly_left_out(export: Export) -> tuple[list[Finding], list[Finding]]:
    """The problem if most images are of no use, or else the warning if most cases are left out.

    Short follow-up or a site's own exclusions can rightly leave out most, so they stop nothing.
    """
    origin, read = export.folder.name, len(export.cases) + len(export.faulty)
    if not export.cases:  # the reader has said so
        return [], []
    if len(useless := [each for each in export.left_out if each.case]) > read:
        cause = (
            f"{len(useless)} of {len(useless) + read} are left out because {useless[0].reason}. "
            "Look at them on `corneafed check`'s page, and correct the site file's settings for "
            "the device; if they are truly bad, fill their `exclude`"
        )
        return [Finding(origin, cause)], []
    if len(export.left_out) > read:
        reasons = Counter(each.reason for each in export.left_out).most_common()
        counts = "; ".join(f"{reason}: {count}" for reason, count in reasons)
        total = len(export.left_out) + read
        return [], [Finding(origin, f"{len(export.left_out)} of {total} are left out ({counts})")]
    return [], []


def absent_inputs(task: Task, export: Export) -> Iterator[Finding]:
    """A warning for usual inputs that no case has, and that its maps do not give either."""
    had = {column_of(name) for case in export.cases for name in case.numbers}
    usual = [*(name for name in _USUAL_INPUTS if name in task.inputs), *task.added.inputs]
    absent = [name for name in dict.fromkeys(usual) if name not in had]
    for case in export.cases:
        if absent := [name for name in absent if not case.has(name)]:
            computed = task.measurements(case) if case.derived and {*absent} - {*MAPS} else {}
            absent = [name for name in absent if name not in computed]
    if absent and export.cases:
        cause = f"no case has {' or '.join(absent)}"
        if export.header and export.header.unread:
            cause += (
                f". The columns that are not read are {_listed(export.header.unread)}; "
                "if one holds it, rename it or set `columns`"
            )
        yield Finding(export.folder.name, cause)


def unnamed_files(task: Task, export: Export) -> Iterator[Finding]:
    """A warning for pictures or scans in the export's folder that no row names."""
    if export.named is None:
        return
    suffixes = (SCAN_SUFFIX,) if SCAN in task.inputs else PICTURE_SUFFIXES
    # A row may give more of a path than the export has, if it was moved, or only the end of one.
    endings = {ending for name in export.named for ending in _endings(name)}
    unnamed = []
    for folder, folders, names in os.walk(export.folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        within = Path(folder).relative_to(export.folder).as_posix()
        for name in names:
            if name.lower().endswith(suffixes) and not name.startswith("."):
                key = file_name(path := f"{within}/{name}".removeprefix("./"))
                if key not in endings and export.named.isdisjoint(_endings(key)):
                    unnamed.append(path)
    if unnamed:
        kind = "scans" if SCAN in task.inputs else "pictures"
        cause = f"no row names {len(unnamed)} of its {kind}, so they are not used"
        yield Finding(export.folder.name, f"{cause}: {_listed(sorted(unnamed))}")


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return ", ".join(map(quote, names[:_SHOWN])) + more
