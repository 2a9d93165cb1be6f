"""What a site can tell its own staff: results, a decision, its budget, and why it stopped a job."""

import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corneafed.client.overview import privacy, read_log
from corneafed.client.privacy_ledger import LedgerEntry, LedgerError
from corneafed.client.results import list_results
from corneafed.client.service import missing_exports
from corneafed.client.site_file import parse_site_file
from corneafed.client.state import SiteState
from corneafed.common.errors import InputError
from corneafed.common.folder_names import dated_name
from corneafed.federation.messages import DeclineReason, RefusedError
from corneafed.server.coordinator import run_job
from corneafed.server.job import parse_job
from corneafed.server.run_folder import RunFolder

ENTRY = {"recipe": "recipe.yaml", "classes": {"diagnosis": dict.fromkeys("abc", "")}}


@pytest.mark.usefixtures("with_reports")
def test_results_are_listed_by_title_and_land_in_a_folder_that_says_so(consortium):
    sites = consortium(require_approval=False)
    data = {"title": "../Ectasia: 10–19", "privacy": 2, "tasks": {"keratoconus": ENTRY}}
    job = parse_job(data, source="a test", beside=sites.folder, seed=0)
    folder = RunFolder(sites.folder / "run", several=False)
    run_job(sites.broadcast, job, folder, sites.resources, send_files=True)
    state = sites.states[0]
    (results,) = list_results(state)
    assert (results.title, results.task) == (data["title"], "keratoconus")
    assert results.folder == state.results / f"{results.date}-ectasia-10-19-{results.job[:12]}"
    assert results.report.read_bytes() == (folder.path / "report.html").read_bytes()
    assert results.own_report.is_file()
    results.folder.rename(state.results / results.job[:12])  # as earlier releases named it
    assert list_results(state)[0].model == state.results / results.job[:12] / "model"
    assert privacy(state, sites.policy).epsilon_left == 8


def test_a_reason_reaches_the_coordinator_and_a_double_click_is_one_decision(
    consortium, monkeypatch
):
    sites = consortium()
    state = sites.states[0]

    def decline(seconds):
        (request,) = state.approvals.waiting()
        for _ in range(2):
            state.decide(request, "declined", DeclineReason.DATA)

    monkeypatch.setattr("corneafed.server.coordinator.time.sleep", decline)
    with pytest.raises(RefusedError, match=f"site 0 .* Their reason: {DeclineReason.DATA}"):
        sites.run(sites.job())
    (decision,) = (each for each in read_log(state) if each.record.person)
    assert (decision.repeats, decision.record.reason) == (0, DeclineReason.DATA)
    assert state.stoppage() is None


def test_the_cause_of_a_stop_stays_at_the_site_until_it_is_put_right_or_purged(consortium):
    sites = consortium(require_approval=False)
    state = sites.states[0]

    def unreadable(*_):
        raise InputError("row 7, patient s0-3: kmax is not a number")

    for clear in (lambda: sites.run(sites.job()), lambda: state.purge("s0-3")):
        sites.handlers[0].read = unreadable
        with pytest.raises(RefusedError, match="its export has a problem"):
            sites.run(sites.job())
        assert "row 7" in state.stoppage().cause
        assert not any(b"row 7" in reply for reply in sites.replies)
        sites.restart()
        clear()
        assert state.stoppage() is None


def test_a_missing_export_is_named(tmp_path):
    (tmp_path / "here").mkdir()
    exports = {"ulcer": {"export": "here"}, "esi": {"export": "gone"}}
    file = parse_site_file({"name": "A", "exports": exports}, source="a test", beside=tmp_path)
    (sentence,) = missing_exports(file)
    assert f"esi is missing: nothing is at {tmp_path / 'gone'}" in sentence


@given(st.text())
def test_any_title_gives_a_plain_name_that_ends_in_the_id(title):
    assert re.fullmatch(r"2027-01-04(-\w[\w-]{0,39})?-id", dated_name("2027-01-04 1Z", title, "id"))


def test_the_log_can_be_read_in_two_parts_from_any_byte(tmp_path):
    state = SiteState.create(tmp_path)
    for act in ("first", "second"):
        state.log_act(act)
    for cut in range(state.audit.path.stat().st_size + 2):
        parts = [*state.audit.read(0, cut), *state.audit.read(cut)]
        assert [record.query for record in parts] == [("first",), ("second",)]


def test_the_log_is_known_whole_only_until_something_else_writes_it(tmp_path):
    state = SiteState.create(tmp_path)

    def known_whole():
        return state.audit.is_known_whole(state.ledger().audit)

    def rewrite(content):
        state.audit.path.write_bytes(content)
        os.utime(state.audit.path, (0, 0))  # this clock may not have moved since the last record

    for act in ("first", "second"):
        state.log_act(act)
    assert known_whole()
    rewrite(state.audit.path.read_bytes())  # as restoring a backup does
    assert not known_whole()
    state.log_act("third")
    assert known_whole()
    rewrite(state.audit.path.read_bytes().replace(b"first", b"other"))
    for act in ("fourth", "fifth"):
        assert not known_whole()
        state.log_act(act)


def test_a_ledger_that_was_just_saved_is_still_checked_for_edits(tmp_path):
    state = SiteState.create(tmp_path)
    state.charge(LedgerEntry(time="", job="job", run="run", task="ulcer", budget=None))
    state.ledger_file.write_bytes(state.ledger_file.read_bytes().replace(b"ulcer", b"other"))
    with pytest.raises(LedgerError):
        state.ledger()
