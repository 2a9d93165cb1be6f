"""The base class of every learner."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from corneafed.common.errors import InputError
from corneafed.common.spec import Variant, find
from corneafed.data.cases import Case, Target
from corneafed.data.folds import FoldScheme
from corneafed.evaluation.interfaces import FitContext, Fitted
from corneafed.features.encoders import Columns
from corneafed.features.joined import Joined, merge_overlapping, parts_of
from corneafed.federation.dp.accounting import Budget, BudgetRequest
from corneafed.federation.query import Aggregator
from corneafed.federation.query_plan import QueryPlan


class Learner(Variant):
    """A method that trains a model's members across sites: the `learner` of a recipe."""

    holds_out: ClassVar[bool]  # whether it keeps folds for validation and testing

    @abstractmethod
    def inputs(self) -> Sequence[str]:
        """The names of the inputs that the members read."""

    def counted(self) -> Sequence[str]:
        """The inputs whose patient counts must reach the minimum. See `Encoder.counted`."""
        return [*self.inputs(), *(name for each in find(self, Joined) for name in each.counted())]

    def exposed_columns(self) -> tuple[str, ...]:
        """The recorded values that an exact run would sum in one Gram matrix with image features.

        Such a matrix can be wider than its patients. Whoever holds a patient's scan can then solve
        it for that patient's values, so a job's summary must name them.
        """
        groups = [parts_of(each) for each in merge_overlapping(find(self, Joined))]
        names = (
            name
            for parts in groups
            if not all(isinstance(part, Columns) for part in parts)
            for part in parts
            if isinstance(part, Columns)
            for name in part.columns
        )
        return tuple(dict.fromkeys(names))

    def model_only(self) -> "Learner":
        """The learner without the analyses that only add to the report."""
        return self

    def with_dp(self, budget: Budget) -> "Learner":
        """The learner to use instead in a private run. Its notes name each step it replaces."""
        raise InputError(f"The learner {self.kind} cannot be trained with differential privacy.")

    def budget_requests(
        self, targets: Sequence[Target], folding: FoldScheme, reference: Sequence[Case]
    ) -> dict[str, BudgetRequest]:
        """Every release that `fit` may make in a private run, by purpose.

        The shares of the privacy budget add up to about 0.8.
        """
        return {}

    @abstractmethod
    def plan(self, targets: Sequence[Target]) -> QueryPlan:
        """Every query and notice that `fit` may send, and the members that they may name.

        A site refuses anything else.
        """

    @abstractmethod
    def fit(self, aggregator: Aggregator, context: FitContext) -> Fitted:
        """Train the members, and have each site store their outputs in its `Predictions`."""
