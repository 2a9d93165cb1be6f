"""A deployment on loopback: the real server, and a real connection for each site.

All the processes start at once. They find each other through files:

    server/   the server's state, its `address`, and server.log
    site-N/   the site's membership, worker.log, and link/supernode.log
"""

import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from corneafed.client.membership import accept
from corneafed.common.activity import ProgressMirror, read_activity
from corneafed.common.processes import ChildProcesses, cores, launching, thread_limit
from corneafed.common.progress import Progress, silent
from corneafed.federation.enrolment import Address
from corneafed.federation.transport import Broadcast
from corneafed.flower.endpoint import LOOPBACK, Endpoint
from corneafed.flower.runs import open_run, wait_for_sites
from corneafed.server.app import coordinate
from corneafed.server.state import ServerState
from corneafed.simulation.site_process import ACTIVITY

T = TypeVar("T")

_NO_PROXY = {"no_proxy": "*", "NO_PROXY": "*"}  # these processes connect only to loopback


@dataclass(frozen=True)
class LoopbackNetwork:
    """The running processes of a simulated deployment, and each site's folder by name."""

    server: ServerState
    sites: dict[str, Path]
    children: ChildProcesses

    def run(self, work: Callable[[Broadcast], T], progress: Progress = silent) -> T:
        """Run `work` in a new Flower run. `progress` shows what the sites are doing."""
        check, members = self.children.check, self.server.register().roster.by_name()
        names = {members[name].node_key.encode(): name for name in self.sites}

        def while_waiting(awaited: Collection[str]) -> None:
            check()
            mirror.show(s for name in awaited for s in read_activity(self.sites[name] / ACTIVITY))

        superlink = Endpoint.wait_for(self.server.endpoint_file, check)
        with closing(ProgressMirror(progress)) as mirror, open_run(superlink, check) as grid:
            return coordinate(work, grid, wait_for_sites(grid, names, check), while_waiting)


@contextmanager
def start_network(
    workers: Sequence[Sequence[str | Path]], scratch: Path
) -> Iterator[LoopbackNetwork]:
    """Start a server and one site for each of `workers`, and stop them after the block.

    Each of `workers` is the Python arguments that start a site. The site's folder is appended.
    """
    scratch.mkdir(parents=True, exist_ok=True)
    # A new folder, so that no process can read the ports of an earlier run.
    root = Path(tempfile.mkdtemp(prefix="network-", dir=scratch))
    server = ServerState.create(root / "server", Address(host=LOOPBACK, port=0))
    sites = {f"Site {n}": root / f"site-{n}" for n in range(1, len(workers) + 1)}
    for name, folder in sites.items():
        server.admit(accept(folder, server.invite(name)).member)
    variables = thread_limit(max(1, cores() // len(workers))) | _NO_PROXY
    variables["FLWR_HOME"] = str(root / "flower")
    with ChildProcesses() as children:
        arguments = launching("corneafed.simulation.server_process:main", server.folder)
        children.start("The SuperLink", arguments, server.folder / "server.log", variables)
        for (name, folder), worker in zip(sites.items(), workers, strict=True):
            children.start(f"{name}'s worker", [*worker, folder], folder / "worker.log", variables)
        yield LoopbackNetwork(server, sites, children)
