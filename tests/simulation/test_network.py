import io
import os
import random
import re
import runpy
import select
import signal
import socket
import ssl
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from corneafed.client.membership import Membership
from corneafed.common.errors import CorneafedError
from corneafed.common.processes import ChildProcesses
from corneafed.flower import credentials, runs
from corneafed.flower.endpoint import LOOPBACK, SECRET_HEADER, Endpoint
from corneafed.flower.fleet_auth import REFUSAL_HEADER
from corneafed.flower.messages import requests
from corneafed.flower.runs import open_run
from corneafed.flower.task_client import LocalClient
from corneafed.simulation.engines import in_process, over_network
from corneafed.simulation.network import start_network
from tests.processes import children_of, is_running

SCRIPT = Path(__file__).with_name("scripted_site.py")
REPOSITORY = Path(__file__).parents[2]
NAMES = ["north", "south"]
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="module", autouse=True)
def decoys(tmp_path_factory):
    """A proxy that nothing may dial, and a `ray` that leaves a file if anything imports it."""
    folder = tmp_path_factory.mktemp("decoys")
    (folder / "ray.py").write_text("open(__file__ + '.imported', 'w').close()")
    with socket.create_server((LOOPBACK, 0)) as proxy, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", os.pathsep.join([str(REPOSITORY), str(folder)]))
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            patch.setenv(name, f"http://{LOOPBACK}:{proxy.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            patch.delenv(name, raising=False)
        yield proxy, folder / "ray.py.imported"


@pytest.fixture(scope="module")
def network(decoys, tmp_path_factory):
    workers = [[SCRIPT, name] for name in NAMES]
    with start_network(workers, tmp_path_factory.mktemp("scratch")) as network:
        ask(network, b"")
        yield network


@pytest.fixture
def public(network):
    address = (network.server.folder / "address").read_text()
    trust = ssl.create_default_context(cadata=authority(network))
    trust.verify_flags |= ssl.VERIFY_X509_STRICT
    with httpx.Client(base_url=f"https://{address}", verify=trust, trust_env=False) as client:
        yield client


def ask(network, payload):
    return network.run(lambda broadcast: dict(broadcast(payload, None)))


def authority(network):
    return Membership.of(network.sites["Site 1"]).invitation.authority


def pids(network):
    return {child.name: child.process.pid for child in network.children.started}


def test_both_engines_give_the_same_replies(network):
    def work(broadcast):
        next(broadcast(b"abandoned", None))
        exchanges = [
            (b"", None),
            (b"\0\xffab", None),
            (b"name", None),
            (b"name", [2]),
            (b"name", []),
        ]
        return [dict(broadcast(payload, sites)) for payload, sites in exchanges]

    scripted = runpy.run_path(str(SCRIPT))["scripted"]
    replies = network.run(work)
    assert replies == in_process([scripted(name) for name in NAMES], work)
    assert replies[2:] == [{1: b"north", 2: b"south"}, {2: b"south"}, {}]


def test_a_large_payload_survives_both_ways(network):
    payload = random.Random(0).randbytes(12_000_000)
    assert ask(network, payload) == {1: payload[::-1], 2: payload[::-1]}


def test_what_a_site_is_doing_is_shown(network, tmp_path):
    seen = tmp_path / "seen"

    @contextmanager
    def progress(text, total):
        seen.write_text(f"{text}, of {total}")
        yield lambda done: None

    network.run(lambda broadcast: list(broadcast(b"await " + bytes(seen), [2])), progress)
    assert seen.read_text() == "south is reading, of 7"


def test_code_in_a_submitted_bundle_never_runs(network, tmp_path, monkeypatch):
    mark, bundle = tmp_path / "ran", io.BytesIO(runs._empty_bundle())
    with zipfile.ZipFile(bundle, "a") as files:  # the module that its manifest names
        files.writestr("unused.py", f"open({str(mark)!r}, 'w').close()")
    monkeypatch.setattr(runs, "_empty_bundle", bundle.getvalue)
    assert ask(network, b"ab") == {1: b"ba", 2: b"ba"}
    assert not mark.exists()
    assert not list(network.server.folder.parent.rglob("unused.py"))


def test_workers_stay_warm_between_runs(network):
    assert ask(network, b"pid") == ask(network, b"pid")


def test_sites_share_the_cores(network):
    threads = {int(reply) for reply in ask(network, b"getenv OMP_NUM_THREADS").values()}
    assert len(threads) == 1
    assert 1 <= threads.pop() <= max(1, os.cpu_count() // len(NAMES))


def test_exception_text_stays_in_the_sites_own_log(network):
    with pytest.raises(CorneafedError, match="Site 2 could not answer") as caught:
        network.run(lambda broadcast: list(broadcast(b"raise", [2])))
    assert "patient" not in str(caught.value)
    files = [file for file in network.server.folder.parent.rglob("*") if file.is_file()]
    holders = [file for file in files if b"patient 4711" in file.read_bytes()]
    assert holders == [network.sites["Site 2"] / "worker.log"]
    assert ask(network, b"ab") == {1: b"ba", 2: b"ba"}


@pytest.mark.parametrize(
    "path",
    [
        "/v1/control/list-runs",
        "/v1/control/start-run",
        "/v1/runtime/acquire-task",
        "/v1/fleet/%2e%2e/control/list-runs",
        "/docs",
    ],
)
def test_the_public_port_serves_only_the_fleet_api(network, public, path):
    secret = Endpoint.wait_for(network.server.endpoint_file).secret
    assert public.post(path, headers={SECRET_HEADER: secret}).status_code == 404


@pytest.mark.parametrize(
    ("owner", "path"),
    [
        ("server", "/v1/control/list-runs"),
        ("server", "/presence"),
        ("site-1/link", "/v1/runtime/push-logs"),
    ],
)
def test_a_local_api_is_hidden_from_those_without_its_secret(network, owner, path):
    endpoint = Endpoint.wait_for(network.server.folder.parent / owner / "endpoint.json")

    def status(secret):
        url = f"http://{LOOPBACK}:{endpoint.port}{path}"
        return httpx.post(url, headers={SECRET_HEADER: secret}, trust_env=False).status_code

    assert status("") == status("wrong") == 404
    assert status(endpoint.secret) != 404


def test_an_unregistered_key_can_neither_connect_nor_register_itself(network, public, monkeypatch):
    from flwr.proto.control_pb2 import ListNodesRequest
    from flwr.proto.fleet_pb2 import ActivateNodeRequest, RegisterNodeFleetRequest
    from flwr.supercore.primitives.asymmetric import bytes_to_private_key
    from flwr.supernode.fleet_http_client import FleetHttpClient
    from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

    monkeypatch.setenv("no_proxy", "*")
    pem = credentials.new_key()
    key, name = bytes_to_private_key(pem), credentials.public_key(pem)
    with FleetHttpClient.from_server_address(
        public.base_url.netloc.decode(),
        insecure=False,
        root_certificates=authority(network).encode(),
        interceptors=[NodeAuthHttpInterceptor(key, key.public_key())],
    ) as fleet:
        with pytest.raises(httpx.HTTPStatusError) as registering:
            fleet.RegisterNode(RegisterNodeFleetRequest(public_key=name))
        with pytest.raises(httpx.HTTPStatusError) as activating:
            fleet.ActivateNode(ActivateNodeRequest(public_key=name, heartbeat_interval=30))
    for refused in (registering.value.response, activating.value.response):
        assert (refused.status_code, refused.headers[REFUSAL_HEADER]) == (401, "unknown")
    with LocalClient(Endpoint.wait_for(network.server.endpoint_file)) as control:
        assert len(control.ListNodes(ListNodesRequest()).nodes_info) == len(NAMES)


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_secrets_are_readable_by_their_owner_alone(network):
    files = [file for file in network.server.folder.parent.rglob("*") if file.is_file()]
    secrets = [file for file in files if re.search(b'PRIVATE KEY|"secret"', file.read_bytes())]
    assert [file.stat().st_mode & 0o777 for file in secrets] == [0o600] * 10


def test_nothing_dials_the_proxy_or_imports_ray(network, decoys):
    proxy, ray_mark = decoys
    ask(network, b"")
    assert select.select([proxy], [], [], 0)[0] == []
    assert not ray_mark.exists()
    assert "ray" not in sys.modules


@needs_proc
def test_a_worker_that_dies_fails_the_run_and_every_process_ends(tmp_path):
    with (
        pytest.raises(CorneafedError, match=r"Site 1's worker stopped with status 1.*out of luck"),
        start_network([[SCRIPT, "north"]], tmp_path) as network,
    ):
        ask(network, b"exit")
    assert not any(map(is_running, pids(network).values()))


@needs_proc
def test_a_superlink_that_dies_fails_the_run(tmp_path):
    def work(broadcast):
        replies = broadcast(b"sleep 60", None)
        os.kill(pids(network)["The SuperLink"], signal.SIGKILL)
        return list(replies)

    with (
        start_network([[SCRIPT, "north"]], tmp_path) as network,
        pytest.raises(CorneafedError, match="The SuperLink"),
    ):
        network.run(work)


def test_the_wait_for_the_parts_of_a_reply_can_be_aborted(network):
    def give_up():
        raise CorneafedError("a node died")

    def pull_until_answered(grid, message_ids):
        while not list(grid.pull_messages(message_ids)):
            time.sleep(0.05)

    superlink = Endpoint.wait_for(network.server.endpoint_file)
    with open_run(superlink, give_up) as grid:
        message_ids = grid.push_messages(requests(b"", grid.get_node_ids()[:1]))
        with pytest.raises(CorneafedError, match="a node died"):
            pull_until_answered(grid, message_ids)


def test_a_site_that_cannot_open_fails_the_run(tmp_path):
    with pytest.raises(CorneafedError, match="Site 1's worker stopped"):
        over_network([tmp_path / "absent"], lambda broadcast: list(broadcast(b"", None)), tmp_path)


@needs_proc
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_children_end_with_their_parent(tmp_path, ending):
    script = f"""
import signal, time
from pathlib import Path
from corneafed.simulation.network import start_network

signal.signal(signal.SIGINT, signal.default_int_handler)

def work(broadcast):
    list(broadcast(b"", None))
    print(*[child.process.pid for child in network.children.started], flush=True)
    list(broadcast(b"sleep 60", None))

with start_network([[{str(SCRIPT)!r}, "north"]], Path({str(tmp_path)!r})) as network:
    network.run(work)
"""
    with subprocess.Popen([sys.executable, "-P", "-c", script], stdout=subprocess.PIPE) as parent:
        children = [int(pid) for pid in parent.stdout.readline().split()]
        children += children_of(children[-1])
        assert [is_running(pid) for pid in children] == [True] * 3
        parent.send_signal(signal.Signals[ending])
    deadline = time.monotonic() + 60
    while any(map(is_running, children)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(is_running, children))


@needs_proc
def test_a_killed_child_is_distinguished_from_one_that_failed(tmp_path):
    with ChildProcesses() as children:
        children.start("A worker", ["-c", "input()"], tmp_path / "log", {})
        children.started[0].process.kill()
        children.started[0].process.wait()
        with pytest.raises(CorneafedError, match=r"A worker was killed by signal 9.*memory"):
            children.check()


@pytest.mark.slow
def test_eight_sites_with_equal_replies_lose_none(tmp_path):
    payloads = [b"", b"ab", bytes(6_000_000), b"ab", b""] * 8

    def work(broadcast):
        return [sum(reply == p[::-1] for _, reply in broadcast(p, None)) for p in payloads]

    with start_network([[SCRIPT, "north"]] * 8, tmp_path) as network:
        assert network.run(work) == [8] * len(payloads)


@pytest.mark.slow
def test_a_site_slower_than_every_lease_is_waited_for(network):
    assert ask(network, b"sleep 130") == {1: b"031 peels", 2: b"031 peels"}
