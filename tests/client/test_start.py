"""Starting a client that nobody watches, and the ways in which Windows differs then."""

import os
import signal
import stat
import urllib.request
from contextlib import closing
from unittest.mock import Mock

import httpx._utils
import pytest

from corneafed.client.membership import Membership
from corneafed.flower.site_connection import SiteConnection
from corneafed.flower.status_client import NoContactError, StatusClient
from tests.deployment.hospitals import write_yaml
from tests.deployment.proxy import Proxy
from tests.deployment.rig import Federation, free_port


@pytest.fixture
def site(tmp_path):
    with Federation(tmp_path) as federation:
        yield federation.invite(write_yaml(tmp_path / "site.yaml", {"name": "A", "exports": {}}))


@pytest.mark.parametrize(
    ("content", "cause"),
    [("name: B\nexports: {}", "was invited as"), ("name: [100%", "site.yaml"), (None, "site.yaml")],
)
def test_the_log_says_why_a_client_did_not_start(site, content, cause):
    site.file.unlink()
    if content:
        site.file.write_text(content)
    assert site.do("start", site.file, status=2).count("Error") == 1
    assert cause in (site.state / "client.log").read_text().partition("The client has ended: ")[2]


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such modes")
def test_starting_closes_a_copied_state_and_site_file_to_others(site):
    site.file.write_text("name: B\nexports: {}")
    for path in (site.state, site.file):
        path.chmod(0o777)
    site.do("start", site.file, status=2)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (site.state, site.file)] == [0o700, 0o600]


@pytest.mark.parametrize(("bypassed", "cause"), [(False, "would not connect"), (True, "is closed")])
def test_a_server_on_the_systems_bypass_list_is_dialled_directly(
    site, monkeypatch, bypassed, cause
):
    route = Membership.of(site.state).route()
    with closing(Proxy(free_port())) as proxy:
        monkeypatch.setattr(httpx._utils, "getproxies", lambda: {"https": proxy.url})
        monkeypatch.setattr(urllib.request, "proxy_bypass", lambda host: bypassed)
        with pytest.raises(NoContactError, match=cause):
            StatusClient(route).heartbeat(roster=0)


@pytest.mark.parametrize(("status", "faults"), [(0, 0), (int(signal.SIGINT), 0), (1, 1)])
def test_a_supernode_that_interrupted_itself_is_no_fault(site, tmp_path, status, faults):
    connection = SiteConnection(Membership.of(site.state).route(), tmp_path, listener := Mock())
    with connection._children as children:
        children.start("It", ["-S", "-c", f"raise SystemExit({status})"], tmp_path / "log", {})
        children.started[0].process.wait()
        connection._report(OSError())
    assert listener.on_error.call_count == faults
