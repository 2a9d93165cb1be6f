"""Whether memory grows with the rounds, in one process that holds every site. Linux only.

python -m benchmarks.training_memory
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corneafed import api
from corneafed.common.progress import Advance
from corneafed.simulation.synthetic import keratoconus

SITES, ROUNDS = 8, 20
_STATUS = Path("/proc/self/status")
_RECIPE = f"""
learner:
  kind: gradient
  training: {{rounds: {ROUNDS}}}
  members:
    map:
      kind: classifier
      picture: sagittal
      backbone: {{name: test_resnet, weights: random}}
      size: 64
"""


def peaks_by_round() -> list[float]:
    """This process's peak memory after each round, in MiB."""
    peaks = []

    @contextmanager
    def watch(description: str, total: int | None) -> Iterator[Advance]:
        def advance(done: int) -> None:
            if done and description.startswith("Rounds"):
                # getrusage would give the parent's peak, which a child inherits.
                status = _STATUS.read_text().split()
                peaks.append(int(status[status.index("VmHWM:") + 1]) / 1024)

        yield advance

    with tempfile.TemporaryDirectory() as temporary:
        export, recipe, out = (Path(temporary, name) for name in ("export", "recipe.yaml", "run"))
        keratoconus.write(export, hospital=0, patients=160, seed=0, size=64)
        recipe.write_text(_RECIPE)
        api.simulate("keratoconus", export, out, sites=SITES, skew=5, recipe=recipe, progress=watch)
    return peaks


if __name__ == "__main__":
    peaks = peaks_by_round()
    by_round = ", ".join(f"{number}: {peaks[number - 1]:.0f}" for number in (1, 2, 5, 10, ROUNDS))
    print(f"peak MiB with {SITES} sites, after round {by_round}")
