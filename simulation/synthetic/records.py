"""What every synthetic export shares: its patients, its sheet and its image files."""

import csv
import datetime
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from corneafed.data.cases import Eye
from corneafed.simulation.synthetic.hospitals import SiteProfile

_OPENING_DAY = datetime.date(2019, 1, 1)
_EYES: tuple[Eye, ...] = ("OD", "OS")


@dataclass(frozen=True)
class Patient:
    """A synthetic patient's id and demographics, and which eyes were examined."""

    id: str
    age: int  # at the first visit
    sex: str
    first_visit: datetime.date
    eyes: tuple[Eye, ...]  # those examined

    def row(self, eye: str, *, day: int = 0) -> dict[str, object]:
        """The columns that every task takes, for an exam `day` days after the first visit."""
        date = self.first_visit + datetime.timedelta(days=day)
        return {
            "case": f"{self.id}-{eye}-{date:%Y%m%d}",
            "patient": self.id,
            "eye": eye,
            "date": date.isoformat(),
            "age": self.age + day // 365,
            "sex": self.sex,
        }


def cohort(
    task: str,
    hospital: SiteProfile,
    *,
    patients: int,
    seed: int,
    ages: tuple[int, int] = (14, 55),
    both_eyes: float = 0.6,
) -> Iterator[tuple[Patient, np.random.Generator]]:
    """Yields patients, each with its own generator, so a larger export extends a smaller one."""
    stream = zlib.crc32(f"{task} {hospital.name}".encode())
    for number in range(patients):
        rng = np.random.default_rng([seed, stream, number])
        patient = Patient(
            id=f"{hospital.name.split()[-1]}-{task}-{number + 1:04d}",
            age=round(rng.triangular(ages[0], (3 * ages[0] + ages[1]) / 4, ages[1])),
            sex="FM"[rng.integers(2)],
            first_visit=_OPENING_DAY + datetime.timedelta(days=int(rng.integers(4 * 365))),
            eyes=_EYES if rng.random() < both_eyes else (_EYES[rng.integers(2)],),
        )
        yield patient, rng


def save_image(folder: Path, name: str, image: Image.Image) -> str:
    """Saves a JPEG under `folder`, and returns the relative path to put in the sheet."""
    relative = f"images/{name}.jpg"
    (folder / "images").mkdir(parents=True, exist_ok=True)
    image.save(folder / relative, quality=90)
    return relative


def write_sheet(folder: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Writes `cases.csv`. A column that a row lacks is left blank."""
    folder.mkdir(parents=True, exist_ok=True)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    with (folder / "cases.csv").open("w", newline="", encoding="utf-8") as file:
        sheet = csv.DictWriter(file, columns)
        sheet.writeheader()
        sheet.writerows(rows)
