import math

import pytest
from dp_accounting import GaussianDpEvent, PoissonSampledDpEvent
from dp_accounting.pld import PLDAccountant

from corneafed.federation.dp.accounting import (
    Budget,
    BudgetAllocation,
    BudgetRequest,
    NoisePlan,
    calibrate,
)

SUMS = {
    "counts": BudgetRequest(0.04),
    "steps": BudgetRequest(0.7, times=6),
    "metrics": BudgetRequest(0.2, times=2),
}
SAMPLED = SUMS | {"steps": BudgetRequest(0.7, times=10, steps=4, rate=0.25)}


def independent_epsilon(allocations, delta):
    accountant = PLDAccountant(value_discretization_interval=1e-3)
    for each in allocations:
        event = GaussianDpEvent(each.noise)
        sampled = PoissonSampledDpEvent(each.rate, event) if each.rate < 1 else event
        accountant.compose(sampled, each.times * each.steps)
    return accountant.get_epsilon(delta)


@pytest.mark.parametrize(
    ("budget_requests", "epsilon", "least"),
    [(SUMS, 0.5, 0.995), (SUMS, 3, 0.999), (SUMS, 20, 0.999), (SAMPLED, 3, 0.97)],
)
def test_a_plan_spends_its_budget_and_no_more_by_an_independent_accountant(
    budget_requests, epsilon, least
):
    plan = calibrate(Budget(epsilon=epsilon), budget_requests, shared=False)
    spent = independent_epsilon(plan.allocations.values(), 1e-5)
    assert least * epsilon <= spent <= epsilon + 1e-3  # the accountant's error is upward
    assert not plan.fits(Budget(epsilon=0.95 * epsilon))


@pytest.mark.parametrize(("epsilon", "noise"), [(1, 3.7306), (3, 1.3906), (8, 0.6002)])
def test_the_noise_of_one_release_is_the_known_one(epsilon, noise):
    plan = calibrate(Budget(epsilon=epsilon), {"all": BudgetRequest(1)}, shared=False)
    assert plan.allocations["all"].noise == pytest.approx(noise, abs=1e-4)


@pytest.mark.parametrize("epsilon", [0.01, 1000])
def test_the_extreme_budgets_have_a_plan(epsilon):
    budget = Budget(epsilon=epsilon)
    assert calibrate(budget, SUMS, shared=False).fits(budget)


def test_a_patient_pays_only_for_releases_over_their_own_fold():
    training, test = (
        BudgetAllocation(noise=3.74, folds=(1, 2, 3, 4)),
        BudgetAllocation(noise=3.74, folds=(0,)),
    )
    assert NoisePlan(allocations={"a": training, "b": test}).fits(Budget(epsilon=1))
    overlapping = BudgetAllocation(noise=3.74, folds=(0, 1))
    assert not NoisePlan(allocations={"a": training, "b": overlapping}).fits(Budget(epsilon=1))


def test_shared_noise_is_still_enough_after_one_site_subtracts_its_part():
    plan = NoisePlan(allocations={"a": BudgetAllocation(noise=2)}, shared=True)
    assert plan.at_site("a", sites=5) * math.sqrt(4) == pytest.approx(2)
