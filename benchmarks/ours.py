"""corneafed's side of a comparison: its scores on held-out exams, and its traffic."""

import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.held_out import Exams, HeldOutScores
from corneafed import api
from corneafed.common.arrays import Floats
from corneafed.data.cases import Target
from corneafed.federation.transport import Handler
from corneafed.simulation import engines


def held_out_scores(model: Path, scored: Exams, scratch: Path) -> dict[str, HeldOutScores]:
    """A saved model's scores, through `predict`.

    A class that it does not know has probability zero, and a withheld answer counts as even odds.
    """
    with tempfile.TemporaryDirectory(dir=scratch) as temporary:
        predicted = api.predict(model, scored.write(Path(temporary, "export"))).rows
    by_case = {row["case"]: row for row in predicted}
    rows = [by_case[case.id] for case in scored.cases]

    def probabilities(target: Target) -> Floats:
        cells = [[row.get(f"p_{target.name}_{c}", 0) for c in target.classes] for row in rows]
        return np.nan_to_num(np.array(cells, dtype=float), nan=1 / len(target.classes))

    return scored.score({target.name: probabilities(target) for target in scored.targets})


def payload_bytes(task: str, export: Path, out: Path) -> list[int]:
    """The total bytes that each site sends and receives in a default `simulate`."""
    moved: Counter[int] = Counter()
    in_process = engines.in_process

    def metered(site: int, handler: Handler) -> Handler:
        def handle(payload: bytes) -> bytes:
            reply = handler(payload)
            moved[site] += len(payload) + len(reply)
            return reply

        return handle

    def metered_run(handlers: Sequence[Handler], work: Callable[..., Any]) -> Any:
        return in_process([metered(*each) for each in enumerate(handlers)], work)

    with patch.object(engines, "in_process", metered_run):
        api.simulate(task, export, out)
    return list(moved.values())
