"""A private run's plan of noisy releases, and what it costs."""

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
    epsilon: float = Field(ge=0.01, le=1000)
    delta: float = Field(DELTA, ge=1e-10, le=1e-3)

    def __str__(self) -> str:
        return f"ε = {self.epsilon:.4g}, δ = {self.delta:.3g}"


@dataclass(frozen=True)
class BudgetRequest:
    """What a step of a run asks for. Shares are relative, and are shares of 1/σ²."""

    share: float
    times: int = 1
    steps: int = 1
    rate: float = 1.0
    folds: tuple[int, ...] = EVERY_FOLD


class BudgetAllocation(Spec):
    """`times` releases over the patients of `folds`. A release of DP-SGD is several `steps`, in
    each of which a patient is taken with chance `rate`."""

    noise: float = Field(gt=0, le=1e6)  # its standard deviation over the release's bound
    times: int = Field(1, ge=1, le=1_000_000)
    steps: int = Field(1, ge=1, le=1000)
    rate: float = Field(1.0, gt=0, le=1)
    folds: tuple[int, ...] = EVERY_FOLD


class NoisePlan(Spec):
    """Everything that may leave a site in one private run, by purpose."""

    allocations: dict[str, BudgetAllocation]
    shared: bool = False  # sites add a part of each statistic's noise, and trust peers for the rest

    def fits(self, budget: Budget) -> bool:
        """A patient is in one fold, so pays only for the releases over that fold."""
        paid = {
            tuple(
                (a.noise, a.rate, a.times * a.steps)
                for a in self.allocations.values()
                if fold in a.folds
            )
            for fold in EVERY_FOLD
        }
        return all(_fits(releases, budget) for releases in paid if releases)

    def at_site(self, purpose: str, *, sites: int) -> float:
        """The noise that one site adds to a statistic, over its bound.

        Shared noise is still whole after any one site has subtracted its own part.
        """
        allocation = self.allocations[purpose]
        shared = self.shared and allocation.steps == allocation.rate == 1
        return allocation.noise / math.sqrt(max(sites - 1, 1) if shared else 1)

    def in_totals(self, *, sites: int) -> dict[str, float]:
        return {
            name: self.at_site(name, sites=sites) * math.sqrt(sites) for name in self.allocations
        }


def calibrate(
    budget: Budget, budget_requests: Mapping[str, BudgetRequest], *, shared: bool
) -> NoisePlan:
    """The least noise, in the proportions asked for, that stays inside the budget."""
    load = [
        sum(d.share for d in budget_requests.values() if fold in d.folds) for fold in EVERY_FOLD
    ]

    def plan(mu: float) -> NoisePlan:
        allocations = {}
        for purpose, it in budget_requests.items():
            each = mu**2 * it.share / max(load[fold] for fold in it.folds) / (it.times * it.steps)
            # The central limit of sampled releases sets the proportions, but never the cost.
            precision = each if it.rate == 1 else math.log1p(each / it.rate**2)
            allocations[purpose] = BudgetAllocation(
                noise=precision**-0.5, times=it.times, steps=it.steps, rate=it.rate, folds=it.folds
            )
        return NoisePlan(allocations=allocations, shared=shared)

    mu = _largest(lambda mu: _gaussian_delta(mu, budget.epsilon) < budget.delta, 100.0, steps=30)
    if not plan(mu).fits(budget):
        mu = _largest(lambda mu: plan(mu).fits(budget), mu, steps=6)
    return plan(mu)


def _largest(holds: Callable[[float], bool], above: float, *, steps: int) -> float:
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
    # Sampling only helps, so a plan that fits without counting on it needs no more.
    if (fits := _gaussian_delta(_mu(releases), budget.epsilon) <= budget.delta) or not sampled:
        return fits
    if min(noise for noise, _, _ in sampled) < _LEAST_SAMPLED_NOISE:
        return False
    mu = _mu([release for release in releases if release[1] == 1])
    from opacus.accountants import PRVAccountant

    accountant = PRVAccountant()
    accountant.history = sampled + ([(1 / mu, 1.0, 1)] if mu else [])
    with warnings.catch_warnings(action="ignore"):  # of log(0) at a rate of 1, and of loose orders
        epsilon = accountant.get_epsilon(budget.delta, eps_error=_PRV_ERROR * budget.epsilon)
    return bool(epsilon <= budget.epsilon)


def _mu(releases: Sequence[tuple[float, float, int]]) -> float:
    return math.sqrt(sum(times / noise**2 for noise, _, times in releases))


def _gaussian_delta(mu: float, epsilon: float) -> float:
    """δ at `epsilon`, for noise of 1/`mu` times the bound (Balle and Wang 2018, theorem 8)."""
    above, below = (math.erfc((epsilon / mu + half) / 2**0.5) / 2 for half in (-mu / 2, mu / 2))
    return above - (math.exp(epsilon + math.log(below)) if below else 0.0)
