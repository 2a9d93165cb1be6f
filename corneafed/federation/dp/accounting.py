"""Privacy accounting: plans a private run's noisy releases, and checks them against a budget."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from pydantic import Field

from corneafed.common.spec import Spec
from corneafed.data.folds import FOLDS

DELTA = 1e-5
EVERY_FOLD = tuple(range(FOLDS))
_PRV_ERROR = 0.01  # as a share of ε; the accountant adds it to what it reports
_LEAST_SAMPLED_NOISE = 0.5  # below it that accountant needs gigabytes, and sampling gains little


class Budget(Spec):
    """An (ε, δ) differential privacy guarantee for each patient."""

    epsilon: float = Field(ge=0.01, le=1000)
    delta: float = Field(DELTA, ge=1e-10, le=1e-3)

    def __str__(self) -> str:
        return f"ε = {self.epsilon:.4g}, δ = {self.delta:.3g}"


@dataclass(frozen=True)
class BudgetRequest:
    """The part of the budget that one purpose asks for.

    `share` is its relative share of the total precision, 1/σ². The other fields are those of
    `BudgetAllocation`.
    """

    share: float
    times: int = 1
    steps: int = 1
    rate: float = 1.0
    folds: tuple[int, ...] = EVERY_FOLD


class BudgetAllocation(Spec):
    """Permission for `times` noisy releases over the patients of `folds`.

    One release of DP-SGD has several `steps`, each of which samples a patient with probability
    `rate`.
    """

    noise: float = Field(gt=0, le=1e6)  # the noise multiplier: standard deviation / bound
    times: int = Field(1, ge=1, le=1_000_000)
    steps: int = Field(1, ge=1, le=1000)
    rate: float = Field(1.0, gt=0, le=1)
    folds: tuple[int, ...] = EVERY_FOLD


class NoisePlan(Spec):
    """Every release that a site may make in one private run, by purpose."""

    allocations: dict[str, BudgetAllocation]
    shared: bool = False  # each site adds part of the noise, and trusts its peers for the rest

    def fits(self, budget: Budget) -> bool:
        """Return whether the plan stays within `budget` for every patient.

        A patient is in one fold, so only the releases over that fold count against them.
        """
        releases_by_fold = {
            tuple(
                (a.noise, a.rate, a.times * a.steps)
                for a in self.allocations.values()
                if fold in a.folds
            )
            for fold in EVERY_FOLD
        }
        return all(_fits(releases, budget) for releases in releases_by_fold if releases)

    def at_site(self, purpose: str, *, sites: int) -> float:
        """Return the noise multiplier that each site applies for `purpose`.

        Shared noise is sized so that the full amount remains after any one site has subtracted its
        own part from the total.
        """
        allocation = self.allocations[purpose]
        shared = self.shared and allocation.steps == allocation.rate == 1
        return allocation.noise / math.sqrt(max(sites - 1, 1) if shared else 1)

    def in_totals(self, *, sites: int) -> dict[str, float]:
        """Return the noise multiplier of the sum over all sites, by purpose."""
        return {
            name: self.at_site(name, sites=sites) * math.sqrt(sites) for name in self.allocations
        }


def calibrate(
    budget: Budget, budget_requests: Mapping[str, BudgetRequest], *, shared: bool
) -> NoisePlan:
    """Return the plan with the least noise that fits `budget`, in the requested proportions."""
    fold_shares = [
        sum(request.share for request in budget_requests.values() if fold in request.folds)
        for fold in EVERY_FOLD
    ]

    def plan(mu: float) -> NoisePlan:
        allocations = {}
        for purpose, request in budget_requests.items():
            all_shares = max(fold_shares[fold] for fold in request.folds)
            per_step = mu**2 * request.share / all_shares / (request.times * request.steps)
            # The central limit approximation only sets proportions; `fits` checks the true cost.
            precision = per_step if request.rate == 1 else math.log1p(per_step / request.rate**2)
            allocations[purpose] = BudgetAllocation(
                noise=precision**-0.5,
                times=request.times,
                steps=request.steps,
                rate=request.rate,
                folds=request.folds,
            )
        return NoisePlan(allocations=allocations, shared=shared)

    mu = _largest(lambda mu: _gaussian_delta(mu, budget.epsilon) < budget.delta, 100.0, steps=30)
    if not plan(mu).fits(budget):
        mu = _largest(lambda mu: plan(mu).fits(budget), mu, steps=6)
    return plan(mu)


def _largest(holds: Callable[[float], bool], above: float, *, steps: int) -> float:
    """Find the largest value under `above` for which `holds` is true, by bisection."""
    while not holds(below := above * 0.8):
        above = below
    for _ in range(steps):
        middle = (below + above) / 2
        below, above = (middle, above) if holds(middle) else (below, middle)
    return below


@lru_cache(maxsize=64)
def _fits(releases: tuple[tuple[float, float, int], ...], budget: Budget) -> bool:
    """Releases are (noise, rate, times). Unsampled ones compose exactly, to one Gaussian."""
    sampled = [release for release in releases if release[1] < 1]
    # Sampling only helps, so a plan that fits without it needs no further accounting.
    if (fits := _gaussian_delta(_mu(releases), budget.epsilon) <= budget.delta) or not sampled:
        return fits
    if min(noise for noise, _, _ in sampled) < _LEAST_SAMPLED_NOISE:
        return False
    mu = _mu([release for release in releases if release[1] == 1])
    from opacus.accountants import PRVAccountant

    accountant = PRVAccountant()
    accountant.history = sampled + ([(1 / mu, 1.0, 1)] if mu else [])
    with warnings.catch_warnings(action="ignore"):  # about log(0) at a rate of 1, and loose orders
        epsilon = accountant.get_epsilon(budget.delta, eps_error=_PRV_ERROR * budget.epsilon)
    return bool(epsilon <= budget.epsilon)


def _mu(releases: Sequence[tuple[float, float, int]]) -> float:
    return math.sqrt(sum(times / noise**2 for noise, _, times in releases))


def _gaussian_delta(mu: float, epsilon: float) -> float:
    """Return δ at `epsilon` for a noise multiplier of 1/`mu` (Balle and Wang 2018, theorem 8)."""
    above, below = (math.erfc((epsilon / mu + half) / 2**0.5) / 2 for half in (-mu / 2, mu / 2))
    return above - (math.exp(epsilon + math.log(below)) if below else 0.0)
