"""The time and memory of one whole process."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from corneafed.common.errors import CorneafedError

CORNEAFED = Path(sys.executable).with_name("corneafed")


@dataclass(frozen=True)
class Cost:
    """The wall-clock time and peak memory of a command."""

    seconds: float
    peak_bytes: float  # of its largest process


def cost_of(command: Sequence[str | Path], cache: Path) -> Cost:
    """Run a command with `cache` as its folder of features and weights, and measure it.

    A process inherits its parent's peak memory, so a small launcher process starts the command.
    """
    launcher = [sys.executable, "-P", __file__, *command]
    variables = os.environ | {"CORNEAFED_CACHE": str(cache)}
    ended = subprocess.run(launcher, env=variables, capture_output=True, text=True)
    if ended.returncode:
        raise CorneafedError(f"{' '.join(map(str, command))} failed:\n{ended.stderr}")
    return Cost(*map(float, ended.stdout.split()))


if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(time.perf_counter() - start, peak if sys.platform == "darwin" else peak * 1024)
    sys.exit(status)
