"""What every kind of study shares: its sites, its privacy settings, and its result."""

import json
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata

import yaml

from corneafed.common.blobs import BlobRef
from corneafed.common.errors import InputError
from corneafed.common.plugin_loading import version_of
from corneafed.common.spec import find, split
from corneafed.common.version import VERSION
from corneafed.evaluation.dp_metrics import budget_table, metric_budget_requests
from corneafed.evaluation.patient_flow import CountFlow
from corneafed.evaluation.results import (
    Analyses,
    ClassResult,
    Flow,
    NumberResult,
    Provenance,
    ReportItem,
    TaskResult,
)
from corneafed.features.backbone import Backbone
from corneafed.federation.dp.accounting import BudgetRequest, NoisePlan, calibrate
from corneafed.federation.minimum.cohorts import cover_changes
from corneafed.federation.minimum.site import COUNTS
from corneafed.federation.query import Aggregator
from corneafed.federation.shared_files import drop_copies
from corneafed.studies.plugin_use import coordinator_plugins
from corneafed.studies.protocol import DescriptionStudy, Study, TrainingStudy
from corneafed.studies.registry import task_of

UNLABELLED, TRAINED = "no label", "used in training"  # reasons for leaving a case out
LATE = "added after the run began"
_COUNTS_SHARE = 0.04
_LIBRARIES = ("flwr", "numpy", "opacus", "scikit-image", "timm", "torch", "torchvision")


def plan_noise(study: Study, *, shared: bool) -> NoisePlan | None:
    """Calibrate the noise of every release of a private study. Returns None for an exact one."""
    if study.privacy is None:
        return None
    budget_requests = {COUNTS: BudgetRequest(_COUNTS_SHARE, folds=tuple(study.folding.training))}
    if isinstance(study, TrainingStudy):
        reference = task_of(study).reference()
        budget_requests |= study.recipe.learner.budget_requests(
            study.targets, study.folding, reference
        )
    if not isinstance(study, DescriptionStudy):
        budget_requests |= metric_budget_requests(study.targets, study.folding)
    return calibrate(study.privacy, budget_requests, shared=shared)


def count_flow(aggregator: Aggregator, study: Study) -> Flow:
    """Count the cases that an exact run has now, and those that it was not offered."""
    chosen = study.include.reasons() if study.include else ()
    reasons = (*task_of(study).reasons, UNLABELLED, TRAINED, LATE, *chosen)
    return aggregator.sum(CountFlow(reasons=reasons))


@dataclass(frozen=True)
class RunContext:
    """The sites, the minimum cell size and the noise plan of one run."""

    sites: tuple[str, ...]
    minimum: int
    synthetic: bool = False
    noise: NoisePlan | None = None
    local: bool = False  # one site on its own machine, with no gate
    job_id: str | None = None  # the start of the job's hash, which sites approve
    date: str | None = None  # as YYYY-MM-DD
    job_tasks: int | None = None  # how many the job runs

    @property
    def deviations(self) -> dict[str, float]:
        """The noise multiplier of a sum over all sites, by purpose. Empty in an exact run."""
        return self.noise.in_totals(sites=len(self.sites)) if self.noise else {}

    def flow(self, aggregator: Aggregator, study: Study) -> Flow | None:
        """Count the cases, drop those that another site has, and cover changes since earlier runs.

        None in a private run. There, counts would cost budget, and no patient may decide whether
        another is used.
        """
        if self.noise:
            return None
        flow, include = count_flow(aggregator, study), study.include
        if include and flow.patients < self.minimum:  # counts by class would give their labels
            raise InputError(
                f"Fewer than {self.minimum} patients meet the job's `include` and could be used. "
                f"{' '.join(include.sentences())}"
            )
        if len(self.sites) > 1:
            flow = flow.model_copy(update={"copies": drop_copies(aggregator)})
        cover_changes(aggregator)
        return flow

    def result(
        self,
        study: Study,
        *,
        flow: Flow,
        notes: Sequence[str],
        trained: Mapping[str, dict[str, int]] = {},
        targets: Mapping[str, ClassResult | NumberResult] = {},
        analyses: Mapping[str, Analyses] = {},
        exhibits: Sequence[ReportItem] = (),
        holds_out: bool = False,
    ) -> TaskResult:
        """Assemble the `TaskResult`, adding the provenance and any privacy spent."""
        task = task_of(study)
        spent = [budget_table(self.noise, trained=study.kind == "train")] if self.noise else []
        return TaskResult(
            kind=study.kind,
            version=VERSION,
            task=task.name,
            title=task.title,
            caution=task.caution,
            recipe=study.recipe_name if isinstance(study, TrainingStudy) else None,
            synthetic=self.synthetic,
            sites=self.sites,
            local=self.local,
            minimum=self.minimum,
            privacy=study.privacy,
            holds_out=holds_out,
            flow=flow,
            trained=dict(trained),
            notes=(
                *(study.include.sentences() if study.include else ()),
                *study.rules.notes(),
                *_copies_note(flow),
                *notes,
            ),
            targets=dict(targets),
            analyses=dict(analyses),
            exhibits=(*exhibits, *spent),
            provenance=_provenance(study),
            job_id=self.job_id,
            date=self.date,
            job_tasks=self.job_tasks,
            details=study.details,
        )


def _copies_note(flow: Flow) -> list[str]:
    note = (
        f"Cases of patients who have a file in common with another site: {flow.copies} were left "
        "out of every sum, so that each such patient counts at one site only. Only identical files "
        "are found: not a picture that was saved again, another visit, or a row of numbers."
    )
    return [note] if flow.copies else []


def _provenance(study: Study) -> Provenance:
    recipe = None
    if isinstance(study, TrainingStudy):
        plain = json.loads(split(study.recipe)[0])
        recipe = yaml.safe_dump(plain, sort_keys=False, default_flow_style=None, allow_unicode=True)
    models = [("model", each.sha256) for each in find(study, BlobRef)]
    plugins = [*(study.plugins or ()), *coordinator_plugins(study)]
    return Provenance(
        libraries={"Python": platform.python_version()}
        | {name: metadata.version(name) for name in _LIBRARIES}
        | {f"plug-in {name}": version_of(name) for name in plugins},
        seed=study.seed,
        weights=(*models, *((each.name, each.weights) for each in find(study, Backbone))),
        recipe=recipe,
    )
