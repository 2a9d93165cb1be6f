"""A real server process, with the sites scripted in the test's own process."""

import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from corneafed.client.membership import Membership
from corneafed.common.errors import CorneafedError, InputError
from corneafed.common.version import VERSION
from corneafed.flower import credentials, messages, status_client
from corneafed.flower.endpoint import LOOPBACK, Endpoint
from corneafed.flower.runs import open_run, wait_for_sites
from corneafed.flower.status_client import NoContactError, Route, StatusClient
from corneafed.server import service
from corneafed.server.app import coordinate
from corneafed.server.state import ServerState
from tests.deployment.hospitals import write_yaml
from tests.deployment.proxy import Proxy, server_tls
from tests.deployment.rig import Federation
from tests.processes import until

# isort: split
from flwr.proto.fleet_pb2 import ActivateNodeRequest, PullMessagesRequest
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree
from flwr.superlink.grid import http_grid
from flwr.supernode import node_auth_http_interceptor
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.fleet_http_connection import http_request_response

DAY = timedelta(days=1)


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    with Federation(tmp_path_factory.mktemp("federation")) as made:
        made.start()
        yield made


@pytest.fixture
def site(federation, tmp_path):
    """A site that was admitted while the server was running."""
    made = federation.invite(write_yaml(tmp_path / "site.yaml", {"name": tmp_path.name}))
    federation.admit(made)
    membership = Membership.of(made.state)
    made.route = Route(
        str(membership.invitation.address), membership.invitation.authority, membership.node_key
    )
    return made


def fault(route, **options):
    with pytest.raises(NoContactError) as caught:
        StatusClient(route, **options).heartbeat(roster=0)
    return str(caught.value)


@contextmanager
def tls_port(tls):
    """Yield the address of a TLS server that is not corneafed's, and answers 403."""

    def answer():
        with suppress(OSError), tls.wrap_socket(listener.accept()[0], server_side=True) as line:
            line.recv(10_000)
            line.sendall(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")

    with socket.create_server((LOOPBACK, 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        yield f"{LOOPBACK}:{listener.getsockname()[1]}"


@contextmanager
def node(site):
    """Flower's own connection, without its loop."""
    key = credentials.bytes_to_private_key(site.route.key.encode())
    trust, keys = site.route.trust.encode(), (key, key.public_key())
    with http_request_response(site.route.address, False, trust, keys, max_retries=0) as calls:
        yield calls


def test_admission_and_revocation_apply_at_once(federation, site):
    assert site.name in StatusClient(site.route).heartbeat(roster=0).roster.by_name()
    assert f"{site.name}: online, idle; has not confirmed" in federation.do("status")
    assert "not been admitted" in fault(replace(site.route, key=credentials.new_key().decode()))
    key, trust = credentials.bytes_to_private_key(site.route.key.encode()), site.route.trust
    signer = node_auth_http_interceptor.NodeAuthHttpInterceptor(key, key.public_key())
    name = credentials.public_key(site.route.key.encode())
    activate = ActivateNodeRequest(public_key=name, heartbeat_interval=30)
    with FleetHttpClient.from_server_address(
        site.route.address, False, trust.encode(), [signer]
    ) as fleet:
        poll = PullMessagesRequest(node={"node_id": fleet.ActivateNode(activate).node_id})
        fleet.PullMessages(poll)
        federation.do("revoke", site.name)
        with pytest.raises(httpx.HTTPStatusError, match="401"):
            fleet.PullMessages(poll)
    assert "has revoked this site" in fault(site.route)


def test_knowing_a_sites_public_key_is_not_enough(site):
    client = StatusClient(replace(site.route, key=credentials.new_key().decode()))
    client._signer._public_key_bytes = credentials.public_key(site.route.key.encode())
    with pytest.raises(NoContactError, match="HTTP 401"):
        client.heartbeat(roster=0)


def test_another_version_is_refused_with_both_named(federation, site, monkeypatch):
    monkeypatch.setattr(status_client, "VERSION", "0.0.7")
    assert f"runs corneafed 0.0.7, and the server runs {VERSION}" in fault(site.route)
    assert f"runs corneafed '0.0.7', and this server runs '{VERSION}'" in federation.do("status")


@pytest.mark.parametrize(("minutes", "words"), [(20, "ahead of"), (-20, "behind")])
def test_a_wrong_clock_is_named_on_both_sides(federation, site, monkeypatch, minutes, words):
    skewed = datetime.now(UTC) + timedelta(minutes=minutes)
    monkeypatch.setattr(node_auth_http_interceptor, "now", lambda: skewed)
    assert f"clock is 20 minutes {words}" in fault(site.route)
    assert f"{site.name}: refused, because its clock" in federation.do("status")


def test_a_clock_that_is_two_minutes_fast_is_let_through(site, monkeypatch):
    skewed = datetime.now(UTC) + timedelta(minutes=2)
    monkeypatch.setattr(node_auth_http_interceptor, "now", lambda: skewed)
    StatusClient(site.route).heartbeat(roster=0)
    with node(site) as (node_id, *_):
        assert node_id


def test_of_two_copies_of_a_site_only_the_later_is_served(site):
    first, second = StatusClient(site.route), StatusClient(site.route)
    first.heartbeat(roster=0)
    second.heartbeat(roster=0)
    with pytest.raises(NoContactError, match="Another copy"):
        first.heartbeat(roster=0)
    assert second.heartbeat(roster=0).sites[site.name].online


def test_each_fault_of_the_network_has_its_own_message(site, monkeypatch):
    with socket.socket() as closed, socket.create_server((LOOPBACK, 0)) as silent:
        closed.bind((LOOPBACK, 0))
        at = {each: f"{LOOPBACK}:{each.getsockname()[1]}" for each in (closed, silent)}
        assert f"port of {at[closed]} is closed" in fault(replace(site.route, address=at[closed]))
        assert "No answer came" in fault(replace(site.route, address=at[silent]), timeout=0.2)
        with monkeypatch.context() as patch:
            proxy = Proxy(closed.getsockname()[1])
            patch.setenv("no_proxy", "")
            patch.setenv("https_proxy", proxy.url)
            assert "proxy would not connect" in fault(site.route)
            proxy.close()
            patch.setenv("https_proxy", f"http://me:hunter2@{at[closed]}")
            assert "port of the proxy in https_proxy is closed" in fault(site.route)
            patch.setenv("https_proxy", f"http://{LOOPBACK}:port")
            with pytest.raises(InputError, match="http://HOST:PORT"):
                StatusClient(site.route)

    def unknown_name(*arguments):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown_name)
    assert "was not found" in fault(site.route)


@pytest.mark.parametrize(
    ("certificate", "words"),
    [
        ({"lifetime": -timedelta(minutes=1)}, "has expired"),
        ({"host": "elsewhere.invalid"}, "for another host name"),
        ({}, "HTTP 403, and not as a corneafed server"),
    ],
)
def test_each_fault_of_a_certificate_has_its_own_message(site, tmp_path, certificate, words):
    authority = credentials.new_authority(DAY)
    with tls_port(server_tls(authority, tmp_path / "tls", **certificate)) as address:
        assert words in fault(Route(address, authority.certificate.decode(), site.route.key))


def test_a_foreign_certificate_is_not_trusted(site):
    other = credentials.new_authority(DAY).certificate.decode()
    assert "not from this federation" in fault(replace(site.route, trust=other))


def test_a_running_server_renews_a_certificate_that_is_due(federation, site, monkeypatch):
    state, tls = ServerState(federation.state), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    with monkeypatch.context() as patch:
        patch.setattr("corneafed.server.state._LIFETIME", -timedelta(minutes=1))
        state.renew_certificate()
    tls.load_cert_chain(state.certificate_file)
    service._renew(state, tls)
    assert not state.certificate_is_due()
    with tls_port(tls) as address:
        assert "HTTP 403" in fault(replace(site.route, address=address))


def test_a_second_server_and_a_job_for_an_unknown_site_are_refused(federation, site, tmp_path):
    assert "already running" in federation.do("start", status=1)
    tasks = {"ulcer": {"sites": [site.name[:-1]]}}
    job = write_yaml(tmp_path / "job.yaml", {"privacy": "none", "tasks": tasks})
    printed = federation.do("run", job, "--out", tmp_path / "run", status=2)
    assert "is not admitted" in printed
    assert not (tmp_path / "run").exists()


def test_a_job_waits_for_a_site_that_is_gone_and_stops_if_it_is_revoked(federation, site, tmp_path):
    tasks = {"ulcer": {"sites": [site.name]}}
    job = write_yaml(tmp_path / "job.yaml", {"privacy": "none", "tasks": tasks})
    running = federation.run(job, tmp_path / "run")
    running.says(f"Paused: waiting for {site.name} to connect")
    until(lambda: f"waiting for {site.name} to connect" in federation.do("status"))
    federation.do("revoke", site.name)
    assert f"{site.name} was revoked" in running.finish(status=1)
    assert not (tmp_path / "run" / "report.html").exists()


class ScriptedNode:
    def __init__(self, calls, replies):
        self._replies = replies
        _, self.poll, self._send, _, _, _, self._push, _ = calls

    def receive(self):
        return until(lambda: self.poll() or (self._replies.done() and self._replies.result()))[0]

    def reply(self, payload, to, *, whole=True):
        reply = messages.reply(payload, to)
        reply.metadata.__dict__["_message_id"] = reply.object_id
        wanted, session = self._send(reply, get_object_tree(reply), 0.0)
        objects = get_all_nested_objects(reply)
        for each in sorted(wanted)[not whole :]:
            self._push(to.metadata.run_id, session, each, objects[each].deflate())


@contextmanager
def asking(federation, site, *payloads):
    """Send the payloads in order from a coordinator. Yield the node, and the replies' future."""

    def ask():
        key = Membership.of(site.state).member.node_key.encode()
        with open_run(Endpoint.wait_for(federation.state / "endpoint.json"), in_time) as grid:
            site_names = wait_for_sites(grid, {key: site.name}, in_time)
            return coordinate(
                lambda b: [list(b(p, None)) for p in payloads], grid, site_names, in_time
            )

    def in_time(*awaited):
        assert time.monotonic() < deadline

    deadline = time.monotonic() + 120  # less than Flower's own wait for half a reply
    StatusClient(site.route).heartbeat(roster=0)
    with node(site) as calls, ThreadPoolExecutor() as threads:
        replies = threads.submit(ask)
        yield ScriptedNode(calls, replies), replies


def test_a_lost_request_is_sent_again_and_a_reply_after_its_retry_is_dropped(federation, site):
    with asking(federation, site, b"one", b"two") as (scripted, replies):
        lost, retry = scripted.receive(), scripted.receive()
        scripted.reply(b"to the retry", retry)
        second = scripted.receive()
        scripted.reply(b"late", lost)
        scripted.reply(b"to two", second)
    assert replies.result() == [[(1, b"to the retry")], [(1, b"to two")]]


def test_a_request_can_be_lost_before_all_of_it_has_been_sent(federation, site, monkeypatch):
    lost, stock = threading.Event(), http_grid.push_objects
    monkeypatch.setattr(http_grid, "push_objects", lambda *a, **k: lost.wait(60) and stock(*a, **k))
    with asking(federation, site, b"one") as (scripted, replies):
        scripted.receive()
        assert scripted.poll() is None
        lost.set()
        scripted.reply(b"again", scripted.receive())
    assert replies.result() == [[(1, b"again")]]


def test_half_a_reply_is_never_read(federation, site):
    with asking(federation, site, b"one") as (scripted, replies):
        request = scripted.receive()
        scripted.reply(b"half", request, whole=False)
        scripted.reply(b"announced again, in vain", request, whole=False)
        scripted.reply(b"whole", scripted.receive())
    assert replies.result() == [[(1, b"whole")]]


def test_an_exchange_that_is_always_lost_ends_in_a_clear_error(federation, site, monkeypatch):
    monkeypatch.setattr("corneafed.server.app._MOST_LOSSES", 2)
    with asking(federation, site, b"one") as (scripted, replies):
        until(lambda: scripted.poll() is None and replies.done())
    with pytest.raises(CorneafedError, match="was lost 2 times"):
        replies.result()
