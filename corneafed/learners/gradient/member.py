"""A trained network, as a saved model holds it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import Field

from corneafed.common.arrays import Bools, Floats
from corneafed.common.resources import Resources
from corneafed.data.cases import Case
from corneafed.evaluation.interfaces import Predictor
from corneafed.features.explanation.heat import Explanation, Outcomes
from corneafed.learners.gradient.architecture import ModelSpec

if TYPE_CHECKING:
    from corneafed.learners.gradient.model_runner import ModelRunner


_MAX_MEMBERS = 8


class NetworkMember(Predictor):
    """A trained network: its `ModelSpec` and the tensors that training changed."""

    kind = "trained_network"

    spec: ModelSpec = Field(alias="blueprint")
    tensors: dict[str, Floats]  # by name; frozen tensors come from the backbone's file

    def predict(self, cases: Sequence[Case], resources: Resources) -> dict[str, Floats]:
        return self._runner(resources).outputs(cases, resources)

    def inputs(self) -> tuple[str, ...]:
        return self.spec.architecture.inputs()

    def explain(self, case: Case, resources: Resources, outcomes: Outcomes) -> list[Explanation]:
        if not self.spec.answers(case):
            return []
        return self.spec.architecture.explain(
            self._runner(resources).module, case, resources, outcomes
        )

    def _runner(self, resources: Resources) -> "ModelRunner":
        """Building a runner takes a second, so those of all members are cached between exams."""
        from corneafed.learners.gradient.model_runner import runner_for

        runner = runner_for(self.spec, resources.weights, cache_size=_MAX_MEMBERS)
        runner.load(self.tensors)
        return runner

    def unfamiliar(self, cases: Sequence[Case], resources: Resources) -> Bools | None:
        return self.spec.architecture.unfamiliar(cases, resources)
