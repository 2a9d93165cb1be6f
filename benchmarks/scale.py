"""Time and peak memory of each command, on a synthetic export of usual size and of ten times that.

python -m benchmarks.scale [KIND...] [--sizes 1 10] [--keep FOLDER]

Each step is a process of its own. Neither figure should grow faster than the export.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.cost import CORNEAFED, cost_of
from benchmarks.large_exports import KINDS

Step = tuple[str, list[str | Path], str]  # its name, its command, and which cache it uses


def commands(task: str, site: Path, out: Path) -> Iterator[Step]:
    """The steps that use the command line."""
    simulate, model = [CORNEAFED, "simulate", task, "--data", site, "--out"], out / "run"
    yield "check", [CORNEAFED, "check", task, site, "--out", out / "check.html"], "first"
    yield "simulate, cold", [*simulate, model], "first"
    yield "simulate, warm", [*simulate, out / "warm"], "first"
    # Another split, which exposes any cost that grows faster than a site's patient count.
    yield "simulate, one site", [*simulate, out / "alone", "--sites", "1"], "first"
    yield "simulate, private", [*simulate, out / "private", "--epsilon", "3"], "first"
    yield "predict, cold", [CORNEAFED, "predict", model, site, "--out", out / "rows.csv"], "second"
    yield "evaluate", [CORNEAFED, "evaluate", model, site, "--out", out / "scored"], "second"


def calls(task: str, site: Path, out: Path) -> Iterator[Step]:
    """The steps that use the Python API. They run after `commands`, with warm caches."""

    def call(name: str, *arguments: str | Path) -> list[str | Path]:
        program = f"import corneafed, sys; corneafed.{name}(*sys.argv[1:])"
        return [sys.executable, "-P", "-c", program, *arguments]

    yield "check()", call("check", task, site), "first"
    yield "simulate()", call("simulate", task, site, out / "again"), "first"
    yield "predict()", call("predict", out / "run", site), "second"
    yield "evaluate()", call("evaluate", out / "run", site, out / "scored again"), "second"


def measure(kind: str, times: float, site: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="scale-") as temporary:
        given = KINDS[kind].task, site, Path(temporary)
        for name, command, cache in (*commands(*given), *calls(*given)):
            cost = cost_of(command, Path(temporary, cache))
            figures = f"{cost.seconds:7.1f} s {cost.peak_bytes / 1e6:6.0f} MB"
            print(f"{kind:12}{times:3g}×  {name:20}{figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"any of {', '.join(KINDS)}")
    parser.add_argument("--sizes", nargs="+", type=float, default=[1, 10], help="times the usual")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the exports for next time")
    options = parser.parse_args()
    if unknown := set(options.kinds) - set(KINDS):
        parser.error(f"no export is called {min(unknown)}; there are {', '.join(KINDS)}")

    with tempfile.TemporaryDirectory(prefix="exports-") as temporary:
        root = options.keep or Path(temporary)
        with ProcessPoolExecutor() as pool:  # all are written before anything is timed
            sites = {
                (kind, times): pool.submit(KINDS[kind].write, root / f"{kind}-{times:g}", times)
                for kind in options.kinds or KINDS
                for times in options.sizes
            }
        for (kind, times), site in sites.items():
            measure(kind, times, site.result())


if __name__ == "__main__":
    main()
