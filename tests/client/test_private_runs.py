from dataclasses import replace

import numpy as np
import pytest

from corneafed.client.policy import Policy
from corneafed.data.exports.export import Export, Finding
from corneafed.data.exports.images import ImageFile
from corneafed.evaluation.patient_flow import CountFlow
from corneafed.features.encoders import Columns
from corneafed.federation.aggregator import FederatedAggregator, exchange
from corneafed.federation.dp.accounting import Budget, BudgetAllocation, NoisePlan
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.minimum.site import COUNTS, CountPatients
from corneafed.federation.site_context import PATIENTS
from corneafed.learners.dp_linear.projection import Projection
from corneafed.learners.dp_linear.queries import CENTRE, SumOffsets
from corneafed.studies.protocol import OpenRun, PackedJob, ProposeJob, RunConfig
from tests.client.consortium import KilledError

COUNT = CountPatients(targets=("diagnosis",), of=(PATIENTS,))
WIDE = 20_000


def refusal(action):
    with pytest.raises(RefusedError) as caught:
        action()
    return caught.value.refusal


def opened(sites, allocations, *, epsilon=3, shared=False, propose=True):
    study = sites.job(epsilon).entries[0].study
    plan = NoisePlan(allocations=allocations, shared=shared)
    config = RunConfig(run="run", study=study, sites=sites.names, minimum=10, noise_plan=plan)
    job = PackedJob.of([config])
    for message in [ProposeJob(job=job)] * propose + [OpenRun(job=job, run="run")]:
        list(exchange(sites.broadcast, message, None))
    return FederatedAggregator(sites.broadcast, run="run", nodes=range(len(sites.names)))


def pure_noise(radius):
    """Return a query whose axes are all zero, so that its total is only noise."""
    part = Projection(
        encoder=Columns(columns=("k1", "k2", "kmax")),
        mean=np.zeros(3),
        axes=np.zeros((3, WIDE)),
        centre=np.zeros(WIDE),
    )
    return SumOffsets(parts=(part,), radius=radius)


def totals(sites):
    shares, count = sites.shares(), len(sites.names)
    groups = [shares[start : start + count] for start in range(0, len(shares), count)]
    return [np.sum([share.words for share in group], axis=0).tolist() for group in groups]


@pytest.mark.parametrize(("noise", "variance"), [("own", 3), ("shared", 3 / 2)])
def test_a_total_has_the_noise_that_the_plan_pays_for(consortium, noise, variance):
    sites = consortium(require_approval=False, noise=noise)
    aggregator = opened(sites, {CENTRE: BudgetAllocation(noise=2)}, shared=noise == "shared")
    (total,) = aggregator.sum(pure_noise(radius=5))
    assert total.var() == pytest.approx(variance * (2 * 5) ** 2, rel=6 * (2 / WIDE) ** 0.5)


def test_noise_is_shared_only_if_every_policy_allows_it(consortium):
    sites = consortium(noise="shared")
    assert "sites shared the noise" in sites.run(sites.job(1)).exhibits[-1].caption
    sites.handlers[0].file = replace(sites.handlers[0].file, policy=Policy())
    assert "added its own noise" in sites.run(sites.job(1)).exhibits[-1].caption
    plan = {COUNTS: BudgetAllocation(noise=2)}
    assert refusal(lambda: opened(sites, plan, shared=True)) is Refusal.SHARED_NOISE


def test_a_site_checks_the_cost_of_a_plan_itself(consortium):
    sites = consortium(require_approval=False)
    assert refusal(lambda: opened(sites, {COUNTS: BudgetAllocation(noise=1.38)})) is Refusal.PLAN
    assert not sites.states[0].ledger().entries


def test_nothing_beyond_the_plan_is_answered_even_after_a_restart(consortium):
    sites, plan = consortium(require_approval=False), {CENTRE: BudgetAllocation(noise=2, times=2)}
    aggregator = opened(sites, plan)
    assert refusal(lambda: aggregator.sum(COUNT)) is Refusal.PLAN
    assert refusal(lambda: aggregator.sum(CountFlow(reasons=()))) is Refusal.UNBOUNDED
    (first,), _ = aggregator.sum(pure_noise(1)), aggregator.sum(pure_noise(2))
    assert refusal(lambda: aggregator.sum(pure_noise(3))) is Refusal.PLAN
    sites.restart()
    aggregator = opened(sites, plan)
    assert np.array_equal(aggregator.sum(pure_noise(1))[0], first)
    assert refusal(lambda: aggregator.sum(pure_noise(3))) is Refusal.PLAN


def test_a_run_cannot_be_opened_again_with_another_plan(consortium):
    sites = consortium(require_approval=False)
    opened(sites, {COUNTS: BudgetAllocation(noise=2)})
    assert refusal(lambda: opened(sites, {CENTRE: BudgetAllocation(noise=2)})) is Refusal.DIVERGED


def test_a_run_that_was_never_proposed_does_not_open(consortium):
    sites = consortium()
    plan = {COUNTS: BudgetAllocation(noise=2)}
    assert refusal(lambda: opened(sites, plan, propose=False)) is Refusal.UNKNOWN_RUN


def test_a_sum_of_everyone_cannot_be_paid_for_as_a_sample(consortium):
    aggregator = opened(
        consortium(require_approval=False), {COUNTS: BudgetAllocation(noise=2, rate=0.1)}
    )
    assert refusal(lambda: aggregator.sum(COUNT)) is Refusal.PLAN


def test_noise_too_large_for_the_grid_is_refused(consortium):
    aggregator = opened(consortium(require_approval=False), {CENTRE: BudgetAllocation(noise=1e6)})
    assert refusal(lambda: aggregator.sum(pure_noise(radius=2))) is Refusal.OVERFLOW


def test_patients_outside_the_folds_of_an_allocation_add_nothing(consortium):
    sites = consortium(require_approval=False, lifetime_epsilon=1000)
    aggregator = opened(sites, {COUNTS: BudgetAllocation(noise=0.03, folds=(0,))}, epsilon=1000)
    in_fold = [run.gate._site for h in sites.handlers for run in h._runs.values()]
    expected = sum(len(np.unique(site.patients[site.folds == 0])) for site in in_fold)
    assert aggregator.sum(COUNT)["diagnosis"].sum() == expected


@pytest.mark.parametrize("exchanges", [5, 8, 13])
def test_a_kill_and_a_resume_charge_once_and_draw_no_second_noise(consortium, exchanges):
    sites = consortium(require_approval=False)
    sites.kill_after(exchanges)
    with pytest.raises(KilledError):
        sites.run(job := sites.job(3))
    assert sites.states[0].ledger().total().epsilon == 3  # stopping refunds nothing
    before, masked = totals(sites), sites.shares()[0].words
    sites.replies.clear()
    sites.cases[0].pop()  # a correction does not stop a private run
    sites.run(job)
    assert totals(sites)[: len(before)] == before
    assert not np.any(sites.shares()[0].words == masked)
    assert [entry.budget for entry in sites.states[0].ledger().entries] == [Budget(epsilon=3)]
    assert refusal(lambda: sites.run(job)) is Refusal.FINISHED
    assert not list(sites.states[0].folder.rglob("*.answer"))


def test_a_second_run_adds_to_the_first_and_at_the_cap_the_site_refuses(consortium, cli):
    sites = consortium(lifetime_epsilon=0.3)
    for privacy in (0.1, "none", {"epsilon": 0.2, "delta": 1e-6}):
        sites.run(sites.job(privacy))
    sites.replies.clear()
    assert refusal(lambda: sites.run(sites.job(0.01))) is Refusal.BUDGET
    assert not sites.shares()
    shown = cli("client", "log", "--state", sites.states[0].folder)[1]
    assert "Total: ε = 0.3, δ = 1.1e-05, and exact runs, whose cost is unbounded: 1" in shown


def test_delta_has_a_cap_too(consortium):
    sites = consortium(lifetime_delta=1e-6)
    assert refusal(lambda: sites.run(sites.job(1))) is Refusal.BUDGET


def test_whether_a_site_replies_does_not_depend_on_its_patients(consortium, tmp_path):
    sites, damaged = consortium(), tmp_path / "Doe.png"
    damaged.write_bytes(b"not an image")
    sites.run(sites.job(1))
    usual = [share.shapes for share in sites.shares()]
    sites.replies.clear()
    images = {"sagittal": ImageFile(damaged, "row 2")}
    odd = replace(sites.cases[0][0], images=images, numbers={"k1": float("inf")})
    faulty = Export(tmp_path, (odd,), problems=(Finding("row 3", "k1 is not a number"),))
    sites.handlers[0].read = lambda *_: faulty
    sites.cases[1].clear()
    sites.run(sites.job(1))
    assert [share.shapes for share in sites.shares()] == usual
    (part,) = sites.read[3].runs.values()
    assert "Problems: 2," in " ".join(part.summary)


def test_a_sheet_with_no_patient_column_stops_a_private_run(consortium, tmp_path):
    sites = consortium()
    problem = Finding("cases.csv", "no column is named patient", of_header=True)
    sites.handlers[0].read = lambda *_: Export(tmp_path, (), problems=(problem,))
    assert refusal(lambda: sites.run(sites.job(1))) is Refusal.EXPORT
    assert not sites.states[0].ledger().entries
