"""`check --values`: every number that was read or measured, a row for each case."""

from pathlib import Path

from corneafed.common.files import OWNER_ONLY, restrict_to_owner
from corneafed.data.exports.csv_output import write_csv
from corneafed.inference.check.inspection import Inspection

_DECIMALS = 3


def write_values(inspection: Inspection, path: Path) -> None:
    """Writes a file that only its owner can read.

    An index that a case has from its sheet, a table or its screen is given as it is. The column
    `computed` names those that were worked out from its maps instead.
    """
    task, cases = inspection.task, inspection.export.cases
    measured = [task.measurements(case) for case in cases]
    numbers = [{**own, **case.numbers} for case, own in zip(cases, measured, strict=True)]
    present = dict.fromkeys(name for row in numbers for name in row)
    names = [
        *(n for n in task.inputs if n in present),
        *(n for n in present if n not in task.inputs),
    ]
    rows = (
        [
            *(case.id, case.patient, case.eye, case.date),
            *(round(row[name], _DECIMALS) if name in row else None for name in names),
            " ".join(name for name in task.inputs if name in own and name not in case.numbers),
        ]
        for case, own, row in zip(cases, measured, numbers, strict=True)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(OWNER_ONLY)
    restrict_to_owner(path)  # Windows ignores the mode
    write_csv(path, ["case", "patient", "eye", "date", *names, "computed"], rows)
