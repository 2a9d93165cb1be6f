"""The share of cases that each task's default model answers: good ones, and wrong ones by kind.

Run `python -m benchmarks.answered [SCENARIO ...]`. Keratoconus and ulcer train on public data, and
the other tasks on synthetic data. Wrong cases have pictures only, unless their kind is of numbers.
"""

import argparse
import csv
import json
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

import corneafed
from benchmarks.held_out import DATA, read_exams
from benchmarks.targets import Line, print_table
from benchmarks.wrong_pictures import HELD_BACK, OTHER_MAPS, Spoil, spoilers
from corneafed.common.errors import InputError
from corneafed.cornea.topography import MAPS
from corneafed.data.exports.csv_output import write_csv
from corneafed.simulation.synthetic import esi, keratoconus, progression, staging

Rows = Sequence[Mapping[str, object]]
_WRONG = 12  # cases of each kind
_GOOD = 0.98


@dataclass
class Trial:
    """One trained model, and a folder in which to write exports for it."""

    name: str
    task: str
    folder: Path
    kinds: Mapping[str, Spoil]

    def train(self, export: Path, **settings: object) -> None:
        corneafed.simulate(self.task, self._site(export, settings), self.folder / "run", sites=1)

    def good(self, kind: str, export: Path, **settings: object) -> Line:
        answered, cases = self._answered(export, settings)
        met = answered >= _GOOD * cases
        return Line(f"{self.name}: {kind}", f"{answered} of {cases}", target="98%", met=met)

    def wrong(self, kind: str, export: Path, **settings: object) -> Line:
        try:
            answered, cases = self._answered(export, settings)
        except InputError as error:
            cause = str(error).splitlines()[-1].strip().split(": ", 1)[-1]
            return Line(f"{self.name}: {kind}", "refused", "", "", "none", True, cause)
        return Line(f"{self.name}: {kind}", f"{answered} of {cases}", "", "", "none", not answered)

    def spoilt(
        self, good: Path, columns: Sequence[str], *but: str, **settings: object
    ) -> Iterator[Line]:
        """A line for each kind of wrong picture, except those in `but`."""
        for kind in (each for each in self.kinds if each not in but):
            export, rows = self.export(), []
            for index, row in enumerate(_rows(good)[:_WRONG]):
                rows.append({column: f"{index}_{column}.png" for column in columns})
                for number, column in enumerate(columns, index * len(columns)):
                    image = Image.open(good / row[column]).convert("RGB")
                    wrong = self.kinds[kind](image, column, number)
                    wrong.thumbnail((640, 640))
                    wrong.save(export / rows[-1][column], compress_level=1)
            yield self.wrong(kind, _sheet(export, rows), **settings)

    def moved(self, good: Path, sources: Sequence[str], most: int | None = _WRONG) -> Path:
        """An export in which the columns of `MAPS` hold the maps of `sources`."""
        export, rows = self.export(), []
        for row in _rows(good)[:most]:
            rows.append(
                {to: _copy(good / row[of], export) for to, of in zip(MAPS, sources, strict=True)}
            )
        return _sheet(export, rows)

    def export(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def _answered(self, export: Path, settings: Mapping[str, object]) -> tuple[int, int]:
        table = corneafed.predict(self.folder / "run", self._site(export, settings))
        return table.votes.withheld.count(None), len(table.rows) + len(table.left_out)

    def _site(self, export: Path, settings: Mapping[str, object]) -> Path:
        exports = {self.task: {"export": str(export), **settings}}
        (file := self.export() / "site.yaml").write_text(
            json.dumps({"name": "a", "exports": exports})
        )
        return file


def _rows(export: Path) -> list[dict[str, str]]:
    with (export / "cases.csv").open(encoding="utf-8-sig") as sheet:
        return list(csv.DictReader(sheet))


def _sheet(export: Path, rows: Rows) -> Path:
    cells = ([f"case {number}", *row.values()] for number, row in enumerate(rows))
    write_csv(export / "cases.csv", ["case", *rows[0]], cells)
    return export


def _copy(file: Path, folder: Path) -> str:
    (folder / file.name).write_bytes(file.read_bytes())
    return file.name


def _real(trial: Trial, data: Path) -> Path:
    training, held_out = read_exams(trial.task, data).hold_out()
    trial.train(training.write(trial.folder / "training"))
    return held_out.write(trial.folder / "good")


def _synthetic(
    trial: Trial, write: Callable[..., dict[str, object]], hospital: int, patients: int
) -> tuple[Path, dict[str, object]]:
    training, good = trial.folder / "training", trial.folder / "good"
    settings = write(training, hospital=hospital, patients=patients, seed=0)
    trial.train(training, **settings)
    write(good, hospital=hospital, patients=40, seed=1)
    return good, settings


def _misplaced_maps(trial: Trial, good: Path) -> Iterator[Line]:
    sagittal, thickness, front, back = MAPS
    yield trial.wrong(
        "elevations exchanged", trial.moved(good, (sagittal, thickness, back, front), None)
    )
    yield trial.wrong("each map one box on", trial.moved(good, (back, sagittal, thickness, front)))
    yield trial.wrong("one map in every box", trial.moved(good, (sagittal,) * 4))


def _keratoconus(trial: Trial, data: Path) -> Iterator[Line]:
    good = _real(trial, data)
    yield trial.good("held out", good)
    yield trial.good("other hospitals' screens", data / "pentacam-screens")
    trial.kinds = {**trial.kinds, **OTHER_MAPS}
    yield from trial.spoilt(good, MAPS, "Pentacam maps")
    yield from _misplaced_maps(trial, good)


def _unnumbered(trial: Trial, data: Path) -> Iterator[Line]:
    """A site whose crops print no numbers, which leaves only the shapes of its maps."""
    good, _ = _synthetic(trial, keratoconus.write, hospital=14, patients=100)
    yield trial.good("held out", good)
    trial.kinds = OTHER_MAPS
    yield from trial.spoilt(good, MAPS)
    yield from _misplaced_maps(trial, good)


def _progression(trial: Trial, data: Path) -> Iterator[Line]:
    good, _ = _synthetic(trial, progression.write, hospital=0, patients=80)
    visits = [row for row in _rows(good) if row["back_elevation"]]
    columns = ("age", "sex", "kmax", "k1", "k2", "thinnest", "back_elevation")
    (good / "cases.csv").unlink()
    yield trial.good("held out", _sheet(good, [{c: row[c] for c in columns} for row in visits]))
    trial.kinds = {**trial.kinds, **OTHER_MAPS}
    yield from trial.spoilt(good, ["back_elevation"], "Pentacam maps")
    ages = [{"age": 15 + 3 * number} for number in range(_WRONG)]
    yield trial.wrong("an age alone", _sheet(trial.export(), ages))
    absurd = [{**row, "k1": 60, "k2": 44, "kmax": 40, "thinnest": 480} for row in ages]
    yield trial.wrong("K1 60, K2 44, Kmax 40", _sheet(trial.export(), absurd))


def _ulcer(trial: Trial, data: Path) -> Iterator[Line]:
    good = _real(trial, data)
    yield trial.good("held out", good)
    yield from trial.spoilt(good, ["image"], "fluorescein photos")


def _staging(trial: Trial, data: Path) -> Iterator[Line]:
    good, _ = _synthetic(trial, staging.write, hospital=0, patients=70)
    yield trial.good("held out", good)
    yield trial.good("real close-ups", data / "white-light-eyes")
    yield trial.good("real close-ups, `cropped`", data / "white-light-eyes", cropped=True)
    yield from trial.spoilt(good, ["image"], "portraits", "white-light eyes", "left third only")
    trial.name += ", `cropped`"
    yield from trial.spoilt(good, ["image"], "white-light eyes", cropped=True)


def _esi(trial: Trial, data: Path) -> Iterator[Line]:
    good, settings = _synthetic(trial, esi.write, hospital=1, patients=60)
    yield trial.good("held out", good, **settings)
    scans = sorted(good.rglob("*.3dv"))
    for kind in ("blank", "noise", "portraits", "Pentacam maps"):
        for number, scan in enumerate(scans):  # each frame becomes that picture
            picture = trial.kinds[kind](Image.new("RGB", (64, 64)), "", number).convert("L")
            frame = np.asarray(picture.resize((esi.SMALL.width, esi.SMALL.height)), "<u2").T * 257
            scan.write_bytes(np.resize(frame, scan.stat().st_size // 2).tobytes())
        yield trial.wrong(f"{kind} as a scan", good, **settings)


_SCENARIOS = {
    "keratoconus": ("keratoconus", _keratoconus),
    "unnumbered": ("keratoconus", _unnumbered),
    "progression": ("progression", _progression),
    "ulcer": ("ulcer", _ulcer),
    "staging": ("staging", _staging),
    "esi": ("esi", _esi),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=[*_SCENARIOS], help=", ".join(_SCENARIOS))
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--held-back", action="store_true", help="add the kinds in `HELD_BACK`")
    options = parser.parse_args()
    kinds = spoilers(options.data)
    if options.held_back:
        kinds |= HELD_BACK
    lines = []
    for name in options.scenarios:
        task, scenario = _SCENARIOS[name]
        with tempfile.TemporaryDirectory() as folder:
            lines += scenario(Trial(name, task, Path(folder), kinds), options.data)
    print_table(lines)


if __name__ == "__main__":
    main()
