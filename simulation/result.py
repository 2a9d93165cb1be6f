"""A simulation's result, with what only its caller may see: each case's features and prediction.

These are held in memory. The run's folder never has them, and no real site sends them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.data.folds import fold_of
from corneafed.evaluation.interfaces import Cell
from corneafed.features.batching import map_batches
from corneafed.inference.prediction import identity_cells
from corneafed.server.coordinator import JobResult
from corneafed.simulation.site import Reader, SimulatedSite
from corneafed.studies.protocol import RunConfig
from corneafed.studies.saved_model import BACKBONES, load_model


@dataclass(frozen=True)
class UsedCases:
    """The cases of one exact training run, site by site."""

    cases: Sequence[Case]  # with their labels after any merge
    identities: Sequence[Mapping[str, Cell]]
    predictions: Mapping[str, Floats]  # by target, `(cases, outputs)`
    model: Path

    @classmethod
    def of(
        cls, config: RunConfig, sites: Mapping[str, SimulatedSite], read: Reader, model: Path
    ) -> "UsedCases":
        cases, identities, predictions, study = [], [], [], config.study
        exports: dict[int, dict[tuple[str, str], tuple[Case, dict[str, Cell]]]] = {}
        for name in config.sites:
            site, scored = sites[name], sites[name].scored()
            export = read(settings := site.file().exports[study.task], study)
            if id(export) not in exports:  # the sites of a split share one
                pairs = zip(export.cases, identity_cells(export.cases, settings), strict=True)
                exports[id(export)] = {(c.patient, c.id): (c, cells) for c, cells in pairs}
            for key, labels in zip(scored.ids, scored.labels, strict=True):
                case, cells = exports[id(export)][key]
                fold = fold_of(case.patient, bytes.fromhex(site.identity.fold_key))
                cases.append(replace(case, labels=labels))
                identities.append({"site": name, **cells, "origin": case.origin, "fold": fold})
            predictions.append(scored.predictions)
        joined = {name: np.vstack([each[name] for each in predictions]) for name in predictions[0]}
        return cls(cases, identities, joined, model)


@dataclass(frozen=True, repr=False)
class Simulation(JobResult):
    """The result of `corneafed.simulate` or `corneafed.simulate_job`.

    Attributes
    ----------
    results : tuple of TaskResult
        One for each task that ran: what its `metrics.json` holds.
    skipped : tuple of str
        What did not run or was not used, and why.
    """

    _used: Mapping[str, UsedCases] = field(default_factory=dict, compare=False)

    def predictions(self, task: str | None = None) -> list[dict[str, Cell]]:
        """Return the out-of-fold predictions that the report's figures come from.

        Parameters
        ----------
        task : str, optional
            Needed if the job trained several.

        Returns
        -------
        list of dict
            A row for each case that was used, with its `site`, the columns that name it in
            `corneafed.predict`, its `origin` in the sheet, and its `fold`. For each target `T` it
            has `true_T`, the predicted `T` and, for classes, `p_T_CLASS`. A recipe that holds out a
            test fold predicts only that fold, and the rest are None.

        Raises
        ------
        InputError
            Unless the task was trained without differential privacy.
        """
        task = self._task(task)
        used, (result,) = self._used[task], (each for each in self.results if each.task == task)
        rows = [dict(each) for each in used.identities]
        for name, each in result.targets.items():
            for row, case, outputs in zip(rows, used.cases, used.predictions[name], strict=True):
                row |= _cells(each.target, case, outputs)
        return rows

    def features(self, task: str | None = None) -> dict[str, Floats]:
        """Return what each member of the saved model takes from each case, before any scaling.

        Parameters
        ----------
        task : str, optional
            Needed if the job trained several.

        Returns
        -------
        dict of str to ndarray
            By member, `(cases, features)` in the order of `predictions`, with NaN where a case
            lacks the input. A network that was trained on pixels has no fixed features, and is
            left out.

        Raises
        ------
        InputError
            Unless the task was trained without differential privacy, and its model is still there.
        """
        used = self._used[self._task(task)]
        model = load_model(used.model)
        members = {name: own for name, each in model.members.items() if (own := each.encoders())}

        def encode(cases: Sequence[Case], resources: Resources) -> dict[str, Floats]:
            if model.preparer is not None:
                cases = model.preparer.prepare(cases, resources)
            return {
                name: np.hstack([each.encode(cases, resources) for each in encoders])
                for name, encoders in members.items()
            }

        resources = replace(Resources.default(), weights=used.model / BACKBONES)
        batches = map_batches(used.cases, resources, encode)
        return {name: np.vstack([batch[name] for batch in batches]) for name in members}

    def _task(self, task: object) -> str:
        if not self._used:
            raise InputError("Only training without differential privacy keeps single cases.")
        if task is None and len(self._used) == 1:
            return next(iter(self._used))
        if not isinstance(task, str) or task not in self._used:
            raise InputError(f"`task` should be one of {', '.join(self._used)}.")
        return task


def _cells(target: Target, case: Case, outputs: Floats) -> dict[str, Cell]:
    name, scored = target.name, not np.isnan(outputs[0])
    values: list[Cell] = outputs.tolist() if scored else [None] * len(outputs)
    if target.numeric:
        return {f"true_{name}": case.values.get(name), name: values[0]}
    return {
        f"true_{name}": case.labels.get(name),
        name: list(target.classes)[outputs.argmax()] if scored else None,
        **{f"p_{name}_{each}": value for each, value in zip(target.classes, values, strict=True)},
    }
