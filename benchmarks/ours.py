"""corneafed's side of a comparison: its commands as a user runs them, and what they cost."""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.held_out import Exams, Scores
from core.errors import CorneafedError
from core.federation.transport import Handler
from corneafed import api
from simulation import engines

COMMAND = Path(sys.executable).with_name("corneafed")


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int  # of its largest process


def run(arguments: Sequence[str | Path], cache: Path) -> Cost:
    """One whole process, from start to exit, with its features and weights in `cache`."""
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        variables = os.environ | {"CORNEAFED_CACHE": str(cache)}
        process = subprocess.Popen(arguments, stdout=log, stderr=log, env=variables)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            raise CorneafedError(f"{' '.join(map(str, arguments))} failed:\n{log.read()}")
    return Cost(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))


def held_out_scores(model: Path, scored: Exams, scratch: Path) -> dict[str, Scores]:
    """Through `predict`. A class that the model does not know has probability zero."""
    with tempfile.TemporaryDirectory(dir=scratch) as temporary:
        predicted = api.predict(model, scored.write(Path(temporary, "export"))).rows
    by_case = {row["case"]: row for row in predicted}
    rows = [by_case[case.id] for case in scored.cases]
    return scored.score(
        {
            t.name: np.array([[row.get(f"p_{t.name}_{c}", 0) for c in t.classes] for row in rows])
            for t in scored.targets
        }
    )


def payload_bytes(task: str, export: Path, out: Path) -> list[int]:
    """What each site sends and receives in all, in a default `simulate`."""
    moved: Counter[int] = Counter()
    in_process = engines.in_process

    def metered(site: int, handler: Handler) -> Handler:
        def handle(payload: bytes) -> bytes:
            reply = handler(payload)
            moved[site] += len(payload) + len(reply)
            return reply

        return handle

    def metered_engine(handlers: Sequence[Handler], work: Callable[..., Any]) -> Any:
        return in_process([metered(*each) for each in enumerate(handlers)], work)

    with patch.object(engines, "in_process", metered_engine):
        api.simulate(task, export, out)
    return list(moved.values())
