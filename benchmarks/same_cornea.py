"""Whether one cornea gets the same class however a device prints it.

    python -m benchmarks.same_cornea [--corneas 30]

Trains `fast` on the public keratoconus set. Then prints synthetic corneas, as many of each class,
in every synthetic hospital's style, and compares the answers.
"""

import argparse
import itertools
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.colour_scales import PUBLIC
from corneafed import api
from corneafed.cornea.model import sample_eyes
from corneafed.cornea.reference import SEVERITY
from corneafed.cornea.topography import Topography
from corneafed.simulation.synthetic.printing import print_map
from corneafed.simulation.synthetic.records import save_image, write_sheet
from corneafed.simulation.synthetic.screens import print_screen
from corneafed.simulation.synthetic.styles import STYLES


def corneas(count):
    for number, severities in zip(range(count), itertools.cycle(SEVERITY.values())):
        rng = np.random.default_rng(number)
        yield Topography.of(sample_eyes(rng, right=rng.triangular(*severities), left=0)["OD"])


def answers(model, exams, style, folder):
    """The class of each exam. A style with no numbers on its maps is exported as whole screens."""
    folder.mkdir()
    rows = []
    for number, exam in enumerate(exams):
        if style.numbers == "none":
            images = {"screen": print_screen(exam, style)}
        else:
            images = {name: print_map(name, each, style) for name, each in exam.maps().items()}
        files = {name: save_image(folder, f"{number}-{name}", it) for name, it in images.items()}
        rows.append({"case": number} | files)
    write_sheet(folder, rows)
    return [row["diagnosis"] for row in api.predict(model, folder).rows]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corneas", type=int, default=30)
    exams = list(corneas(parser.parse_args().corneas))
    with tempfile.TemporaryDirectory() as name:
        api.simulate("keratoconus", PUBLIC, run := Path(name, "run"))
        by_style = [answers(run, exams, s, Path(name, str(n))) for n, s in enumerate(STYLES)]
    pairs = Counter(
        " and ".join(sorted({str(a), str(b)})) if a != b else "the same class"
        for first, second in itertools.combinations(by_style, 2)
        for a, b in zip(first, second, strict=True)
    )
    for outcome, count in pairs.most_common():
        print(f"{outcome:28} {count:4} of {pairs.total()} pairs of prints")


if __name__ == "__main__":
    main()
