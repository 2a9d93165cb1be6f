"""The private form of `fast` for a recipe with `private_members`: a few meaningful numbers.

How far a measurement is from the usual says how ill an eye is, so each keeps its size.
"""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.data.folds import FoldScheme
from corneafed.evaluation.interfaces import FitContext
from corneafed.features.joined import parts_of
from corneafed.federation.dp.accounting import BudgetRequest
from corneafed.federation.minimum.site import CountPatients
from corneafed.federation.site_context import PATIENTS
from corneafed.learners.dp_linear.declared import Projected
from corneafed.learners.dp_linear.heads import ProjectedMember, StandardisedMember
from corneafed.learners.dp_linear.learner import DPLinear, fitted_to_reference
from corneafed.learners.dp_linear.projection import fit_projection
from corneafed.learners.dp_linear.standardiser import Standardiser, require_public_scale

_SEEN = 2.0  # a class whose noisy count is under this many deviations of the noise may be empty
_LEAST_CLASS = 0.25  # as a share of the mean class size


class DPStandardised(DPLinear):
    """`DPLinear` on publicly scaled measurements. Only a `Projected` member is projected."""

    kind = "standardised_descent"

    def budget_requests(
        self, targets: Sequence[Target], folding: FoldScheme, reference: Sequence[Case]
    ) -> dict[str, BudgetRequest]:
        for encoder in parts_of(*self.members.values()):
            if not isinstance(encoder, Projected):
                require_public_scale(encoder, reference)
        return super().budget_requests(targets, folding, reference)

    def prior_only(
        self, targets: Sequence[Target], reference: Sequence[Case], resources: Resources
    ) -> ProjectedMember:
        rng = np.random.default_rng(0)
        parts = tuple(
            fit_projection(each, each.encode(reference, resources), rng)
            if isinstance(each, Projected)
            else Standardiser.public(each, reference, resources)
            for each in parts_of(*self.members.values())
        )
        member = StandardisedMember(parts=parts, targets=tuple(targets), weights={})
        scores = [part(part.encoder.encode(reference, resources)) for part in parts]
        # Each part is also learnt alone, since a site may have only maps, or only indices.
        alone = ([each * (each is kept) for each in scores] for kept in scores)
        rows = np.vstack([member.design(each) for each in (scores, *alone)])
        return fitted_to_reference(member, rows, list(reference) * (1 + len(parts)))

    def balance(self, target: Target, context: FitContext) -> Floats:
        """Weigh each class down to the size of the smallest that is surely there.

        Weighing down to an empty or tiny class would leave no signal beside the noise.
        """
        if target.numeric:
            return np.ones(2)
        sizes = context.cell_counts.patients(target.name)
        counting = CountPatients(targets=tuple(t.name for t in context.targets), of=(PATIENTS,))
        smallest = sizes.min(where=sizes > _SEEN * context.deviation(counting), initial=sizes.max())
        weights: Floats = np.minimum(max(smallest, _LEAST_CLASS * sizes.mean()) / sizes, 1)
        return weights
