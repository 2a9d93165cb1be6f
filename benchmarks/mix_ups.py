"""How often a site is told that its labels seem mixed up: python -m benchmarks.mix_ups

Each seed makes a federation of `benchmarks.coverage` with three classes, but with three sites of
100 patients and six of 15 to 60. In the runs with a fault, the first site has it.
"""

import argparse
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from benchmarks.coverage import FIRST_SEED, Population
from corneafed.common.arrays import Ints
from corneafed.evaluation.analyses.mix_ups import find_mix_up
from corneafed.evaluation.ensemble import ENSEMBLE_PREDICTIONS

LARGE, SMALL = 3, 6
FAULTS: Mapping[str, Callable[[Ints], Ints]] = {
    "none": lambda labels: labels,
    "first and last class swapped": lambda labels: 2 - labels,
    "first two classes swapped": lambda labels: np.array([1, 0, 2])[labels],
    "one class too high": lambda labels: np.minimum(labels + 1, 2),
    "slipped by two rows": lambda labels: np.roll(labels, 2),
}


def _populations(rng: np.random.Generator) -> Iterator[Population]:
    while True:
        sizes = np.array([100] * LARGE + rng.integers(15, 61, SMALL).tolist())
        if len((population := Population.draw(rng, sizes=sizes)).target.classes) == 3:
            yield population


def told(seed: int, fault: str, epsilon: float | None) -> list[bool]:
    """Whether each site of one federation is told of a mix-up."""
    rng = np.random.default_rng(seed)
    population = next(_populations(rng))
    name, classes = population.target.name, list(population.target.classes)
    first, *others = (population.cases(rng, *each) for each in enumerate(population.sizes))
    labels = FAULTS[fault](np.array([classes.index(case.labels[name]) for case in first]))
    first = [replace(c, labels={name: classes[k]}) for c, k in zip(first, labels, strict=True)]
    federation = population.federation([first, *others], epsilon)
    federation.train()
    return [
        find_mix_up(site, name, site.state[ENSEMBLE_PREDICTIONS][name]) is not None
        for site in federation.sites()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--runs", type=int, default=20)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.runs)
    print("| Fault | ε | First site told | Other large sites told | Small sites told |")
    print("|---" * 5 + "|")
    for fault, epsilon in [*itertools.product(FAULTS, [None]), ("none", 1.0), ("none", 3.0)]:
        sites = np.array([told(seed, fault, epsilon) for seed in seeds])
        cells = (f"{each.sum()} of {each.size}" for each in np.split(sites, [1, LARGE], axis=1))
        print(f"| {fault} | {epsilon or 'exact'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
