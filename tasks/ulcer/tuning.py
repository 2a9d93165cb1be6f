"""The published method's option of tuning the network before its outputs are used as features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.evaluation.interfaces import FitContext, Fitted
from corneafed.features.augmentations import Augmentation
from corneafed.features.logits import Logits
from corneafed.federation.query import Aggregator
from corneafed.federation.query_plan import QueryPlan
from corneafed.learners.gradient.batch import PIXELS, Example
from corneafed.learners.gradient.classifiers import ImageClassifier
from corneafed.learners.gradient.rounds import learning_curves, rounds_plan, train_network
from corneafed.learners.gradient.settings import Training
from corneafed.learners.gradient.tuned_backbone import KeepBackbone, tuned_backbone
from corneafed.learners.svm.learner import Svm
from corneafed.tasks.ulcer.enhancement import Enhanced, enhance


class EnhancedClassifier(ImageClassifier):
    """The network that `UlcerSvm` fine-tunes, on enhanced photos."""

    kind = "enhanced_classifier"

    alterations: tuple[Augmentation, ...] = ()  # a stored field name for the augmentations

    def example(self, case: Case, resources: Resources) -> Example:
        return {PIXELS: enhance(super().example(case, resources)[PIXELS])}

    def augment(self, example: Example, rng: np.random.Generator) -> Example:
        """Applies one random augmentation to half of the examples."""
        if not self.alterations or rng.random() < 0.5:
            return example
        return {PIXELS: self.alterations[rng.integers(len(self.alterations))](example[PIXELS])}


class UlcerSvm(Svm):
    """The SVM learner. With `tuning`, it first fine-tunes each member of enhanced logits."""

    kind = "ulcer_svm"

    tuning: Training | None = None

    def plan(self, targets: Sequence[Target]) -> QueryPlan:
        if self.tuning is None:
            return super().plan(targets)
        return (
            super().plan(targets)
            + rounds_plan(*[self.tuning] * len(self.members))
            + QueryPlan({KeepBackbone: len(self.members)}, builds=(EnhancedClassifier,))
        )

    def fit(self, aggregator: Aggregator, context: FitContext) -> Fitted:
        if self.tuning is None:
            return super().fit(aggregator, context)
        members, trained = dict(self.members), {}
        for name, encoder in self.members.items():
            if isinstance(encoder, Enhanced) and isinstance(encoder.of, Logits):
                network = EnhancedClassifier(**dict(encoder.of), alterations=self.copies)
                targets = context.targets_for(encoder.inputs())
                trained[name] = train_network(
                    aggregator, context, name, network, self.tuning, targets=targets
                )
                backbone = tuned_backbone(aggregator, trained[name], context.resources.weights)
                members[name] = Enhanced(of=encoder.of.model_copy(update={"backbone": backbone}))
        if not trained:
            raise InputError("The recipe has tuning, but no member of enhanced logits to tune.")
        fitted = self.model_copy(update={"members": members, "tuning": None}).fit(
            aggregator, context
        )
        return replace(fitted, exhibits=(learning_curves(trained), *fitted.exhibits))
