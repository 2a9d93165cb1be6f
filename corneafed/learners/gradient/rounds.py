"""The coordinator's loop: train one network over the sites, and keep its best round."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from corneafed.common.arrays import Floats
from corneafed.common.errors import CorneafedError, InputError
from corneafed.evaluation.interfaces import FitContext
from corneafed.evaluation.results import Curves
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.query import Aggregator
from corneafed.federation.query_plan import ANY, QueryPlan
from corneafed.federation.site_context import LAST_FIT
from corneafed.federation.training_step import mean_change
from corneafed.learners.gradient.architecture import Architecture, ModelSpec
from corneafed.learners.gradient.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from corneafed.learners.gradient.curves import save_losses
from corneafed.learners.gradient.examples import TrainConfig
from corneafed.learners.gradient.member import NetworkMember
from corneafed.learners.gradient.queries import (
    LARGEST_LOSS,
    CountTrainPatients,
    FlushNotices,
    LoadWeights,
    ScoreNetwork,
    TrainRound,
    UnloadNetwork,
    ValidationLoss,
    send_weights,
)
from corneafed.learners.gradient.server import next_rate, server_step
from corneafed.learners.gradient.settings import Training


@dataclass(frozen=True)
class TrainedNetwork:
    """The network of the best round, and the validation losses that chose it."""

    predictor: NetworkMember
    losses: tuple[float, ...]  # on validation, at the start and after each round
    best_round: int
    weights: Floats  # (weights,): those of `best_round`, as sites are sent them


NETWORK_STEPS = QueryPlan(
    dict.fromkeys((CountTrainPatients, LoadWeights, FlushNotices, ScoreNetwork, UnloadNetwork), ANY)
)
"""What any training of a network sends besides its rounds. None of it sums an input."""


def rounds_plan(*trainings: Training) -> QueryPlan:
    """What `train_network` and `score_network` may send, for one network with each of these."""
    if not trainings:
        return QueryPlan()
    rounds = sum(each.rounds for each in trainings)
    return NETWORK_STEPS + QueryPlan(
        {TrainRound: rounds, ValidationLoss: rounds + len(trainings)}, members=trainings
    )


def train_network(
    aggregator: Aggregator,
    context: FitContext,
    member: str,
    architecture: Architecture,
    training: Training,
    *,
    targets: Sequence[str],
    half: int | None = None,
    like: TrainedNetwork | None = None,
) -> TrainedNetwork:
    """Train one member's network, resuming from its checkpoint if there is one.

    Sites are left holding the best round's weights. With `half`, only the training patients in that
    `half_of` are used. With `like`, nothing is validated: the rounds that made that network are
    repeated at their learning rates.
    """
    from corneafed.learners.gradient.model_runner import runner_for

    learned = tuple(target for target in context.targets if target.name in targets)
    if training.balance == "smote" and [target.numeric for target in learned] != [False]:
        raise InputError(f"{member}: SMOTE needs exactly one target, and one that has classes.")
    spec = ModelSpec(
        architecture=architecture.prepared(aggregator, context), targets=learned, seed=context.seed
    )
    config = TrainConfig(
        member=member,
        spec=spec,
        training=training,
        class_weights={
            t.name: context.class_weights(t.name, architecture.inputs()) for t in learned
        },
        half=half,
    )
    runner = runner_for(spec, context.resources.weights)
    if (patients := aggregator.sum(CountTrainPatients(config=config))) < 1:
        raise InputError(f"No training patient has what {member} learns from.")

    def validate(number: int, weights: Floats) -> float:
        send_weights(aggregator, weights)
        return like.losses[number] if like else _validation_loss(aggregator, config)

    name, rounds = (member + LAST_FIT, like.best_round) if like else (member, training.rounds)
    if state := load_checkpoint(context.checkpoints, name):
        send_weights(aggregator, state.weights)
    else:
        loss = validate(0, runner.initial)
        state = Checkpoint(weights=runner.initial, best=runner.initial, losses=(loss,))
    with context.resources.progress(f"Rounds of {name}", rounds) as advance:
        advance(state.round)
        while state.round < rounds and not _out_of_patience(state, training):
            with _explaining_divergence(member, state.round + 1):
                state = _round(
                    aggregator,
                    config,
                    state,
                    validate,
                    patients=patients,
                    trainable=runner.trainable,
                )
            save_checkpoint(state, context.checkpoints, name)
            if not like:  # a last fit measures no loss of its own
                save_losses(state.losses, context.checkpoints, member)
            advance(1)
    if state.losses[state.best_round] > LARGEST_LOSS / 2:
        raise CorneafedError(
            f"Training {member} diverged: no round gave a usable validation loss. "
            "Lower the recipe's learning_rate."
        )
    if state.best_round != state.round:
        send_weights(aggregator, state.best)
    predictor = NetworkMember(spec=spec, tensors=runner.named(state.best))
    return TrainedNetwork(predictor, state.losses, state.best_round, state.best)


def score_network(aggregator: Aggregator, member: str, network: NetworkMember) -> None:
    """Have sites store the network's predictions and unload it. Call right after training."""
    aggregator.notify(ScoreNetwork(member=member, spec=network.spec))
    aggregator.notify(UnloadNetwork())
    aggregator.sum(FlushNotices())


def learning_curves(trained: Mapping[str, TrainedNetwork]) -> Curves:
    """The report's chart of each member's validation loss by round."""
    kept = ", ".join(f"{name} {each.best_round}" for name, each in trained.items())
    return Curves(
        title="Validation loss by round",
        caption=f"Over all sites' validation patients. Round 0 is the start. Rounds kept: {kept}.",
        x_label="Round",
        y_label="Loss",
        lines={name: tuple(enumerate(each.losses)) for name, each in trained.items()},
    )


def _round(
    aggregator: Aggregator,
    config: TrainConfig,
    state: Checkpoint,
    validate: Callable[[int, Floats], float],
    *,
    patients: int,
    trainable: int,
) -> Checkpoint:
    number, rate = state.round + 1, next_rate(config.training, state.losses[1:])
    step = TrainRound(config=config, patients=patients, round=number, rate=rate)
    change = mean_change(aggregator, step, size=len(state.weights))
    weights, momenta = server_step(
        state.weights, change, state.momenta, config.training, trainable=trainable
    )
    loss = validate(number, weights)
    first_trained = number == 1 and not config.spec.architecture.starts_trained
    better = first_trained or loss < state.losses[state.best_round]
    return Checkpoint(
        weights=weights,
        momenta=momenta,
        losses=(*state.losses, loss),
        best_round=number if better else state.best_round,
        best=weights if better else state.best,
    )


def _validation_loss(aggregator: Aggregator, config: TrainConfig) -> float:
    if (loss := aggregator.sum(ValidationLoss(config=config))) is None:
        raise InputError(f"No validation patient has what {config.member} learns from.")
    return loss


def _out_of_patience(state: Checkpoint, training: Training) -> bool:
    return state.round - state.best_round >= (training.patience or training.rounds)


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
