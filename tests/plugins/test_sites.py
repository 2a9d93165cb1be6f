"""Real sites, each with its own site file and its own installed packages."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

import corneafed
from corneafed.client.handler import SiteHandler
from corneafed.client.site_file import parse_site_file
from corneafed.client.state import SiteState
from corneafed.common.resources import Resources
from corneafed.common.spec import pack, unpack
from corneafed.federation.messages import Envelope, Refusal, RefusedError, Reply
from corneafed.server.coordinator import run_job
from corneafed.server.job import parse_job
from corneafed.server.run_folder import RunFolder
from corneafed.simulation.simulate import identities
from corneafed.studies.protocol import PackedJob, ProposeJob, RunConfig
from tests.plugins.conftest import EXAMPLE

TASK, NAMES = "redeye.hyperaemia", ("North", "South", "West")
KEYS = identities(NAMES, seed=0)


def site(folder, name, exports, errors=None, **policy):
    data = {"name": name, "exports": exports, "policy": {"require_approval": False} | policy}
    file = parse_site_file(data, source="site.yaml", beside=folder)
    on_error = [] if errors is None else errors
    state = SiteState.create(folder / name)
    return SiteHandler(file, KEYS[name], Resources.default(), on_error.append, state=state)


def job_of(tasks, privacy="none"):
    return parse_job({"privacy": privacy, "tasks": tasks}, source="job", beside=Path(), seed=0)


def proposal(*runs):
    configs = [
        RunConfig(run=study.task, study=study, sites=sites, minimum=10) for study, sites in runs
    ]
    return pack(Envelope(message=ProposeJob(job=PackedJob.of(configs))))


def study_of(task=TASK, **entry):
    return job_of({task: entry}).entries[0].study


def run(handlers, job, out):
    def broadcast(payload, nodes):
        for node in range(len(handlers)) if nodes is None else sorted(nodes):
            yield node, handlers[node].handle(payload)

    return run_job(broadcast, job, RunFolder(out, several=False), Resources.default()).results[0]


def test_the_example_is_under_100_lines():
    files = [file for file in EXAMPLE.rglob("*") if file.suffix in (".py", ".toml", ".yaml")]
    assert sum(len(file.read_text().splitlines()) for file in files) < 100


def test_the_installed_example_trains_across_sites_and_its_model_says_what_it_needs(
    redeye, machine, photos, tmp_path
):
    sites = [
        site(tmp_path, name, {TASK: {"export": folder}}, plugins=["redeye"])
        for name, folder in zip(NAMES, photos, strict=True)
    ]
    result = run(sites, job_of({TASK: {}}), tmp_path / "run")
    assert result.targets["hyperaemia"].ensemble.auc.value > 0.95
    assert result.provenance.libraries["plug-in redeye"] == "1.0"
    (approval,) = sites[0].state.approvals.all()
    assert "redeye 1.0" in approval.runs[TASK].facts.answers["Plug-ins"][0]
    assert "redeye 1.0" in (tmp_path / "run/model/README.md").read_text("utf-8")
    model = corneafed.load(tmp_path / "run")
    assert model.examine({"photo": photos[0] / "1.png"}).row["hyperaemia"] == "present"

    machine.has()
    with pytest.raises(corneafed.InputError, match=r"needs the plug-in redeye 1\.0.*not installed"):
        corneafed.load(tmp_path / "run")


def test_the_coordinator_is_told_which_site_does_not_allow_which_plugin(redeye, photos, tmp_path):
    sites = [
        site(tmp_path, name, {TASK: {"export": folder}}, plugins=["redeye"] * (name != "South"))
        for name, folder in zip(NAMES, photos, strict=True)
    ]
    with pytest.raises(RefusedError) as refused:
        run(sites, job_of({TASK: {}}), tmp_path / "run")
    assert str(refused.value) == (
        "South stopped the run: its policy does not allow the plug-in redeye."
    )


@pytest.mark.parametrize(
    ("installed", "allowed", "refusal"),
    [
        ("example", [], Refusal.PLUGIN_NOT_ALLOWED),
        ("nothing", [], Refusal.PLUGIN_NOT_ALLOWED),  # which does not tell what is installed
        ("nothing", ["redeye"], Refusal.PLUGIN_NOT_INSTALLED),
        ("newer", ["redeye"], Refusal.PLUGIN_VERSION),
        ("broken", ["redeye"], Refusal.PLUGIN_BROKEN),
    ],
)
def test_a_site_declines_by_name_and_goes_on_with_other_jobs(
    redeye, machine, photos, tmp_path, installed, allowed, refusal
):
    (tmp_path / "cases.csv").write_text("patient,kmax,diagnosis\n1,44,normal")
    plain = study_of("keratoconus")
    needing, other = proposal((study_of(), NAMES)), proposal((plain, NAMES), (study_of(), ("X",)))
    version = "2.0" if installed == "newer" else "1.0"
    package = machine.package("redeye", "raise OSError('C:/patients/Ann Lee')", version=version)
    machine.has(*{"example": [redeye], "nothing": []}.get(installed, [package]))
    exports, errors = {TASK: {"export": photos[0]}, "keratoconus": {"export": "."}}, []
    handler = site(tmp_path, "North", exports, errors, plugins=allowed)

    assert unpack(Reply, handler.handle(needing)) == Reply(
        site="North", refusal=refusal, plugin="redeye"
    )
    assert ("Ann Lee" in str(errors[0])) == (installed == "broken")
    assert unpack(Reply, handler.handle(other)).refusal is None
    assert "redeye" not in sys.modules


def test_a_job_cannot_use_a_plugin_that_its_approval_would_not_name(redeye, photos, tmp_path):
    handler = site(tmp_path, "North", {TASK: {"export": photos[0]}}, plugins=["redeye"])
    quiet = study_of().model_copy(update={"plugins": None})
    assert unpack(Reply, handler.handle(proposal((quiet, NAMES)))).refusal is Refusal.UNREADABLE


def test_an_unstated_plugin_that_the_policy_omits_is_not_imported(redeye, machine, tmp_path):
    payload = proposal((study_of().model_copy(update={"plugins": None}), NAMES))
    machine.has(redeye)
    reply = unpack(Reply, site(tmp_path, "North", {}).handle(payload))
    assert (reply.refusal, "redeye" in sys.modules) == (Refusal.PLUGIN_NOT_ALLOWED, False)


def test_a_private_run_needs_the_plugins_promise(redeye, machine, photos, tmp_path):
    (entry,) = job_of({TASK: {}}, privacy=3).entries
    source = (EXAMPLE / "redeye/__init__.py").read_text().replace("private=True", "private=False")
    package = machine.package("redeye", source)
    (package / "fast.yaml").write_bytes((EXAMPLE / "redeye/fast.yaml").read_bytes())
    machine.has(package)
    with pytest.raises(corneafed.InputError, match="redeye does not support differential privacy"):
        job_of({TASK: {}}, privacy=3)
    handler = site(tmp_path, "North", {TASK: {"export": photos[0]}}, plugins=["redeye"])
    reply = unpack(Reply, handler.handle(proposal((entry.study, NAMES))))
    assert reply.refusal is Refusal.PLUGIN_NOT_PRIVATE


@pytest.mark.slow
def test_the_example_trains_privately_in_separate_processes(redeye, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(redeye), prepend=os.pathsep)
    (result,) = corneafed.simulate(TASK, photos, tmp_path / "run", epsilon=8, network=True).results
    rows = corneafed.predict(tmp_path / "run", photos[0]).rows
    assert result.privacy.epsilon == 8
    assert np.isfinite([float(row["p_hyperaemia_present"]) for row in rows]).all()


def test_only_its_own_site_needs_a_reader_and_its_approval_names_it(redeye, machine, tmp_path):
    payload = proposal((study_of("keratoconus"), NAMES))
    (tmp_path / "1.json").write_text('{"steepest": 44, "thinnest": 0.5}')
    (tmp_path / "cases.csv").write_text("patient,exam,diagnosis\n1,1.json,normal")
    exports = {"keratoconus": {"export": "cases.csv", "reader": "redeye.json_exams"}}
    north = site(tmp_path, "North", exports, plugins=["redeye"])
    assert unpack(Reply, north.handle(payload)).refusal is None
    (approval,) = north.state.approvals.all()
    said = approval.runs["keratoconus"].facts.answers["Plug-ins"][0]
    assert said == "The export is read by the plug-in redeye 1.0."
    reply = unpack(Reply, site(tmp_path, "South", exports).handle(payload))
    assert (reply.refusal, reply.plugin) == (Refusal.PLUGIN_NOT_ALLOWED, "redeye")


def test_a_site_does_not_need_the_coordinators_optimiser(redeye, machine, tmp_path):
    members = {"a": {"kind": "perceptron", "columns": ["kmax"]}}
    learner = {"kind": "gradient", "members": members, "training": {"algorithm": "redeye.momentum"}}
    payload = proposal((study_of("keratoconus", recipe={"learner": learner}), NAMES))
    machine.has()
    (tmp_path / "cases.csv").write_text("patient,kmax,diagnosis\n1,44,normal")
    north = site(tmp_path, "North", {"keratoconus": {"export": "cases.csv"}})
    assert unpack(Reply, north.handle(payload)).refusal is None
    (approval,) = north.state.approvals.all()
    assert "its own plug-in redeye" in approval.runs["keratoconus"].facts.answers["Plug-ins"][0]
