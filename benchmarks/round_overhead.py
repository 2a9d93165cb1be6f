"""Seconds per empty exchange with three sites, over a real SuperLink and SuperNodes.

python benchmarks/round_overhead.py
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from core.federation.transport import Broadcast
from simulation.network import start_network
from simulation.worker import serve_site

SITES = 3


def timed(broadcast: Broadcast) -> float:
    start = time.perf_counter()
    list(broadcast(b"", None))
    return time.perf_counter() - start


def main() -> None:
    start = time.perf_counter()

    def work(broadcast: Broadcast) -> None:
        timed(broadcast)
        print(f"cold start to first replies: {time.perf_counter() - start:.1f} s")
        empty = [timed(broadcast) for _ in range(30)]
        print(f"empty exchange: median {statistics.median(empty):.2f} s, worst {max(empty):.2f} s")

    with (
        tempfile.TemporaryDirectory() as scratch,
        start_network([[__file__]] * SITES, Path(scratch)) as network,
    ):
        network.run(work)


if __name__ == "__main__":
    if sys.argv[1:]:  # started by `main` as a site that echoes
        serve_site(lambda: bytes, Path(sys.argv[1]))
    else:
        main()
