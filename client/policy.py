"""What a site allows. Nothing that a coordinator sends can loosen it."""

from collections.abc import Collection, Iterable
from typing import Literal

from pydantic import Field

from corneafed.client.privacy_ledger import Spending
from corneafed.common.plugin_loading import PluginName
from corneafed.common.spec import Spec
from corneafed.federation.messages import Capabilities, Refusal, RefusedError
from corneafed.federation.site_context import MINIMUM_OVERLAP
from corneafed.studies.protocol import RunConfig


class Policy(Spec):
    """The `policy` section of a site file."""

    tasks: tuple[str, ...] | None = None  # those offered; None for every task with an export
    plugins: tuple[PluginName, ...] = ()  # the installed ones that may be imported and run
    require_approval: bool = True
    approval_days: int = Field(30, ge=1, le=3650)  # after which a job must be approved again
    require_privacy: bool = False
    lifetime_epsilon: float = Field(10, ge=0)
    lifetime_delta: float = Field(1e-4, ge=0, lt=1)
    noise: Literal["own", "shared"] = "own"
    minimum_patients: int = Field(10, ge=1)  # the minimum cell size
    minimum_overlap: int = Field(MINIMUM_OVERLAP, ge=1)  # between the classes of two targets
    minimum_sites: int = Field(3, ge=1)  # in a run, and with patients in an exact sum
    single_site_jobs: bool = False  # whether a job may name this site alone, whatever that minimum
    share_own_figures: bool = False  # rounded and under its name, for a forest plot

    def capabilities(self, exports: Iterable[str]) -> Capabilities:
        """Return what the site tells a coordinator, given the tasks that it has exports for."""
        return Capabilities(
            tasks=tuple(task for task in exports if self.tasks is None or task in self.tasks),
            minimum_patients=self.minimum_patients,
            minimum_overlap=self.minimum_overlap,
            minimum_sites=self.minimum_sites,
            single_site_jobs=self.single_site_jobs,
            shared_noise=self.noise == "shared",
        )

    def check(self, config: RunConfig, *, exports: Iterable[str], roster: Collection[str]) -> None:
        """Raise `RefusedError` unless the policy allows this run. `afford` checks the budget."""
        study, sites = config.study, set(config.sites)
        if study.task not in self.capabilities(exports).tasks:
            raise RefusedError(Refusal.TASK)
        if config.minimum < self.minimum_patients or config.minimum_overlap < self.minimum_overlap:
            raise RefusedError(Refusal.MINIMUM)
        if not sites <= set(roster) or len(sites) < self.sites_needed(config):
            raise RefusedError(Refusal.SITES)
        if study.privacy is None and config.noise_plan is None:
            if self.require_privacy:
                raise RefusedError(Refusal.PRIVACY)
        elif not (study.privacy and config.noise_plan and config.noise_plan.fits(study.privacy)):
            raise RefusedError(Refusal.PLAN)
        elif config.noise_plan.shared and self.noise != "shared":
            raise RefusedError(Refusal.SHARED_NOISE)

    def sites_needed(self, config: RunConfig) -> int:
        """Return how many sites must take part in this run."""
        return 1 if self.single_site_jobs and len(set(config.sites)) == 1 else self.minimum_sites

    def afford(self, total: Spending) -> None:
        """Raise `RefusedError` if `total` exceeds the lifetime privacy budget."""
        slack = 1 + 1e-9  # three runs at ε = 0.1 come to a little over 0.3
        if (
            total.epsilon > self.lifetime_epsilon * slack
            or total.delta > self.lifetime_delta * slack
        ):
            raise RefusedError(Refusal.BUDGET)
