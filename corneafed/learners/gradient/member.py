"""A trained network, as a saved model holds it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from corneafed.common.arrays import Flags, Floats
from corneafed.common.resources import Workbench
from corneafed.data.cases import Case
from corneafed.evaluation.interfaces import Predictor
from corneafed.features.explanation.heat import Explanation, Outcomes
from corneafed.learners.gradient.architecture import Blueprint

if TYPE_CHECKING:
    from corneafed.learners.gradient.model_runner import Engine


_MOST_MEMBERS = 8


class NetworkMember(Predictor):
    kind = "trained_network"

    blueprint: Blueprint
    tensors: dict[str, Floats]  # those that were trained; the backbone has the rest

    def predict(self, cases: Sequence[Case], bench: Workbench) -> dict[str, Floats]:
        return self._engine(bench).outputs(cases, bench)

    def inputs(self) -> tuple[str, ...]:
        return self.blueprint.architecture.inputs()

    def explain(self, case: Case, bench: Workbench, outcomes: Outcomes) -> list[Explanation]:
        return self.blueprint.architecture.explain(
            self._engine(bench).module, case, bench, outcomes
        )

    def _engine(self, bench: Workbench) -> "Engine":
        """Building one takes a second, so a model's members all stay built for the next exam."""
        from corneafed.learners.gradient.model_runner import engine_for

        engine = engine_for(self.blueprint, bench.weights, held=_MOST_MEMBERS)
        engine.load(self.tensors)
        return engine

    def unfamiliar(self, cases: Sequence[Case], bench: Workbench) -> Flags | None:
        return self.blueprint.architecture.unfamiliar(cases, bench)
