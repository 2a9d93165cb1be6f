"""A trained network, as a saved model holds it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from core.arrays import Flags, Floats
from core.federation.cases import Case
from core.learning.explanation.heat import Explanation, Outcomes
from core.learning.gradient.architecture import Blueprint
from core.learning.learner import Predictor
from core.learning.workbench import Workbench

if TYPE_CHECKING:
    from core.learning.gradient.engine import Engine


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
        from core.learning.gradient.engine import engine_for

        engine = engine_for(self.blueprint, bench.weights, held=_MOST_MEMBERS)
        engine.load(self.tensors)
        return engine

    def unfamiliar(self, cases: Sequence[Case], bench: Workbench) -> Flags | None:
        return self.blueprint.architecture.unfamiliar(cases, bench)
