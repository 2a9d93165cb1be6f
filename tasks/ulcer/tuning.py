"""The published method's option of tuning the network before its outputs are used as features."""

from dataclasses import replace

import numpy as np

from core.errors import InputError
from core.federation.cases import Case
from core.federation.query import Ask
from core.learning.copies import Alteration
from core.learning.gradient.architecture import Example
from core.learning.gradient.classifiers import PIXELS, Classifier
from core.learning.gradient.rounds import learning_curves, train_network
from core.learning.gradient.settings import Training
from core.learning.gradient.tuned_backbone import tuned_backbone
from core.learning.learner import Fitted, Plan
from core.learning.logits import Logits
from core.learning.svm.learner import Svm
from core.learning.workbench import Workbench
from tasks.ulcer.enhancement import Enhanced, enhance


class EnhancedClassifier(Classifier):
    kind = "enhanced_classifier"

    alterations: tuple[Alteration, ...] = ()

    def example(self, case: Case, bench: Workbench) -> Example:
        return {PIXELS: enhance(super().example(case, bench)[PIXELS])}

    def augment(self, example: Example, rng: np.random.Generator) -> Example:
        """Half of the time, it goes through one of the alterations."""
        if not self.alterations or rng.random() < 0.5:
            return example
        return {PIXELS: self.alterations[rng.integers(len(self.alterations))](example[PIXELS])}


class UlcerSvm(Svm):
    kind = "ulcer_svm"

    tuning: Training | None = None

    def fit(self, ask: Ask, plan: Plan) -> Fitted:
        if self.tuning is None:
            return super().fit(ask, plan)
        members, trained = dict(self.members), {}
        for name, encoder in self.members.items():
            if isinstance(encoder, Enhanced) and isinstance(encoder.of, Logits):
                network = EnhancedClassifier(**dict(encoder.of), alterations=self.copies)
                targets = plan.targets_for(encoder.inputs())
                trained[name] = train_network(
                    ask, plan, name, network, self.tuning, targets=targets
                )
                backbone = tuned_backbone(ask, trained[name], plan.bench.weights)
                members[name] = Enhanced(of=encoder.of.model_copy(update={"backbone": backbone}))
        if not trained:
            raise InputError("The recipe has tuning, but no member of enhanced logits to tune.")
        fitted = self.model_copy(update={"members": members, "tuning": None}).fit(ask, plan)
        return replace(fitted, exhibits=(learning_curves(trained), *fitted.exhibits))
