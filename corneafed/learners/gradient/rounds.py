"""The coordinator's loop: train one network over the sites, and keep its best round."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from corneafed.common.arrays import Floats
from corneafed.common.errors import CorneafedError, InputError
from corneafed.evaluation.interfaces import Plan
from corneafed.evaluation.results import Curves
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.query import Ask
from corneafed.federation.training_step import mean_change
from corneafed.learners.gradient.architecture import Architecture, Blueprint
from corneafed.learners.gradient.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from corneafed.learners.gradient.examples import Lesson
from corneafed.learners.gradient.member import NetworkMember
from corneafed.learners.gradient.queries import (
    ClearDesk,
    CountTaught,
    Deliver,
    ScoreNetwork,
    TrainRound,
    ValidationLoss,
    send_weights,
)
from corneafed.learners.gradient.server import next_rate, server_step
from corneafed.learners.gradient.settings import Training


@dataclass(frozen=True)
class Trained:
    predictor: NetworkMember
    losses: tuple[float, ...]  # on validation, at the start and after each round
    best_round: int


def train_network(
    ask: Ask,
    plan: Plan,
    member: str,
    architecture: Architecture,
    training: Training,
    *,
    targets: Sequence[str],
    half: int | None = None,
) -> Trained:
    """Sites are left holding the best weights. It continues from a checkpoint, if there is one."""
    from corneafed.learners.gradient.model_runner import engine_for

    learned = tuple(target for target in plan.targets if target.name in targets)
    if training.balance == "smote" and [target.numeric for target in learned] != [False]:
        raise InputError(f"{member}: SMOTE needs exactly one target, and one that has classes.")
    blueprint = Blueprint(
        architecture=architecture.prepared(ask, plan), targets=learned, seed=plan.seed
    )
    lesson = Lesson(
        member=member,
        blueprint=blueprint,
        training=training,
        class_weights={t.name: plan.class_weights(t.name, architecture.inputs()) for t in learned},
        half=half,
    )
    engine = engine_for(blueprint, plan.bench.weights)
    if (patients := ask(CountTaught(lesson=lesson))) < 1:
        raise InputError(f"No training patient has what {member} learns from.")
    if state := load_checkpoint(plan.checkpoints, member):
        send_weights(ask, state.weights)
    else:
        loss = _validate(ask, lesson, engine.initial)
        state = Checkpoint(weights=engine.initial, best=engine.initial, losses=(loss,))
    with plan.bench.progress(f"Rounds of {member}", training.rounds) as advance:
        advance(state.round)
        while not _finished(state, training):
            with _explaining_divergence(member, state.round + 1):
                state = _round(ask, lesson, state, patients=patients, trainable=engine.trainable)
            save_checkpoint(state, plan.checkpoints, member)
            advance(1)
    if state.best_round != state.round:
        send_weights(ask, state.best)
    predictor = NetworkMember(blueprint=blueprint, tensors=engine.named(state.best))
    return Trained(predictor, state.losses, state.best_round)


def score(ask: Ask, member: str, trained: Trained) -> None:
    """Straight after `train_network`: sites put its outputs in `Scores`, and free its memory."""
    ask.tell(ScoreNetwork(member=member, blueprint=trained.predictor.blueprint))
    ask.tell(ClearDesk())
    ask(Deliver())


def learning_curves(trained: Mapping[str, Trained]) -> Curves:
    kept = ", ".join(f"{name} {each.best_round}" for name, each in trained.items())
    return Curves(
        title="Validation loss by round",
        caption=f"Over all sites' validation patients. Round 0 is the start. Rounds kept: {kept}.",
        x_label="Round",
        y_label="Loss",
        lines={name: tuple(enumerate(each.losses)) for name, each in trained.items()},
    )


def _round(
    ask: Ask, lesson: Lesson, state: Checkpoint, *, patients: int, trainable: int
) -> Checkpoint:
    number, rate = state.round + 1, next_rate(lesson.training, state.losses[1:])
    step = TrainRound(lesson=lesson, patients=patients, round=number, rate=rate)
    change = mean_change(ask, step, size=len(state.weights))
    weights, momenta = server_step(
        state.weights, change, state.momenta, lesson.training, trainable=trainable
    )
    loss = _validate(ask, lesson, weights)
    unrivalled = number == 1 and not lesson.blueprint.architecture.starts_trained
    better = unrivalled or loss < state.losses[state.best_round]
    return Checkpoint(
        weights=weights,
        momenta=momenta,
        losses=(*state.losses, loss),
        best_round=number if better else state.best_round,
        best=weights if better else state.best,
    )


def _validate(ask: Ask, lesson: Lesson, weights: Floats) -> float:
    send_weights(ask, weights)
    if (loss := ask(ValidationLoss(lesson=lesson))) is None:
        raise InputError(f"No validation patient has what {lesson.member} learns from.")
    return loss


def _finished(state: Checkpoint, training: Training) -> bool:
    waited = state.round - state.best_round
    return state.round >= training.rounds or waited >= (training.patience or training.rounds)


@contextmanager
def _explaining_divergence(member: str, number: int) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        if error.refusal not in (Refusal.NOT_FINITE, Refusal.OVERFLOW):
            raise
        raise CorneafedError(
            f"Training {member} diverged in round {number}, and nothing of that round was kept. "
            f"{error} Lower the recipe's learning_rate."
        ) from error
