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
from benchmarks.held_out import DATA, Exams, HeldOutScores, read_exams
from benchmarks.stock import deployment, private_head
from benchmarks.stock import training as stock
from benchmarks.targets import Line, print_table
from corneafed.common.errors import CorneafedError
from corneafed.features.hardware import hardware

T = TypeVar("T")

TIMED_ROUNDS = 2  # of the stock recipe, without --full


@dataclass
class TaskSplit:
    """One task's training and held-out exams, and the runs on them that several rows share."""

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
    def scores(self) -> dict[str, HeldOutScores]:
        self.warm_up()
        return ours.held_out_scores(self.folder / "cold", self.scored, self.folder)

    @cached_property
    def stock_rounds(self) -> list[stock.Round]:
        return _shown(stock.deployed(self.training, self.scored, rounds=self.rounds))

    def simulate(self, out: str, *options: str, cache: str) -> float:
        """Run `corneafed simulate` in a new process, and return its seconds."""
        command = [CORNEAFED, "simulate", self.training.task, "--data", self.export, *options]
        return cost_of([*command, "--out", self.folder / out], self.folder / cache).seconds

    def warm_up(self) -> None:
        """Do the cold run if it is not done yet, which fills the feature cache."""
        _ = self.cold_seconds


@dataclass
class Measurements:
    """Measures the table. Each name in `ROWS` is a method that yields its lines."""

    data: Path
    scratch: Path
    full: bool

    @cached_property
    def keratoconus(self) -> TaskSplit:
        return self._split("keratoconus", stock.ROUNDS if self.full else TIMED_ROUNDS)

    def cold(self) -> Iterator[Line]:
        split = self.keratoconus
        rounds = split.stock_rounds
        total = rounds[-1].ended + (stock.ROUNDS - len(rounds)) * rounds[-1].seconds
        what = "keratoconus, cold cache"
        yield Line.lower(what, split.cold_seconds, total, "s", 100, self._scaling)
        networked = split.simulate("networked", "--network", cache="second-cache")
        ratio = f"{total / networked:.1f}×"
        yield Line("  the same with --network", f"{networked:.1f} s", result=ratio)

    def accuracy(self) -> Iterator[Line]:
        what, split = "keratoconus, balanced accuracy", self.keratoconus
        our_figure = split.scores["diagnosis"].balanced_accuracy
        if not self.full:
            note = f"Stock has no accuracy here: it needs all {stock.ROUNDS} rounds (FULL=1)."
            yield Line(what, f"{our_figure:.3f}", "not run", target="+0.05", note=note)
            return
        stock_by_round = [each.scores["diagnosis"].balanced_accuracy for each in split.stock_rounds]
        note = (
            f"On {len(split.scored.cases)} held-out exams, after stock's last round. "
            f"Its best round scored {max(stock_by_round):.3f}."
        )
        yield Line.ahead(what, our_figure, stock_by_round[-1], 0.05, note)

    def traffic(self) -> Iterator[Line]:
        split = self.keratoconus
        our_figure = max(ours.payload_bytes("keratoconus", split.export, split.folder / "metered"))
        moved = [statistics.mean(r.sent) + statistics.mean(r.received) for r in split.stock_rounds]
        stock_figure = statistics.mean(moved) * stock.ROUNDS
        note = f"Payloads, without HTTP's framing; corneafed's busiest site. {self._scaling}"
        yield Line.lower(
            "sent and received per site", our_figure / 1e6, stock_figure / 1e6, "MB", 100, note
        )

    def warm(self) -> Iterator[Line]:
        self.keratoconus.warm_up()
        seconds = self.keratoconus.simulate("warm", cache="cache")
        yield Line.within("keratoconus, warm cache", seconds, 10)

    def ulcer(self) -> Iterator[Line]:
        split = self._split("ulcer", stock.ROUNDS)
        rate = stock.RATES["ulcer"]
        rounds = _shown(
            stock.in_process(split.training, split.scored, rounds=split.rounds, rate=rate)
        )
        for target, margin in {"pattern": 0.10, "type": 0.07}.items():
            aucs = [each[target].auc for each in rounds]
            note = (
                f"On {len(split.scored.cases)} held-out photos. Stock's best round on them was "
                f"{aucs.index(max(aucs)) + 1} of {len(aucs)}; its last scored {aucs[-1]:.3f}."
            )
            our_figure = split.scores[target].auc
            yield Line.ahead(f"ulcer {target}, AUC", our_figure, max(aucs), margin, note)

    def overhead(self) -> Iterator[Line]:
        our_figure = statistics.median(round_overhead.empty_exchanges()[1])
        _, *later = _shown(deployment.run_app("echo", [{}] * round_overhead.SITES, {}, rounds=4))
        stock_figure = statistics.median(each["seconds"] for each in later)
        note = f"Medians, with {round_overhead.SITES} sites. The stock app imports torch."
        yield Line.lower("empty networked round", our_figure, stock_figure, "s", 13, note)

    def finetune(self) -> Iterator[Line]:
        (device, dtype), (plain, our_figure) = hardware(), training.throughput()
        note = f"ResNet-18 on {device}: {dtype} against a plain float32 loop."
        target = 2.5 if device.type == "cpu" else 2
        yield Line.higher("fine-tuning throughput", our_figure, plain, "images/s", target, note)

    def private(self) -> Iterator[Line]:
        exams = read_exams("keratoconus", self.data)
        epsilon, seeds = private_head.EPSILON, private_head.SEEDS
        runs = [privacy.one_split(exams, seed, [epsilon]) for seed in seeds]
        prior, our_auc = np.mean(runs, axis=0)[:, 0]
        by_rate = private_head.mean_aucs(exams, epsilon, seeds)
        note = (
            f"Means of {len(seeds)} splits. Opacus has the best of {len(by_rate)} rates on the "
            f"scored exams. With no patient data at all, corneafed's method scores {prior:.3f}."
        )
        yield Line.ahead(
            f"private AUC at ε = {epsilon:g}", our_auc, max(by_rate.values()), 0.05, note
        )

    def help(self) -> Iterator[Line]:
        runs = [cost_of([CORNEAFED, "--help"], self.scratch).seconds for _ in range(5)]
        yield Line.within("corneafed --help", statistics.median(runs), 0.5)

    @property
    def _scaling(self) -> str:
        scaled = f"Stock's total is scaled from {TIMED_ROUNDS} rounds to {stock.ROUNDS}."
        return "" if self.full else scaled

    def _split(self, task: str, rounds: int) -> TaskSplit:
        return TaskSplit(*read_exams(task, self.data).hold_out(), self.scratch / task, rounds)


ROWS = ("cold", "accuracy", "traffic", "warm", "ulcer", "overhead", "finetune", "private", "help")


def _shown(rounds: Iterable[T]) -> list[T]:
    finished = []
    for each in rounds:
        finished.append(each)
        print(f"  stock round {len(finished)}: {each}", file=sys.stderr)
    return finished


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
        measurements = Measurements(options.data, Path(scratch), options.full)
        for row in dict.fromkeys(options.rows or ROWS):
            print(f"Measuring {row}", file=sys.stderr)
            try:
                lines += getattr(measurements, row)()
            except CorneafedError as error:
                print(error, file=sys.stderr)
                lines.append(Line(row, "not measured", note=str(error).splitlines()[0]))
                failed = True
    print_table(lines)
    sys.exit(failed)


if __name__ == "__main__":
    main()
