"""The pages of a federation that has run jobs, and what guards them."""

import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from corneafed.client.results import list_results
from corneafed.client.state import SiteState
from corneafed.console.app import PAGES
from corneafed.federation.messages import DeclineReason
from tests.client.consortium import KilledError
from tests.console.federation import MARKUP, Federation, text_of


def kill(_):
    raise KilledError


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """One job has finished, and a private one that describes the patients is waiting."""
    made = Federation(tmp_path_factory.mktemp("federation"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("corneafed.server.coordinator.time.sleep", lambda _: made.approve())
        made.finished = made.finish(made.titled_job())
        patch.setattr("corneafed.server.coordinator.time.sleep", kill)
        with pytest.raises(KilledError):
            made.finish(made.titled_job(3, "describe"))
    return made


@pytest.fixture
def site(template, tmp_path):
    return SiteState(shutil.copytree(template.states[0].folder, tmp_path / "site"))


@pytest.fixture
def desk(console, site):
    return console(site.folder)


def approval(desk, site):
    """The address of the waiting job's page, and what its form sends."""
    (request,) = site.approvals.waiting()
    page = desk.page("approval", job=request.job)
    return f"approval?job={request.job}", re.search(r'name="read" value="(\w+)"', page)[1]


def test_every_page_shows_other_people_s_words_as_text(console, template, desk, site):
    coordinator, (study,) = console(template.server.folder), list_results(site)
    coordinator.do("invite", "sites", name=MARKUP)
    query = {"job": study.job, "task": study.task, "id": template.finished.id}
    shown = set()
    for screen in PAGES:
        if not screen.name.endswith("model"):
            reply = (desk if "hospital" in screen.roles else coordinator).get(
                screen.name, params=query
            )
            assert reply.status_code in (200, 422), screen.name
            assert MARKUP not in reply.text, screen.name
            shown |= {screen.name} if MARKUP in text_of(reply.text) else set()
    assert shown >= {"home", "approval", "results", "privacy", "log", "jobs", "job", "sites"}


def test_odd_values_get_a_message_and_no_traceback(console, template, desk):
    coordinator = console(shutil.copytree(template.server.folder, desk.folder.state.parent / "s"))
    names = ("job", "task", "id", "form", "file", "path", "folder", "before", "site", "name")
    names += ("threads", "proxy", "address", "patient", "again", "fingerprint", "code", "other")
    for odd in ("", "../../register", "/\0", "9" * 5000, "²"):
        values = dict.fromkeys(names, odd)
        for screen in PAGES:
            caller = desk if "hospital" in screen.roles else coordinator
            assert caller.get(screen.name, params=dict.fromkeys(names, odd[:400])).status_code < 500
            for action in screen.actions:
                form = values | {"do": action}
                reply = caller.post(screen.name, data=form, follow_redirects=False)
                assert reply.status_code == 303, (screen.name, action, odd)


def test_only_its_own_page_may_act(desk, site):
    page, read = approval(desk, site)
    form, port = {"do": "approve", "read": read}, desk.base_url.port
    for headers in (
        {"Origin": "http://example.org"},
        {"Origin": "null"},
        {"Host": f"example.org:{port}"},
        {"Host": f"localhost:{port}"},
    ):
        assert desk.post(page, data=form, headers=headers).status_code in (400, 403)
    assert desk.post(f"http://127.0.0.1:{port}/guess/{page}", data=form).status_code == 403
    desk.get(f"{page}&do=approve&read={read}")
    assert site.approvals.waiting()
    assert desk.base_url.host == "127.0.0.1"


def test_a_hospital_has_none_of_a_coordinator_s_actions(desk):
    desk.do("found", "found", address="127.0.0.1:9")
    assert not (desk.folder.state / "register.json").exists()


def test_a_disconnection_lasts_until_someone_connects(desk):
    desk.do("disconnect", "connection")
    assert desk.folder.settings().stopped
    desk.do("connect", "connection")
    assert not desk.folder.settings().stopped


def test_the_approval_says_what_this_job_would_do_here(desk, site, cli):
    page, _ = approval(desk, site)
    for shown in text_of(desk.get(page).text), cli("client", "approve", "--state", site.folder)[1]:
        for words in (f"purpose {MARKUP}", f"ethics {MARKUP}", f"a: {MARKUP}", "Up to 80 patients"):
            assert words in shown
        assert "ε = 7 of 10" in shown
        assert "weight" not in shown
        assert shown.count("patients here") == 3


def test_two_clicks_approve_once(desk, site):
    page, read = approval(desk, site)
    with ThreadPoolExecutor(2) as pool:
        pages = list(pool.map(lambda _: desk.do("approve", page, read=read), range(2)))
    assert all("is approved" in each for each in pages)
    job = page.partition("=")[2]
    assert [r.query for r in site.audit.read() if r.person and r.job == job] == [("approved",)]


def test_a_summary_that_has_changed_is_not_approved_unread(desk, site):
    page, read = approval(desk, site)
    (request,) = site.approvals.waiting()
    runs = {t: run.model_copy(update={"concerns": ("New.",)}) for t, run in request.runs.items()}
    site.approvals.submit(request.job, runs, needs_person=True, days=30)
    assert "has changed since" in desk.do("approve", page, read=read)
    assert site.approvals.waiting()


def test_a_refusal_keeps_its_reason(desk, site):
    page, reason = approval(desk, site)[0], next(iter(DeclineReason))
    desk.do("decline", page, reason=reason.name)
    assert reason.value in text_of(desk.get(page).text)
    assert not site.approvals.waiting()


def test_a_withdrawal_needs_the_same_id_twice_and_stays_out_of_the_address(desk, site):
    assert "differ" in desk.do("withdraw", "privacy", patient="s0-7", again="s0-8")
    assert "s0-7" not in site.withdrawals()
    reply = desk.post("privacy", data={"do": "withdraw", "patient": "s0-7", "again": "s0-7"})
    assert "s0-7" in site.withdrawals()
    assert "s0-7" not in str(reply.url)


def test_the_log_s_rows_account_for_every_message(desk, site):
    shown, records = text_of(desk.page("log")), list(site.audit.read())
    counted = map(int, re.findall(r"(?:Sent|Refused) (\d+)", shown))
    assert sum(counted) == sum(not each.person for each in records)
    assert sum(map(int, re.findall(r"(\d+) with sums", shown))) == sum(
        bool(each.epsilon) for each in records
    )


def test_a_finished_model_can_be_tested_by_a_new_job(console, template, tmp_path):
    coordinator = console(shutil.copytree(template.server.folder, tmp_path / "server"))
    (model,) = re.findall(r'<option value="(\w+ keratoconus)"', coordinator.page("new-job"))
    form = {"id": "0" * 16, "kind": "evaluate", "privacy": "none", "every_site": "yes"}
    assert "Tests a model" in coordinator.do("write", "new-job", model=model, **form)
    assert f'value="{model}" selected' in coordinator.page("new-job", form=form["id"])


def test_an_edited_log_is_reported(desk, site):
    site.audit.path.write_bytes(site.audit.path.read_bytes().replace(b'"size":', b'"size":1', 1))
    assert all("was edited" in desk.page(name) for name in ("home", "log"))


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.3.0"])
def test_the_approvals_of_earlier_releases_open(console, tmp_path, release):
    (ledger,) = (Path(__file__).parents[1] / "released" / release).rglob("ledger.json")
    site = SiteState(shutil.copytree(ledger.parent, tmp_path / "site"))
    desk, requests = console(site.folder), site.approvals.all()
    assert requests
    for request in requests:
        shown = text_of(desk.page("approval", job=request.job))
        assert all(sentence in shown for run in request.runs.values() for sentence in run.summary)


def test_a_report_from_the_coordinator_has_none_of_the_console_s_powers(desk, site, browser_page):
    page, read = approval(desk, site)
    (study,) = list_results(site)
    with socket.create_server(("127.0.0.1", 0)) as elsewhere:
        address = f"http://127.0.0.1:{elsewhere.getsockname()[1]}/"
        study.report.write_text(f"""
            <meta name="referrer" content="unsafe-url"><img src="{address}">
            <meta http-equiv="refresh" content="0; url={address}">
            <script src="console.js"></script><script>document.title = "ran"</script>
            <form method="post" action="{page}"><input name="read" value="{read}">
            <button name="do" value="approve">Next</button></form>
            <a href="{address}link" referrerpolicy="unsafe-url">More</a>""")
        browser_page.goto(f"{desk.base_url}report?job={study.job}&task={study.task}")
        browser_page.click("button")
        assert browser_page.title() != "ran"
        browser_page.click("a", no_wait_after=True)
        elsewhere.settimeout(60)
        with elsewhere.accept()[0] as connection:
            request = connection.recv(10_000)
    assert request.startswith(b"GET /link")
    assert desk.base_url.path.encode() not in request
    assert site.approvals.waiting()
