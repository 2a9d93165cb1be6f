"""The published method's option of tuning the network before its outputs are used as features."""

from dataclasses import replace

import numpy as np

from corneafed.common.errors import InputError
from corneafed.common.resources import Workbench
from corneafed.data.cases import Case
from corneafed.evaluation.interfaces import Fitted, Plan
from corneafed.features.augmentations import Alteration
from corneafed.features.logits import Logits
from corneafed.federation.query import Ask
from corneafed.learners.gradient.architecture import Example
from corneafed.learners.gradient.classifiers import PIXELS, Classifier
from corneafed.learners.gradient.rounds import learning_curves, train_network
from corneafed.learners.gradient.settings import Training
from corneafed.learners.gradient.tuned_backbone import tuned_backbone
from corneafed.learners.svm.learner import Svm
from corneafed.tasks.ulcer.enhancement import Enhanced, enhance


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
