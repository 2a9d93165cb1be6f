"""How `check` grows from 1,000 exams to 10,000, on synthetic data.

    python -m benchmarks.check

One export is a sheet that names a small map for each exam; the other is the device's index table
beside a label sheet.
"""

import datetime
import tempfile
import time
from pathlib import Path

import numpy as np

from corneafed import api
from corneafed.cornea.drawing import draw
from corneafed.cornea.model import sample_eyes
from corneafed.cornea.topography import Topography, X, Y
from corneafed.inference.check.page import write_page
from corneafed.simulation.synthetic.records import save_image, write_sheet

SIZES = (1_000, 10_000)
HEADER = "Last Name:;First Name:;Pat-ID:;Exam Date:;Exam Time:;Exam Eye:;Status;K Max (Front):;"


def maps(folder, exams):
    """Write an export whose sheet names one small map for each exam."""
    rng = np.random.default_rng(0)
    eyes = (sample_eyes(rng, right=severity, left=0)["OD"] for severity in rng.random(200))
    powers = [Topography.of(eye).sagittal for eye in eyes]
    rows = []
    for number in range(exams):
        tilted = powers[number % len(powers)] + np.tensordot(rng.normal(0, 0.3, 2), [X, Y], 1)
        file = save_image(folder, str(number), draw("sagittal", tilted, size=112))
        rows.append({"patient": number + 1, "sagittal": file, "diagnosis": "normal"})
    write_sheet(folder, rows)


def table(folder, exams):
    """Write an export of the device's index table and a label sheet."""
    write_sheet(
        folder, [{"patient": n + 1, "eye": "OD", "diagnosis": "normal"} for n in range(exams)]
    )
    days = (datetime.date(2020, 1, 1) + datetime.timedelta(n % 999) for n in range(exams))
    rows = [f"N{n};A;{n + 1};{day:%d.%m.%Y};09:00:05;Right;OK;45,2;" for n, day in enumerate(days)]
    (folder / "INDEX-LOAD.CSV").write_text("\n".join([HEADER, *rows]))


def seconds(write, exams):
    """CPU seconds to check the export that `write` makes, and to write its page."""
    with tempfile.TemporaryDirectory() as name:
        write(export := Path(name, "export"), exams)
        start = time.process_time()
        inspection = api.check("keratoconus", export)
        write_page(inspection, Path(name, "check.html"))
        if inspection.total.cases != exams:
            raise SystemExit(f"Only {inspection.total.cases} of {exams} exams were read.")
        return time.process_time() - start


if __name__ == "__main__":
    for write in (maps, table):
        seconds(write, 50)  # imports
        small, large = (seconds(write, exams) for exams in SIZES)
        print(
            f"{write.__name__}: {small:.2f} s, then {large:.2f} s of CPU: {large / small:.1f} times"
        )
