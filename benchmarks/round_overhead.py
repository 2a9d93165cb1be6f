"""Seconds per empty exchange with three sites, over a real SuperLink and SuperNodes.

python -m benchmarks.round_overhead
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from corneafed.common.processes import end_with_parent
from corneafed.federation.transport import Broadcast
from corneafed.simulation.network import start_network
from corneafed.simulation.site_process import serve_site

SITES = 3


def timed(broadcast: Broadcast) -> float:
    """The seconds that one empty exchange takes."""
    start = time.perf_counter()
    list(broadcast(b"", None))
    return time.perf_counter() - start


def empty_exchanges() -> tuple[float, list[float]]:
    """Seconds from a cold start to the first replies, and for each later exchange."""
    start = time.perf_counter()

    def work(broadcast: Broadcast) -> tuple[float, list[float]]:
        timed(broadcast)
        return time.perf_counter() - start, [timed(broadcast) for _ in range(30)]

    with (
        tempfile.TemporaryDirectory() as scratch,
        start_network([[__file__]] * SITES, Path(scratch)) as network,
    ):
        return network.run(work)


def main() -> None:
    cold, empty = empty_exchanges()
    print(f"cold start to first replies: {cold:.1f} s")
    print(f"empty exchange: median {statistics.median(empty):.2f} s, worst {max(empty):.2f} s")


if __name__ == "__main__":
    if sys.argv[1:]:  # started by `empty_exchanges` as a site that echoes
        end_with_parent()
        serve_site(lambda: bytes, Path(sys.argv[1]))
    else:
        main()
