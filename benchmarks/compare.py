"""corneafed against stock Flower and Opacus, on the same exams, sites and machine.

python -m benchmarks.compare [ROW...] [--full] [--data FOLDER]

Run it on an idle machine. Every figure is measured afresh.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from benchmarks import ours, privacy, round_overhead, training
from benchmarks.cost import CORNEAFED, cost_of
from benchmarks.held_out import DATA, Exams, Scores, read_exams
from benchmarks.stock import deployment, private_head
from benchmarks.stock import training as stock
from benchmarks.targets import Line, print_table
from corneafed.common.errors import CorneafedError
from corneafed.features.hardware import hardware

T = TypeVar("T")

TIMED_ROUNDS = 2  # of the stock recipe, without --full


@dataclass
class Trial:
    """One task's split, and the runs on it that several rows share."""

    training: Exams
    scored: Exams
    folder: Path
    rounds: int

    @cached_property
    def export(self) -> Path:
        return self.training.write(self.folder / "export")

    @cached_property
    def cold_seconds(self) -> float:
        return self.simulate("cold", cache="cache")

    @cached_property
    def scores(self) -> dict[str, Scores]:
        self.warm_up()
        return ours.held_out_scores(self.folder / "cold", self.scored, self.folder)

    @cached_property
    def stock_rounds(self) -> list[stock.Round]:
        return _shown(stock.deployed(self.training, self.scored, rounds=self.rounds))

    def simulate(self, out: str, *options: str, cache: str) -> float:
        command = [CORNEAFED, "simulate", self.training.task, "--data", self.export, *options]
        return cost_of([*command, "--out", self.folder / out], self.folder / cache).seconds

    def warm_up(self) -> None:
        _ = self.cold_seconds


@dataclass
class Comparison:
    data: Path
    scratch: Path
    full: bool

    @cached_property
    def keratoconus(self) -> Trial:
        return self._trial("keratoconus", stock.ROUNDS if self.full else TIMED_ROUNDS)

    def cold(self) -> Iterator[Line]:
        trial = self.keratoconus
        rounds = trial.stock_rounds
        total = rounds[-1].ended + (stock.ROUNDS - len(rounds)) * rounds[-1].seconds
        what = "keratoconus, cold cache"
        yield Line.lower(what, trial.cold_seconds, total, "s", 60, self._scaling)
        networked = trial.simulate("networked", "--network", cache="second-cache")
        ratio = f"{total / networked:.1f}×"
        yield Line("  the same with --network", f"{networked:.1f} s", result=ratio)

    def accuracy(self) -> Iterator[Line]:
        what, trial = "keratoconus, balanced accuracy", self.keratoconus
        own = trial.scores["diagnosis"].balanced_accuracy
        if not self.full:
            note = f"Stock has no accuracy here: it needs all {stock.ROUNDS} rounds (FULL=1)."
            yield Line(what, f"{own:.3f}", "not run", target="+0.05", note=note)
            return
        theirs = [each.scores["diagnosis"].balanced_accuracy for each in trial.stock_rounds]
        note = (
            f"On {len(trial.scored.cases)} held-out exams, after stock's last round. "
            f"Its best round scored {max(theirs):.3f}."
        )
        yield Line.ahead(what, own, theirs[-1], 0.05, note)

    def traffic(self) -> Iterator[Line]:
        trial = self.keratoconus
        own = max(ours.payload_bytes("keratoconus", trial.export, trial.folder / "metered"))
        moved = [statistics.mean(r.sent) + statistics.mean(r.received) for r in trial.stock_rounds]
        theirs = statistics.mean(moved) * stock.ROUNDS
        note = f"Payloads, without HTTP's framing; corneafed's busiest site. {self._scaling}"
        yield Line.lower("sent and received per site", own / 1e6, theirs / 1e6, "MB", 100, note)

    def warm(self) -> Iterator[Line]:
        self.keratoconus.warm_up()
        seconds = self.keratoconus.simulate("warm", cache="cache")
        yield Line.within("keratoconus, warm cache", seconds, 10)

    def ulcer(self) -> Iterator[Line]:
        trial = self._trial("ulcer", stock.ROUNDS)
        rate = stock.RATES["ulcer"]
        rounds = _shown(
            stock.in_process(trial.training, trial.scored, rounds=trial.rounds, rate=rate)
        )
        for target, margin in {"pattern": 0.10, "type": 0.07}.items():
            areas = [each[target].auc for each in rounds]
            note = (
                f"On {len(trial.scored.cases)} held-out photos. Stock's best round on them was "
                f"{areas.index(max(areas)) + 1} of {len(areas)}; its last scored {areas[-1]:.3f}."
            )
            own = trial.scores[target].auc
            yield Line.ahead(f"ulcer {target}, AUC", own, max(areas), margin, note)

    def overhead(self) -> Iterator[Line]:
        own = statistics.median(round_overhead.empty_exchanges()[1])
        _, *later = _shown(deployment.run_app("echo", [{}] * round_overhead.SITES, {}, rounds=4))
        theirs = statistics.median(each["seconds"] for each in later)
        note = f"Medians, with {round_overhead.SITES} sites. The stock app imports torch."
        yield Line.lower("empty networked round", own, theirs, "s", 13, note)

    def finetune(self) -> Iterator[Line]:
        (device, dtype), (plain, own) = hardware(), training.throughput()
        note = f"ResNet-18 on {device}: {dtype} against a plain float32 loop."
        target = 2.5 if device.type == "cpu" else 2
        yield Line.higher("fine-tuning throughput", own, plain, "images/s", target, note)

    def private(self) -> Iterator[Line]:
        exams = read_exams("keratoconus", self.data)
        epsilon, seeds = private_head.EPSILON, private_head.SEEDS
        runs = [privacy.one_split(exams, seed, [epsilon]) for seed in seeds]
        floor, own = np.mean(runs, axis=0)[:, 0]
        theirs = private_head.mean_areas(exams, epsilon, seeds)
        note = (
            f"Means of {len(seeds)} splits. Opacus has the best of {len(theirs)} rates on the "
            f"scored exams. With no patient data at all, corneafed's method scores {floor:.3f}."
        )
        yield Line.ahead(f"private AUC at ε = {epsilon:g}", own, max(theirs.values()), 0.05, note)

    def help(self) -> Iterator[Line]:
        runs = [cost_of([CORNEAFED, "--help"], self.scratch).seconds for _ in range(5)]
        yield Line.within("corneafed --help", statistics.median(runs), 0.5)

    @property
    def _scaling(self) -> str:
        scaled = f"Stock's total is scaled from {TIMED_ROUNDS} rounds to {stock.ROUNDS}."
        return "" if self.full else scaled

    def _trial(self, task: str, rounds: int) -> Trial:
        return Trial(*read_exams(task, self.data).hold_out(), self.scratch / task, rounds)


ROWS = ("cold", "accuracy", "traffic", "warm", "ulcer", "overhead", "finetune", "private", "help")


def _shown(rounds: Iterable[T]) -> list[T]:
    kept = []
    for each in rounds:
        kept.append(each)
        print(f"  stock round {len(kept)}: {each}", file=sys.stderr)
    return kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--full", action="store_true", help="run every stock keratoconus round")
    parser.add_argument("--data", type=Path, default=DATA, help="holds keratoconus/ and ulcer/")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no row is called {min(unknown)}; there are {', '.join(ROWS)}")

    lines, failed = [], False
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        os.environ["CORNEAFED_CACHE"] = str(Path(scratch, "cache"))
        comparison = Comparison(options.data, Path(scratch), options.full)
        for row in dict.fromkeys(options.rows or ROWS):
            print(f"Measuring {row}", file=sys.stderr)
            try:
                lines += getattr(comparison, row)()
            except CorneafedError as error:
                print(error, file=sys.stderr)
                lines.append(Line(row, "not measured", note=str(error).splitlines()[0]))
                failed = True
    print_table(lines)
    sys.exit(failed)


if __name__ == "__main__":
    main()
