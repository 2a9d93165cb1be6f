"""Two ways to run a whole federation on this machine, with the same ServerApp and ClientApp."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from corneafed.client.app import client_app
from corneafed.common.processes import launching
from corneafed.common.progress import Progress, silent
from corneafed.federation.transport import Broadcast, Handler
from corneafed.flower.in_process_grid import LocalGrid
from corneafed.server.app import coordinate

T = TypeVar("T")


def in_process(handlers: Sequence[Handler], work: Callable[[Broadcast], T]) -> T:
    """Call the sites one after another, each when its reply is read."""
    apps = {number: client_app(handler) for number, handler in enumerate(handlers, start=1)}
    return coordinate(work, LocalGrid(apps), {number: f"Site {number}" for number in apps})


def over_network(
    site_files: Sequence[Path],
    work: Callable[[Broadcast], T],
    scratch: Path,
    progress: Progress = silent,
) -> T:
    """Run each site behind its own SuperNode, over TLS on loopback. Logs go under `scratch`."""
    from corneafed.simulation.network import start_network

    workers = [launching("corneafed.simulation.site_process:main", file) for file in site_files]
    with start_network(workers, scratch) as network:
        return network.run(work, progress)
