import json
import os
import subprocess

import pytest

from corneafed.client.membership import Contact, Membership
from corneafed.common.errors import InputError
from corneafed.federation.enrolment import Address, ServerStatus
from corneafed.server.state import ServerState
from tests.deployment.hospitals import write_yaml
from tests.deployment.rig import Federation, command, fingerprint_in


def offer_roster(federation, site, change=lambda roster: roster):
    """Store the server's roster at the site, as a heartbeat would. Return its fingerprint."""
    roster = change(ServerState(federation.state).register().roster)
    Contact(status=ServerStatus(session="", roster=roster, sites={}, steps=())).keep(site.state)
    return roster.fingerprint


def test_private_keys_stay_at_the_site_and_are_its_owners_alone(enrolled):
    site = enrolled.sites[0]
    enrolled.admit(site)
    membership = json.loads((site.state / "membership.json").read_text())
    secrets = [membership["mask_key"].encode(), membership["node_key"].splitlines()[1].encode()]
    files = [file for file in enrolled.folder.rglob("*") if file.is_file()]
    holders = [file for file in files if any(each in file.read_bytes() for each in secrets)]
    assert holders == [site.state / "membership.json"]
    keys = [file for file in files if b"PRIVATE KEY" in file.read_bytes()]
    assert {file.parent for file in keys} == {enrolled.state, *(s.state for s in enrolled.sites)}
    if os.name == "posix":
        assert {(f.stat().st_mode & 0o777, f.parent.stat().st_mode & 0o777) for f in keys} == {
            (0o600, 0o700)
        }


def test_a_file_changed_on_its_way_fails_its_fingerprint(enrolled):
    site, other = enrolled.sites
    swapped = json.loads(site.request.read_text()) | {"mask_key": "0" * 64}
    site.request.write_text(json.dumps(swapped))
    printed = enrolled.do("admit", site.request, "--fingerprint", site.fingerprint, status=2)
    assert "not the fingerprint" in printed
    arguments = [
        site.home / "invitation.json",
        "--out",
        other.home / "x",
        "--state",
        other.home / "y",
    ]
    assert "not the fingerprint" in command(
        "client", "join", *arguments, "--fingerprint", "0", status=2
    )
    assert not (other.home / "y").exists()
    assert ServerState(enrolled.state).register().roster.members == ()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_request_may_be_re_encoded_and_its_fingerprint_typed_loosely(enrolled, encoding):
    site = enrolled.sites[0]
    site.request.write_text(site.request.read_text("utf-8"), encoding, newline="\r\n")
    typed = site.fingerprint.upper().replace("-", " ")
    assert f"{site.name} is admitted" in enrolled.do("admit", site.request, "--fingerprint", typed)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[:100], "is damaged"),
        (lambda text: "[1]", "is damaged"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "later corneafed"),
        (lambda text: text.replace("join request", "invitation"), "this command takes"),
        (lambda text: text.replace("St Mary", "\\u001b[2J"), "printable"),
    ],
)
def test_a_wrong_file_is_named_for_what_it_is(enrolled, spoil, cause):
    request = enrolled.sites[1].request
    request.write_text(spoil(request.read_text()))
    assert cause in enrolled.do("admit", request, "--fingerprint", "0", status=2)


def test_only_an_invited_site_of_this_federation_is_admitted(enrolled, tmp_path):
    site = enrolled.sites[0]
    admit = ("admit", site.request, "--fingerprint", site.fingerprint)
    assert "another federation" in Federation(tmp_path / "other").do(*admit, status=2)
    enrolled.admit(site)
    assert site.name in enrolled.do("revoke", "Augenklinik Koln", status=2)
    enrolled.do("revoke", site.name)
    assert f"{site.name}: revoked" in enrolled.do("status")
    assert "has not been invited" in enrolled.do(*admit, status=2)


def test_a_server_moves_without_any_site_enrolling_again(enrolled):
    site = enrolled.sites[0]
    enrolled.admit(site)
    site.do("approve", offer_roster(enrolled, site))
    before = Membership.of(site.state)
    enrolled.do("init", "localhost:8443")
    fingerprint = fingerprint_in(
        enrolled.do("invite", site.name, "--out", site.home / "moved.json")
    )
    site.do("join", site.home / "moved.json", "--fingerprint", fingerprint, "--out", site.request)
    after = Membership.of(site.state)
    assert (after.node_key, after.roster) == (before.node_key, before.roster)
    assert str(after.invitation.address) == "localhost:8443"
    assert ServerState(enrolled.state).register().roster == before.roster


def test_new_keys_need_a_revocation_and_are_pointed_out_to_the_other_sites(enrolled):
    site, other = enrolled.sites
    for each in enrolled.sites:
        enrolled.admit(each)
    other.do("approve", offer_roster(enrolled, other))
    fingerprint = fingerprint_in(
        enrolled.do("invite", site.name, "--out", site.home / "again.json")
    )
    site.request = site.home / "second.json"
    join = ("join", site.home / "again.json", "--fingerprint", fingerprint, "--out", site.request)
    site.fingerprint = fingerprint_in(site.do(*join, "--new-keys"))
    printed = enrolled.do("admit", site.request, "--fingerprint", site.fingerprint, status=2)
    assert "Revoke it first" in printed
    enrolled.do("revoke", site.name)
    enrolled.do("invite", site.name, "--out", site.home / "again.json")
    enrolled.admit(site)
    offer_roster(enrolled, other)
    assert f"{site.fingerprint}  {site.name}  NEW KEYS" in other.do("approve")


def test_a_roster_is_pinned_only_as_a_person_read_it(enrolled):
    site, other = enrolled.sites
    enrolled.admit(site)
    read = offer_roster(enrolled, site)
    enrolled.admit(other)
    current = offer_roster(enrolled, site)
    assert "No roster with that fingerprint" in site.do("approve", read, status=2)
    site.do("approve", current, "--decline")
    assert Membership.of(site.state).identity().roster == {}
    site.do("approve", current)
    assert list(Membership.of(site.state).identity().roster) == [site.name, other.name]
    without = offer_roster(
        enrolled, site, lambda r: r.model_copy(update={"members": r.members[1:]})
    )
    assert "own keys" in site.do("approve", without, status=2)


def test_a_client_with_the_wrong_name_or_a_bad_proxy_certificate_does_not_start(enrolled):
    site, other = enrolled.sites
    assert "was invited as" in site.do("start", other.file, status=2)
    assert "not a certificate" in site.do("start", site.file, "--proxy-ca", site.file, status=2)


def test_a_job_needs_a_running_server(enrolled, tmp_path):
    job = write_yaml(tmp_path / "job.yaml", {"privacy": "none", "tasks": {"ulcer": None}})
    assert "server is not running" in enrolled.do("run", job, "--out", tmp_path / "run", status=1)
    assert not (tmp_path / "run").exists()


@pytest.fixture
def read_only():
    """Permissions do not stop root, so root gets a read-only mount."""
    mounted = []

    def make(folder):
        if os.name != "posix":
            pytest.skip("POSIX permissions")
        if os.geteuid():
            folder.chmod(0o500)
        elif subprocess.run(["mount", "--bind", "-o", "ro", folder, folder]).returncode:
            pytest.skip("cannot make a read-only mount")
        else:
            mounted.append(folder)

    yield make
    for folder in mounted:
        subprocess.run(["umount", folder], check=True)


def test_a_read_only_state_folder_has_its_own_message(enrolled, read_only):
    site = enrolled.sites[0]
    read_only(site.state)
    read_only(enrolled.state)
    assert f"{site.state} cannot be written" in site.do("start", site.file, status=1)
    assert f"{enrolled.state} cannot be written" in enrolled.do("start", status=1)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("FL.example.org", "fl.example.org:443"),
        (" https://fl.example.org:8443/ ", "fl.example.org:8443"),
        ("[::1]:80", "[::1]:80"),
        ("köln.example", "xn--kln-sna.example:443"),
    ],
)
def test_addresses_as_people_type_them(typed, meant):
    assert str(Address.parse(typed)) == meant


@pytest.mark.parametrize("typed", ["", "a b", "a:0", "a:70000", "a:b", "http://a", "a/b", "me@a"])
def test_text_that_is_not_an_address_is_refused(typed):
    with pytest.raises(InputError, match="not an address"):
        Address.parse(typed)
