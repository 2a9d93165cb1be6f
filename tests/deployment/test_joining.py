"""Joining over the link, against a real server."""

import json
import ssl

import httpx
import pytest

from corneafed.client import joining
from corneafed.client.membership import Membership, accept
from corneafed.client.state import SiteState
from corneafed.common.errors import InputError
from corneafed.federation.enrolment import Invitation, JoinRequest
from corneafed.federation.join_code import join_code
from corneafed.flower.join_route import (
    JOIN,
    JOIN_REFUSAL_HEADER,
    LARGEST_REQUEST,
    MOST_PER_MINUTE,
    TICKET_HEADER,
)
from corneafed.flower.status_client import NoContactError, StatusClient
from corneafed.server.overview import overview
from corneafed.server.state import ServerState
from tests.deployment.hospitals import write_yaml
from tests.deployment.rig import Federation, code_in, command


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    with Federation(tmp_path_factory.mktemp("federation")) as made:
        made.start()
        yield made


@pytest.fixture
def server(federation):
    return ServerState(federation.state)


@pytest.fixture
def site(federation, tmp_path):
    return federation.invite_online(write_yaml(tmp_path / "site.yaml", {"name": tmp_path.name}))


def heartbeat(site):
    return StatusClient(Membership.of(site.state).route()).heartbeat(roster=0)


def standing(server, name):
    return next(each.standing for each in overview(server).outsiders if each.name == name)


def post(invitation, content, *, secret=None):
    """Send a body to the join route, and return the name of its refusal, if any."""
    response = httpx.post(
        f"https://{invitation.address}{JOIN}",
        content=content,
        headers={TICKET_HEADER: secret or invitation.ticket.secret},
        verify=ssl.create_default_context(cadata=invitation.authority),
    )
    return response.headers.get(JOIN_REFUSAL_HEADER)


def request_for(invitation, folder):
    membership = accept(folder, invitation)
    return JoinRequest(member=membership.member, nonce=membership.nonce)


def test_a_site_is_admitted_by_its_code_and_by_nothing_less(federation, site):
    status = federation.do("status")
    assert f"{site.name}: asks to join" in status
    assert site.code not in status
    assert site.code in site.do("status")
    assert code_in(site.do("join", site.invitation)) == site.code
    wrong = f"{(int(site.code.replace('-', '')) + 1) % 10**8:08}"
    assert "not the code" in federation.do("admit", site.name, "--code", wrong, status=2)
    with pytest.raises(NoContactError, match="not been admitted"):
        heartbeat(site)
    for _ in range(2):
        federation.do("admit", site.name, "--code", site.code.replace("-", " "))
    assert heartbeat(site).roster.by_name()[site.name] == Membership.of(site.state).member


def test_an_invitation_takes_one_request_and_the_same_one_again(site, server, tmp_path):
    again = ("client", "join", site.invitation, "--state", tmp_path / "other")
    assert "Another machine has used" in command(*again, status=1)
    lost = Membership.of(site.state).model_copy(update={"code": None})  # as if no answer had come
    lost.keep(site.state)
    assert code_in(site.do("join", site.invitation)) == site.code
    assert server.pending(site.name)[1].member == lost.member


def test_a_rejected_site_is_told_and_can_be_invited_again(federation, server, site):
    federation.do("reject", site.name)
    assert standing(server, site.name) == "rejected"
    assert "No request" in federation.do("admit", site.name, "--code", site.code, status=2)
    with pytest.raises(NoContactError, match="has rejected"):
        heartbeat(site)
    federation.do("invite", site.name, "--out", site.invitation)
    federation.do("admit", site.name, "--code", code_in(site.do("join", site.invitation)))
    assert "Revoke it instead" in federation.do("reject", site.name, status=2)


def test_an_invitation_that_is_replaced_cancelled_or_expired_is_void(server, tmp_path, monkeypatch):
    first = server.invite("Void")
    request = request_for(first, tmp_path).model_dump_json()
    second = server.invite("Void")
    server.reject("Void")
    with monkeypatch.context() as patch:
        patch.setattr("corneafed.server.invitations.now", lambda **_: "2020-01-01 00:00:00Z")
        third = server.invite("Void")
    assert [post(each, request) for each in (first, second, third)] == [
        "UNKNOWN",
        "UNKNOWN",
        "EXPIRED",
    ]
    assert standing(server, "Void") == "expired"
    with pytest.raises(InputError, match="has expired"):
        joining.join(SiteState.create(tmp_path / "late"), third)


def test_an_invitation_that_cannot_be_written_does_not_void_the_last(server, tmp_path, cli):
    earlier = server.invite("Unwritable")
    (tmp_path / "file").touch()
    out = tmp_path / "file" / "invitation"
    status, printed = cli("server", "invite", "Unwritable", "--state", server.folder, "--out", out)
    assert (status, "cannot be written" in printed) == (2, True)
    assert server.open_invitation("Unwritable") == earlier


def test_a_bad_request_does_not_use_up_the_invitation(server, tmp_path):
    invitation = server.invite("Careless")
    request = request_for(invitation, tmp_path)

    def changed(**member):
        return json.dumps(request.model_dump() | {"member": request.member.model_dump() | member})

    bad = [
        "",
        request.model_dump_json() + " " * LARGEST_REQUEST,
        changed(name="Another"),
        changed(name="\x1b[2J"),
        changed(node_key="no key"),
        changed(federation="0" * 64),
    ]
    assert [post(invitation, each) for each in bad] == ["UNREADABLE"] * len(bad)
    assert post(invitation, request.model_dump_json()) is None


def test_the_route_is_rationed_and_strangers_do_not_use_a_sites_ration(server, tmp_path):
    invitation = server.invite("Patient")
    request = request_for(invitation, tmp_path).model_dump_json()
    assert [post(invitation, "", secret="0") for _ in range(MOST_PER_MINUTE + 1)][-1] == "BUSY"
    answers = [post(invitation, request) for _ in range(MOST_PER_MINUTE + 1)]
    assert answers == [None] * MOST_PER_MINUTE + ["BUSY"]


def test_the_code_covers_the_whole_invitation_and_request(site, server):
    issued, request = server.pending(site.name)
    invitation, other = issued.invitation, "1" * 64
    assert join_code(invitation, request, issued.nonce) == site.code
    address = invitation.address.model_copy(update={"port": 1})
    for update in ({"address": address}, {"authority": ""}, {"fold_key": other}):
        assert join_code(invitation.model_copy(update=update), request, issued.nonce) != site.code
    members = (request.member.model_copy(update={key: other}) for key in ("node_key", "mask_key"))
    for update in ({"nonce": other}, *({"member": each} for each in members)):
        assert join_code(invitation, request.model_copy(update=update), issued.nonce) != site.code
    with pytest.raises(InputError, match="does not fit the invitation"):
        join_code(invitation, request, other)  # a server cannot choose its nonce afterwards


def test_an_admitted_site_needs_no_second_call_and_cannot_be_displaced(federation, site, tmp_path):
    federation.do("admit", site.name, "--code", site.code)
    Membership.of(site.state).confirming(heartbeat(site).roster).keep(site.state)
    federation.do("invite", site.name, "--out", site.invitation)
    elsewhere = ("client", "join", site.invitation, "--state", tmp_path / "other")
    assert "with other keys" in command(*elsewhere, status=1)
    assert "admitted already" in site.do("join", site.invitation)


def test_an_invitation_without_a_ticket_is_answered_with_a_file(federation, server, tmp_path):
    file, request = tmp_path / "invitation.json", tmp_path / "request.json"
    file.write_text(server.invite("Early").model_dump_json(exclude={"ticket"}))
    join = ("client", "join", file, "--state", tmp_path / "state")
    assert "answered with a file" in command(*join, status=2)
    command(*join, "--out", request, "--fingerprint", Invitation.read(file).fingerprint)
    fingerprint = Membership.of(tmp_path / "state").member.fingerprint
    assert "Early is admitted" in federation.do("admit", request, "--fingerprint", fingerprint)
