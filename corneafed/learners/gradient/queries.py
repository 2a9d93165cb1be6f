"""The site's half of the rounds."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Floats
from corneafed.common.resources import Workbench
from corneafed.common.spec import pack
from corneafed.federation import training_step
from corneafed.federation.contributions import Rows, Terms
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.query import Ask, Bound, Notice, Statistic
from corneafed.federation.site_context import Site
from corneafed.federation.training_step import TrainingStep, Update
from corneafed.learners.gradient.architecture import Blueprint
from corneafed.learners.gradient.examples import Examples, Lesson
from corneafed.learners.gradient.held_out import keep_held_out

if TYPE_CHECKING:
    from corneafed.learners.gradient.model_runner import Engine

TAUGHT = "patients of each member"  # a purpose, in a private run


@dataclass
class _Desk:
    """What a site holds of the one member that is being trained."""

    chunks: list[Floats] = field(default_factory=list)  # of the global weights
    examples: Examples | None = None


def examples_at(site: Site, lesson: Lesson) -> Examples:
    desk = site.kept(_Desk)
    if desk.examples is None or pack(desk.examples.lesson) != pack(lesson):
        desk.examples = Examples(site, lesson)
    return desk.examples


def global_weights(site: Site) -> Floats:
    return np.concatenate(site.kept(_Desk).chunks)


def engine_at(site: Site, blueprint: Blueprint) -> Engine:
    """The network, with the global weights."""
    from corneafed.learners.gradient.model_runner import engine_for

    engine = engine_for(blueprint, site.kept(Workbench).weights)
    engine.load(engine.named(global_weights(site)))
    return engine


class LoadWeights(Notice):
    kind = "load_weights"
    private = True

    position: int = Field(ge=0)
    chunk: Floats

    def apply(self, site: Site) -> None:
        site.kept(_Desk).chunks[self.position :] = [self.chunk]


class Deliver(Statistic[None]):
    """It asks for nothing, so that the notices before it travel in a message of their own."""

    kind = "deliver"
    empty = True
    counts_only = True

    def contribute(self, site: Site) -> Sequence[Terms]:
        return []

    def read(self, totals: Sequence[Floats]) -> None:
        return None


def send_weights(ask: Ask, weights: Floats) -> None:
    """The last chunk goes with the next query."""
    for position, start in enumerate(range(0, len(weights), training_step.CHUNK)):
        if position:
            ask(Deliver())
        ask.tell(LoadWeights(position=position, chunk=weights[start : start + training_step.CHUNK]))


class CountTaught(Statistic[int]):
    """How many patients the member would learn from."""

    kind = "count_taught"
    counts_only = True

    lesson: Lesson

    def bound(self) -> Bound:
        return Bound(TAUGHT, 1)

    def contribute(self, site: Site) -> Sequence[Terms]:
        patients = np.unique(site.patients[examples_at(site, self.lesson).training])
        return [Rows(patients, np.ones(len(patients)))]

    def read(self, totals: Sequence[Floats]) -> int:
        return round(float(totals[0]))


class TrainRound(TrainingStep):
    kind = "train_round"

    lesson: Lesson
    patients: int = Field(ge=1)  # from `CountTaught`
    round: int = Field(ge=1)
    rate: float = Field(ge=0)

    def inputs(self) -> Collection[str]:
        return self.lesson.blueprint.architecture.inputs()

    def train(self, site: Site) -> Update:
        from corneafed.learners.gradient.local import train_locally

        # A lesson may take fewer patients than the census cleared: one half, or those with boxes.
        (own,) = CountTaught(lesson=self.lesson).answer(site)
        if any(0 < count < site.minimum for count in (self.patients, self.patients - own)):
            raise RefusedError(Refusal.MINIMUM)
        engine = engine_at(site, self.lesson.blueprint)
        samples = examples_at(site, self.lesson).taught
        train_locally(engine, samples, self.lesson.training, round=self.round, rate=self.rate)
        return Update(engine.read() - global_weights(site), len(samples) / self.patients)


class ValidationLoss(Statistic[float | None]):
    """The mean over the validation fold, or None if that is empty."""

    kind = "validation_loss"
    wide = True

    lesson: Lesson

    def inputs(self) -> Collection[str]:
        return self.lesson.blueprint.architecture.inputs()

    def contribute(self, site: Site) -> Sequence[Terms]:
        examples = examples_at(site, self.lesson)
        cases = examples.validation
        losses = engine_at(site, self.lesson.blueprint).losses(examples[i] for i in cases)
        return [Rows(site.patients[cases], losses), Rows(site.patients[cases], np.ones(len(cases)))]

    def read(self, totals: Sequence[Floats]) -> float | None:
        total, cases = map(float, totals)
        return total / cases if cases > 0.5 else None


class ScoreNetwork(Notice):
    """Sites keep the outputs of the global weights for the held-out folds."""

    kind = "score_network"
    private = True

    member: str
    blueprint: Blueprint

    def apply(self, site: Site) -> None:
        keep_held_out(site, self.member, engine_at(site, self.blueprint).outputs)


class ClearDesk(Notice):
    kind = "clear_desk"
    private = True

    def apply(self, site: Site) -> None:
        site.keep(_Desk())
