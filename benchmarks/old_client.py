"""A client that has handled 50,000 messages, beside a new one. Linux only.

python -m benchmarks.old_client [MESSAGES]

Each is a real `client start` with a real `server start`. The old one's state folder is given the
log of 50,000 messages, and the ledger, approvals and results of the 1,500 jobs that they would
make. Each then answers MESSAGES more (300), in runs of 100. Pass 50000 to see that many go through
the same processes, which takes about an hour.
"""

import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.cost import CORNEAFED, cost_of
from benchmarks.network_memory import cpu_seconds, process_tree, resident_bytes
from benchmarks.past_jobs import after_one_job, repeat_at_site
from corneafed.client.membership import Membership
from corneafed.client.state import SiteState
from corneafed.common.spec import pack, unpack
from corneafed.common.yaml_file import yaml_text
from corneafed.federation.enrolment import Address
from corneafed.federation.messages import Envelope, Reply
from corneafed.federation.transport import Broadcast
from corneafed.flower.endpoint import LOOPBACK, Endpoint
from corneafed.flower.runs import open_run, wait_for_sites
from corneafed.server.app import coordinate
from corneafed.server.state import ServerState
from corneafed.studies.protocol import ListCapabilities

JOBS, MESSAGES, RUN = 1_500, 50_000, 100
NAMES = ("client", "server")
REQUEST = pack(Envelope(message=ListCapabilities()))


@contextmanager
def running(*arguments: str | Path) -> Iterator[int]:
    with subprocess.Popen([CORNEAFED, *arguments], stdout=sys.stderr) as process:
        try:
            yield process.pid
        finally:
            process.terminate()


def usage(pid: int) -> tuple[float, float]:
    """The CPU seconds so far, and the resident megabytes, of a process and its descendants."""
    pids = list(process_tree(pid))
    return sum(map(cpu_seconds, pids)), sum(map(resident_bytes, pids)) / 1e6


def exchange(server: ServerState, member: Membership, count: int) -> None:
    """Send the site `count` messages in a new Flower run."""

    def work(broadcast: Broadcast) -> None:
        for _ in range(count):
            ((_, reply),) = broadcast(REQUEST, None)
            if refusal := unpack(Reply, reply).refusal:
                sys.exit(f"The site refused: {refusal}")

    with open_run(Endpoint.wait_for(server.endpoint_file), lambda: None) as grid:
        keys = {member.member.node_key.encode(): member.member.name}
        coordinate(work, grid, wait_for_sites(grid, keys, lambda: None))


def measure(server: ServerState, site: SiteState, messages: int) -> None:
    with socket.create_server((LOOPBACK, 0)) as free:
        address = Address(host=LOOPBACK, port=free.getsockname()[1])
    member = Membership.of(site.folder)
    invitation = member.invitation.model_copy(update={"address": address})
    member.model_copy(update={"invitation": invitation}).keep(site.folder)
    file = site.folder / "site.yaml"
    file.write_text(yaml_text({"name": member.member.name, "exports": {}}))
    server.endpoint_file.unlink(missing_ok=True)
    with (
        running("server", "start", "--state", server.folder, "--listen", str(address)) as link,
        running("client", "start", file, "--state", site.folder) as client,
    ):
        exchange(server, member, 1)
        print(f"  client's start: {usage(client)[0]:.1f} s of CPU")
        runs = max(messages // RUN, 1)
        for run in range(runs):
            before, start = (usage(client), usage(link)), time.perf_counter()
            exchange(server, member, RUN)
            if run in (0, runs - 1):
                seconds, after = time.perf_counter() - start, (usage(client), usage(link))
                costs = (
                    f"{name} {1000 * (cpu - earlier) / RUN:.0f} ms of CPU and {size:.0f} MB"
                    for name, (earlier, _), (cpu, size) in zip(NAMES, before, after, strict=True)
                )
                each = f"{1000 * seconds / RUN:.0f} ms each"
                print(f"  messages {run * RUN + 1} to {(run + 1) * RUN}: {each};", "; ".join(costs))
        status = cost_of([CORNEAFED, "client", "status", "--state", site.folder], site.folder)
        print(f"  client status: {status.seconds:.2f} s and {status.peak_bytes / 1e6:.0f} MB")


def main() -> None:
    (messages,) = map(int, sys.argv[1:] or [300])
    with tempfile.TemporaryDirectory() as scratch:
        federation = after_one_job(Path(scratch, "federation"))
        new = federation.states[0]
        old = SiteState(shutil.copytree(new.folder, Path(scratch, "old")))
        repeat_at_site(old, jobs=JOBS, messages=MESSAGES)
        for name, site in (("new", new), ("old", old)):
            print(name)
            measure(federation.server, site, messages)


if __name__ == "__main__":
    main()
