"""The main table's last row: the recipe trained with every site's patients in one place.

Only a simulation can give it, since it needs the patients' own data and predictions.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.data.cases import Case
from corneafed.data.folds import fold_of
from corneafed.evaluation.analyses.main_table import ONE_SITE, compared
from corneafed.evaluation.analyses.paired import paired_differences
from corneafed.evaluation.analyses.scorecards import scorecards
from corneafed.evaluation.ensemble import (
    DerivedOutputs,
    on_every_fold,
    outputs_of,
)
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.predictions import PREDICTIONS, Predictions
from corneafed.evaluation.results import Approach, ApproachResult, TaskResult, Withheld
from corneafed.federation.local_aggregator import LocalAggregator
from corneafed.federation.site_context import SiteContext
from corneafed.simulation.site import Reader, ScoredCases, SimulatedSite
from corneafed.studies.protocol import RunConfig, TrainingStudy
from corneafed.studies.run_context import RunContext
from corneafed.studies.training import learn

_FEDERATED = on_every_fold(Fusion(members=(Approach.FEDERATED,)))
_NOTE = "The same recipe, trained again with the same patients in one place."


class _Given(DerivedOutputs):
    """Predictions that were made beforehand."""

    kind = "given"

    rows: Floats

    def outputs(self, site: SiteContext, target: str) -> Floats:
        return np.where(np.isnan(outputs_of(self.by_fold, site, target)), np.nan, self.rows)


def with_pooled(
    result: TaskResult,
    config: RunConfig,
    sites: Mapping[str, SimulatedSite],
    read: Reader,
    resources: Resources,
    *,
    asked: bool,
) -> TaskResult:
    """Add the row to a training run's result. A recipe with rounds gets it only if `asked`."""
    if not isinstance(study := config.study, TrainingStudy):
        return result
    rows: Mapping[str, ApproachResult | Withheld]
    if why := _why_not(config, asked=asked):
        rows = dict.fromkeys(result.analyses, Withheld(why=why))
    else:
        own = [sites[name] for name in config.sites]
        used = [(read(s.file().exports[study.task], study).cases, s.scored()) for s in own]
        recipe = study.recipe.model_copy(update={"learner": study.recipe.learner.model_only()})
        study = study.model_copy(update={"recipe": recipe})
        with resources.progress(f"Training {study.task} on the pooled data", None):
            rows = _train(study, result, used, resources, bytes.fromhex(own[0].identity.fold_key))
    analyses = {
        name: each.model_copy(
            update={"approaches": each.approaches | {str(Approach.POOLED): rows[name]}}
        )
        for name, each in result.analyses.items()
    }
    return result.model_copy(update={"analyses": analyses})


def _why_not(config: RunConfig, *, asked: bool) -> str | None:
    if len(config.sites) == 1:
        return ONE_SITE
    if config.study.privacy:
        return "Its figures would be exact, and so not covered by this run's ε."
    if config.study.folding.holds_out and not asked:
        return "It takes as long again as the run. Ask for it with --pooled."
    return None


def _train(
    study: TrainingStudy,
    result: TaskResult,
    sites: Sequence[tuple[Sequence[Case], ScoredCases]],
    resources: Resources,
    fold_key: bytes,
) -> dict[str, ApproachResult]:
    """Train on the patients and classes that the federation used, and compare case by case.

    `sites` holds each site's export, and what the site scored.
    """
    targets = tuple(each.target for each in result.targets.values())
    recipe = study.recipe.model_copy(update={"merge": {}, "leave_out": {}})
    study = study.model_copy(update={"targets": targets, "recipe": recipe})
    cases = _in_one_place(sites, fold_key)
    site = SiteContext(
        cases, targets, resources, folding=study.folding, fold_key=fold_key, minimum=1
    )
    aggregator = LocalAggregator(site)
    ensembles = learn(aggregator, study, resources, RunContext(("pooled",), 1)).rules.ensembles
    scorers = {
        t.name: (
            t,
            _Given(by_fold=_FEDERATED, rows=outputs_of(ensembles[t.name].by_fold, site, t.name)),
        )
        for t in targets
    }
    site.state[PREDICTIONS] = Predictions()
    for name in scorers:
        federated = np.vstack([scored.predictions[name] for _, scored in sites])
        site.state[PREDICTIONS].add(name, Approach.FEDERATED, federated)
    cards, differences = scorecards(aggregator, scorers), paired_differences(aggregator, scorers)
    return {t.name: compared(t, cards[t.name], differences[t.name], [_NOTE]) for t in targets}


def _in_one_place(
    sites: Sequence[tuple[Sequence[Case], ScoredCases]], fold_key: bytes
) -> list[Case]:
    """Two sites may use one id. The later patient then gets another, which is in the same fold."""
    cases: list[Case] = []
    for export, scored in sites:
        by_id = {(case.patient, case.id): case for case in export}
        earlier = {case.patient for case in cases}
        taken, names = earlier | {patient for patient, _ in scored.ids}, {}
        for patient in earlier.intersection(patient for patient, _ in scored.ids):
            others = (f"{patient} ({number})" for number in itertools.count())
            fold = fold_of(patient, fold_key)
            names[patient] = next(
                name for name in others if name not in taken and fold_of(name, fold_key) == fold
            )
        cases += [
            replace(by_id[key], patient=names.get(key[0], key[0]), labels=labels)
            for key, labels in zip(scored.ids, scored.labels, strict=True)
        ]
    return cases
