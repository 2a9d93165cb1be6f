"""A SuperLink, and a SuperNode and a worker per site, as processes on loopback.

All start at once and choose their own ports. They find each other through files:

    authority.pem   the certificate that sites trust
    superlink/      certificate.pem, key.pem, site-N.pub, address, endpoint.json, superlink.log
    site-N/         key.pem, endpoint.json, supernode.log, worker.log
"""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

from core.federation.flower import credentials
from core.federation.flower.endpoint import LOOPBACK, Endpoint, publish
from core.federation.flower.runs import open_run, wait_for_cohort
from core.federation.transport import Broadcast
from server.app import coordinate
from simulation.processes import Children

T = TypeVar("T")

_LIFETIME = timedelta(days=365)
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# A SuperNode here dials loopback alone. Workers keep their proxy, to fetch weights.
_NO_PROXY = {"no_proxy": "*", "NO_PROXY": "*"}


@dataclass(frozen=True)
class Network:
    folder: Path
    names: dict[bytes, str]  # by public key
    children: Children

    def run(self, work: Callable[[Broadcast], T]) -> T:
        check = self.children.check
        superlink = Endpoint.wait_for(self.folder / "superlink" / "endpoint.json", check)
        with open_run(superlink, check) as grid:
            return coordinate(work, grid, wait_for_cohort(grid, self.names, check), check)


@contextmanager
def start_network(workers: Sequence[Sequence[str | Path]], scratch: Path) -> Iterator[Network]:
    """Each of `workers` is Python's arguments for one site. Its endpoint file is appended."""
    scratch.mkdir(parents=True, exist_ok=True)
    # A new folder, so that no process can read the ports of an earlier run.
    root = Path(tempfile.mkdtemp(prefix="network-", dir=scratch))
    link = root / "superlink"
    sites = {f"Site {n}": root / f"site-{n}" for n in range(1, len(workers) + 1)}
    _certify(link)
    names = {_enrol(folder, link): name for name, folder in sites.items()}
    threads = str(max(1, _cores() // len(workers)))
    common = dict.fromkeys(_THREAD_VARIABLES, threads) | {"FLWR_HOME": str(root / "flower")}

    with Children() as children:
        children.start("The SuperLink", _relay("superlink", link), link / "superlink.log", common)
        for (name, site), worker in zip(sites.items(), workers, strict=True):
            node = _relay("supernode", site)
            children.start(f"{name}'s SuperNode", node, site / "supernode.log", common | _NO_PROXY)
            arguments = [*worker, site / "endpoint.json"]
            children.start(f"{name}'s worker", arguments, site / "worker.log", common)
        yield Network(root, names, children)


def _certify(link: Path) -> None:
    authority = credentials.new_authority(_LIFETIME)
    server = credentials.new_server_identity(authority, LOOPBACK, _LIFETIME)
    link.mkdir()
    publish(link.parent / "authority.pem", authority.certificate)
    publish(link / "certificate.pem", server.certificate)
    publish(link / "key.pem", server.key)


def _enrol(site: Path, link: Path) -> bytes:
    key = credentials.new_key()
    public_key = credentials.public_key(key)
    site.mkdir()
    publish(site / "key.pem", key)
    publish(link / f"{site.name}.pub", public_key)
    return public_key


def _relay(role: str, folder: Path) -> list[str | Path]:
    return ["-m", "simulation.relay", role, folder]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
