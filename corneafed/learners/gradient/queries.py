"""The queries, notices and training step that sites handle while a network is trained."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Floats
from corneafed.common.spec import pack
from corneafed.federation import training_step
from corneafed.federation.contributions import Contributions, Rows
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.query import Aggregator, Bound, Notice, Statistic
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext
from corneafed.federation.training_step import TrainingStep, Update
from corneafed.learners.gradient.architecture import ModelSpec
from corneafed.learners.gradient.examples import Examples, TrainConfig
from corneafed.learners.gradient.held_out import keep_held_out

if TYPE_CHECKING:
    from corneafed.learners.gradient.model_runner import ModelRunner

TRAIN_PATIENTS = "patients of each member"  # a purpose in the privacy budget


# A site holds these for one member at a time: the one being trained.
_WEIGHT_CHUNKS = StateKey[list[Floats]]("global weights")
_EXAMPLES = StateKey[Examples]("training examples")


def examples_at(site: SiteContext, config: TrainConfig) -> Examples:
    """The site's `Examples` for this config, cached until the config changes."""
    if _EXAMPLES not in site.state or pack(site.state[_EXAMPLES].config) != pack(config):
        site.state[_EXAMPLES] = Examples(site, config)
    return site.state[_EXAMPLES]


def global_weights(site: SiteContext) -> Floats:
    """The weight vector that the coordinator last sent, `(weights,)`."""
    return np.concatenate(site.state[_WEIGHT_CHUNKS])


def _weights_digest(site: SiteContext) -> bytes:
    return hashlib.sha256(global_weights(site).tobytes()).digest()


def runner_at(site: SiteContext, spec: ModelSpec) -> ModelRunner:
    """A runner for this network, loaded with the global weights."""
    from corneafed.learners.gradient.model_runner import runner_for

    runner = runner_for(spec, site.resources.weights)
    runner.load(runner.named(global_weights(site)))
    return runner


class LoadWeights(Notice):
    """Sends sites one chunk of the global weights. Position 0 starts a new vector."""

    kind = "load_weights"
    dp_safe = True

    position: int = Field(ge=0)
    chunk: Floats  # (weights in this chunk,)

    def apply(self, site: SiteContext) -> None:
        earlier = site.state[_WEIGHT_CHUNKS][: self.position] if self.position else []
        site.state[_WEIGHT_CHUNKS] = [*earlier, self.chunk]


class FlushNotices(Statistic[None]):
    """An empty query, which makes the pending notices travel in a message of their own."""

    kind = "deliver"
    empty = True
    counts_only = True

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        return []

    def read(self, totals: Sequence[Floats]) -> None:
        return None


def send_weights(aggregator: Aggregator, weights: Floats) -> None:
    """Send sites a weight vector, one chunk per message. The last goes with the next query."""
    for position, start in enumerate(range(0, len(weights), training_step.CHUNK)):
        if position:
            aggregator.sum(FlushNotices())
        aggregator.notify(
            LoadWeights(position=position, chunk=weights[start : start + training_step.CHUNK])
        )


class CountTrainPatients(Statistic[int]):
    """Counts the patients that the member would be trained on."""

    kind = "count_taught"
    counts_only = True

    config: TrainConfig = Field(alias="lesson")

    def bound(self) -> Bound:
        return Bound(TRAIN_PATIENTS, 1)

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        patients = np.unique(site.patients[examples_at(site, self.config).training])
        return [Rows(patients, np.ones(len(patients)))]

    def read(self, totals: Sequence[Floats]) -> int:
        return round(float(totals[0]))


class TrainRound(TrainingStep):
    """One round of local training, weighted by the site's share of the training data."""

    kind = "train_round"

    config: TrainConfig
    patients: int = Field(ge=1)  # from `CountTrainPatients`
    round: int = Field(ge=1)
    rate: float = Field(ge=0)

    def inputs(self) -> Collection[str]:
        return self.config.spec.architecture.inputs()

    def given(self, site: SiteContext) -> bytes:
        return _weights_digest(site)

    def train(self, site: SiteContext) -> Update:
        from corneafed.learners.gradient.local import train_locally

        # Check the minimum again: a config may use only one half, or only patients with boxes.
        (at_site,) = CountTrainPatients(config=self.config).answer(site)
        if any(0 < count < site.minimum for count in (self.patients, self.patients - at_site)):
            raise RefusedError(Refusal.MINIMUM)
        runner = runner_at(site, self.config.spec)
        samples = examples_at(site, self.config).train_samples
        train_locally(runner, samples, self.config.training, round=self.round, rate=self.rate)
        return Update(runner.read() - global_weights(site), len(samples) / self.patients)


# While BatchNorm's statistics lag behind the weights, a sound network's validation loss can be
# too large for the secure sum. Such a round is only a bad one, and must not end the run.
LARGEST_LOSS = 1e5


class ValidationLoss(Statistic[float | None]):
    """The mean loss of the global weights on the validation fold, or None if it is empty."""

    kind = "validation_loss"
    wide = True

    config: TrainConfig

    def inputs(self) -> Collection[str]:
        return self.config.spec.architecture.inputs()

    def given(self, site: SiteContext) -> bytes:
        return _weights_digest(site)

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        examples = examples_at(site, self.config)
        cases = examples.validation
        losses = runner_at(site, self.config.spec).losses(examples[i] for i in cases)
        losses = np.minimum(losses, LARGEST_LOSS)  # a NaN stays, and is refused
        return [Rows(site.patients[cases], losses), Rows(site.patients[cases], np.ones(len(cases)))]

    def read(self, totals: Sequence[Floats]) -> float | None:
        total, cases = map(float, totals)
        return total / cases if cases > 0.5 else None


class ScoreNetwork(Notice):
    """Has sites score their held-out cases with the global weights."""

    kind = "score_network"
    dp_safe = True

    member: str
    spec: ModelSpec

    def apply(self, site: SiteContext) -> None:
        keep_held_out(site, self.member, runner_at(site, self.spec).outputs)


class UnloadNetwork(Notice):
    """Has sites free the global weights and the cached examples."""

    kind = "clear_desk"
    dp_safe = True

    def apply(self, site: SiteContext) -> None:
        site.state.discard(_WEIGHT_CHUNKS)
        site.state.discard(_EXAMPLES)
