"""What a member's training cases lack, and which gaps the trained member will be able to answer."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from corneafed.common.arrays import Bools, Floats
from corneafed.common.spec import Spec
from corneafed.evaluation.interfaces import FitContext
from corneafed.features.covariance import (
    PATIENTS_PER_COLUMN,
    RIDGE,
    rounding_step,
    whitening_of,
)
from corneafed.features.encoders import Columns, Encoder
from corneafed.features.joined import parts_of
from corneafed.features.scaler import Scaler
from corneafed.federation.query import Aggregator
from corneafed.learners.closed_form.moments import SumMoments
from corneafed.learners.closed_form.pairwise import CountPairs, Pairwise

# With many features, the noise of `Pairwise` costs more than the bias that it removes.
_MOST_COLUMNS = 32
_MOST_PARTS = 4  # a member of more parts gets heads for the lack of one only
_USUAL = 0.9  # the share of the training cases that have a usual column


class Gaps(Spec):
    """How a member treats missing features."""

    # By target, `(groups, features, features)`, as from `CountPairs`; empty if it was not asked.
    pairs: dict[str, Floats] = {}
    # The subsets of the features that get heads; None for any, from a saved covariance.
    subsets: tuple[Bools, ...] | None = ()

    @classmethod
    def of(
        cls,
        encoder: Encoder,
        widths: Sequence[int],
        recorded: Bools,
        pairs: Mapping[str, Floats],
        context: FitContext,
    ) -> Self:
        """`widths` are the parts' numbers of features, and `recorded` is `(features,)`."""
        if pairs:
            if may_save_covariance(encoder.inputs(), tuple(pairs), context):
                return cls(pairs=pairs, subsets=None)
            counts = next(iter(pairs.values())).sum(axis=0).diagonal()
            subsets = [counts >= _USUAL * counts.max()]
        else:
            subsets = [np.repeat(kept, widths) for kept in _parts_kept(parts_of(encoder))]
        subsets = [subset & recorded for subset in subsets]
        return cls(pairs=pairs, subsets=[s for s in subsets if 0 < s.sum() < recorded.sum()])

    def in_training(self, count: float) -> bool:
        """Whether `pairs` show a feature that some of the `count` cases have, and some lack."""
        counts = [each.sum(axis=0).diagonal() for each in self.pairs.values()]
        return any(((each > 0.5) & (each < count - 0.5)).any() for each in counts)


def pair_query(encoder: Encoder, targets: tuple[str, ...]) -> CountPairs | None:
    """The query for a member's `Gaps.pairs`, or None unless it is made of a few columns."""
    narrow = 1 < len(encoder.inputs()) <= _MOST_COLUMNS
    if narrow and all(isinstance(part, Columns) for part in parts_of(encoder)):
        return CountPairs(encoder=encoder, targets=targets)
    return None


def in_every_class(pairs: Mapping[str, Floats]) -> Bools:
    """The features that have cases of every class. Nothing compares the classes on the others."""
    counts = [each.diagonal(axis1=1, axis2=2) for each in pairs.values()]
    return np.vstack([each[:-1] if len(each) > 1 else each for each in counts]).min(axis=0) > 0


def may_save_covariance(
    columns: Sequence[str], targets: Sequence[str], context: FitContext
) -> bool:
    """Whether enough training patients stand behind these recorded numbers for each target."""
    patients = np.array(
        [[context.cell_counts.patients(t, name).sum() for name in columns] for t in targets]
    )
    recorded = max(int(np.sum(patients.any(axis=0))), 1)
    return bool(patients.max(axis=1).min() >= PATIENTS_PER_COLUMN * recorded)


def pool_whitening(
    aggregator: Aggregator, context: FitContext, columns: Columns, scaler: Scaler
) -> Floats | None:
    """The rounded whitening matrix of the recorded columns, or None if it may not be saved."""
    targets, recorded = context.targets_for(columns.columns)[:1], scaler.recorded
    counting = pair_query(columns, targets)
    if not (targets and counting and may_save_covariance(columns.columns, targets, context)):
        return None
    target = next(each for each in context.targets if each.name in targets)
    moments = aggregator.sum(SumMoments(encoder=columns, scaler=scaler, targets=targets))
    pairs = aggregator.sum(counting)[target.name]
    fit = Pairwise.of(moments, target.name, pairs, numeric=target.numeric).estimates(recorded)
    covariance = fit.covariance + RIDGE * np.eye(len(fit.covariance))
    if not target.numeric:
        covariance += (fit.effects * moments.sizes[target.name] / moments.count) @ fit.effects.T
    return whitening_of(covariance, rounding_step(moments.count))


def _parts_kept(parts: Sequence[Encoder]) -> list[Bools]:
    """A mask `(parts,)` for each way to lack some inputs. Parts of one input go together."""
    inputs = list(dict.fromkeys(part.inputs() for part in parts))
    sizes = range(1, len(inputs) if len(inputs) <= _MOST_PARTS else 2)
    return [
        np.array([part.inputs() not in lacking for part in parts])
        for size in sizes
        for lacking in itertools.combinations(inputs, size)
    ]
