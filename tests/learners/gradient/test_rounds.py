from dataclasses import replace

import numpy as np
import pytest
import torch

from corneafed.common.errors import CorneafedError, InputError
from corneafed.data.cases import Target
from corneafed.federation import training_step
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.learners.gradient import examples, local, rounds
from corneafed.learners.gradient.batch import NUMBERS
from corneafed.learners.gradient.checkpoint import load_checkpoint
from corneafed.learners.gradient.examples import half_of
from corneafed.learners.gradient.model_runner import ModelRunner, runner_for
from corneafed.learners.gradient.queries import TrainRound, global_weights
from corneafed.learners.gradient.settings import Training
from tests.learners.gradient.drawn import (
    TABLE,
    backbone,
    cases_with_images,
    classifier,
    flat,
    prepared,
    run,
    trained,
)
from tests.support import CLASSES, TARGET, deal

FULL_BATCH = Training(rounds=5, batch_size=999, optimiser="sgd", momentum=0, learning_rate=0.3)


def but(training, **changes):
    return training.model_copy(update=changes)


def shares(sites=3, **options):
    return deal(cases_with_images(**options), sites, np.random.default_rng(0))


def training_cases(federation):
    sites = federation.sites()
    return [case for s in sites for case, used in zip(s.cases, s.training, strict=True) if used]


@pytest.mark.parametrize("sites", [1, 5])
def test_one_full_batch_step_a_round_is_pooled_gradient_descent(tmp_path, sites):
    network = TABLE.model_copy(update={"hidden": (4,)})
    federation, context = prepared([*shares(sites), []], network, checkpoints=tmp_path)
    result = run(federation, context, FULL_BATCH)

    cases = training_cases(federation)
    rows = np.array([list(case.numbers.values()) for case in cases])
    standardised = torch.tensor(result.predictor.spec.architecture.scaler.scores(rows)).float()
    labels = torch.tensor([CLASSES.index(case.labels["kind"]) for case in cases])
    patients = torch.tensor(
        [len({c.patient for c in cases if c.labels["kind"] == name}) for name in CLASSES]
    ).float()
    pooled = ModelRunner(result.predictor.spec, federation.resources.weights)
    optimiser = torch.optim.SGD(pooled.module.parameters(), FULL_BATCH.learning_rate)
    for _ in range(FULL_BATCH.rounds):
        optimiser.zero_grad()
        logits = pooled.module({NUMBERS: standardised})["kind"]
        losses = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        (losses * (patients.mean() / patients)[labels]).mean().backward()
        optimiser.step()
    assert np.abs(pooled.read() - pooled.initial).max() > 0.05
    np.testing.assert_allclose(load_checkpoint(tmp_path, "net").weights, pooled.read(), atol=1e-6)


def test_fedprox_stays_nearer_to_the_global_weights():
    training = but(FULL_BATCH, rounds=1, epochs=10, mu=2)
    free = trained(shares(), TABLE, training)
    held = trained(shares(), TABLE, but(training, algorithm="fedprox"))
    start = ModelRunner(free.predictor.spec, None).initial
    assert 0 < np.linalg.norm(flat(held) - start) < 0.6 * np.linalg.norm(flat(free) - start)


def test_training_stops_early_and_everyone_is_left_with_the_best_round(monkeypatch):
    expected = flat(trained(shares(), TABLE, but(FULL_BATCH, rounds=2)))
    losses = iter([0.1, 0.9, 0.5, 0.6, 0.7, 0.2])
    monkeypatch.setattr(rounds.ValidationLoss, "read", lambda *_: next(losses))
    federation, context = prepared(shares(), TABLE)
    result = run(federation, context, but(FULL_BATCH, rounds=9, patience=2))
    assert (result.best_round, len(result.losses)) == (2, 5)  # an untrained start is never kept
    assert np.array_equal(flat(result), expected)
    federation.aggregator.sum(rounds.FlushNotices())
    assert all(np.array_equal(global_weights(site), expected) for site in federation.sites())


def test_held_out_patients_never_move_the_weights():
    federation, context = prepared(shares(), TABLE)
    used = {case.id for case in training_cases(federation)}
    changed = [
        [c if c.id in used else replace(c, numbers={"x0": 9.0}, labels={"kind": "c"}) for c in each]
        for each in shares()
    ]
    once = but(FULL_BATCH, rounds=1)
    assert np.array_equal(flat(run(federation, context, once)), flat(trained(changed, TABLE, once)))


def test_targets_share_a_network_and_a_missing_label_changes_nothing():
    size = Target(name="type", classes={"low": "", "high": ""}, edges=(-500, 200, 900))

    def with_size(case, value):
        labels = case.labels | {"type": size.band(case.numbers["x4"])}
        return replace(case, labels=labels, values={"type": value})

    first, *others = shares()
    labelled = [[with_size(case, case.numbers["x4"]) for case in each] for each in others]
    results = [
        trained([cases, *labelled], TABLE, but(FULL_BATCH, rounds=20), targets=(TARGET, size))
        for cases in (first, [replace(case, values={"type": 900.0}) for case in first])
    ]
    assert np.array_equal(*map(flat, results))
    truth = np.array([case.numbers["x4"] for case in first])
    outputs = results[0].predictor.predict(first, prepared([first], TABLE)[0].resources)
    assert np.abs(outputs["type"][:, 0] - truth).mean() < np.abs(truth - truth.mean()).mean() / 2
    assert outputs["kind"].shape == (len(first), 3)


def test_a_site_without_the_input_changes_nothing():
    cases, training = cases_with_images(30), Training(rounds=1)
    blind = [replace(c, patient=f"other {c.patient}", images={}) for c in cases]
    alone, joined = (trained(s, classifier(), training) for s in ([cases], [cases, blind]))
    np.testing.assert_allclose(flat(joined), flat(alone), atol=1e-6)


def test_chunks_bound_each_message_and_change_no_weight(monkeypatch):
    training = Training(rounds=1)
    whole = trained(shares(2, patients=30), classifier(), training)
    monkeypatch.setattr(training_step, "CHUNK", 100_000)
    trainings, train = [], local.train_locally
    monkeypatch.setattr(local, "train_locally", lambda *a, **k: trainings.append(train(*a, **k)))
    federation, context = prepared(shares(2, patients=30), classifier())
    assert np.array_equal(flat(run(federation, context, training)), flat(whole))
    assert len(flat(whole)) > 3 * 100_000
    assert max(map(len, federation.payloads + federation.replies)) < 8.1 * 100_000
    assert len(trainings) == 2


def test_only_what_is_trained_travels_and_counters_stay_integers():
    everything, last = (
        trained(shares(2, patients=30), classifier(stages=stages), Training(rounds=1)).predictor
        for stages in (None, 1)
    )
    assert "body.network.bn1.running_var" in everything.tensors
    assert not any("num_batches_tracked" in name for name in everything.tensors)
    assert all(name.startswith(("body.network.layer4.", "heads.")) for name in last.tensors)
    assert "body.network.layer4.0.bn1.running_mean" in last.tensors


def test_frozen_stages_keep_their_weights_and_statistics():
    federation, context = prepared(shares(2, patients=30), classifier(stages=1))
    member = run(federation, context, Training(rounds=1)).predictor
    used = runner_for(member.spec, context.resources.weights).module.state_dict()
    for name, tensor in (
        ModelRunner(member.spec, context.resources.weights).module.state_dict().items()
    ):
        assert used[name].dtype == tensor.dtype
        if tensor.is_floating_point():
            assert torch.equal(used[name], tensor) == (name not in member.tensors), name


@pytest.mark.parametrize("poison", [np.nan, np.inf, 1e30])
def test_an_update_that_is_not_finite_stops_the_round_and_is_never_saved(
    monkeypatch, tmp_path, poison
):
    good, train = trained(shares(), TABLE, but(FULL_BATCH, rounds=2)), TrainRound.train
    federation, context = prepared(shares(), TABLE, checkpoints=tmp_path)

    def poisoned(step, site):
        update = train(step, site)
        if step.round == 3 and site is max(federation.sites(), key=lambda s: len(s.cases)):
            update.change[-1] = poison
        return update

    monkeypatch.setattr(TrainRound, "train", poisoned)
    with pytest.raises(CorneafedError, match=r"net diverged in round 3.*site \d.*learning_rate"):
        run(federation, context, FULL_BATCH)
    assert np.array_equal(load_checkpoint(tmp_path, "net").weights, flat(good))


def test_a_huge_validation_loss_ends_the_run_only_if_no_round_is_better(monkeypatch):
    train, losses, current = TrainRound.train, ModelRunner.losses, [0]

    def counted(step, site):
        current[0] = step.round
        return train(step, site)

    def inflated(runner, samples):
        return losses(runner, samples) + 1e12 * (current[0] in (1, 2))

    monkeypatch.setattr(TrainRound, "train", counted)
    monkeypatch.setattr(ModelRunner, "losses", inflated)
    assert trained(shares(), TABLE, but(FULL_BATCH, rounds=3)).best_round == 3
    with pytest.raises(CorneafedError, match="diverged: no round"):
        trained(shares(), TABLE, but(FULL_BATCH, rounds=2))


def test_a_rate_that_is_far_too_high_is_named():
    training = Training(rounds=3, optimiser="sgd", learning_rate=1e12)
    with pytest.raises(CorneafedError, match="diverged"):
        trained(shares(2, patients=30), classifier(fixed_norms=True), training)


def test_fedadam_on_mobilenet_stays_finite():
    network = classifier(backbone=backbone("mobilenetv2_100"))
    training = Training(rounds=2, batch_size=32, algorithm="fedadam", server_rate=0.1)
    result = trained(shares(2, patients=24), network, training)
    assert np.isfinite([*result.losses, *flat(result)]).all()
    variances = [t for name, t in result.predictor.tensors.items() if name.endswith("running_var")]
    assert len(variances) == 52
    assert all((each > 0).all() for each in variances)


def test_a_resumed_run_ends_exactly_as_an_undisturbed_one(monkeypatch, tmp_path):
    network = classifier(mirror=True, stages=2)
    training = Training(
        rounds=4, algorithm="fedadam", server_rate=0.01, schedule="plateau", plateau_rounds=0
    )
    undisturbed, save = trained(shares(2, patients=30), network, training), rounds.save_checkpoint

    def killed(state, folder, member):
        if state.round == 3:
            raise KeyboardInterrupt
        save(state, folder, member)

    with monkeypatch.context() as patch:
        patch.setattr(rounds, "save_checkpoint", killed)
        with pytest.raises(KeyboardInterrupt):
            trained(shares(2, patients=30), network, training, checkpoints=tmp_path)
    for to_do in ([3, 4], []):
        torch.manual_seed(len(to_do))
        federation, context = prepared(shares(2, patients=30), network, checkpoints=tmp_path)
        resumed = run(federation, context, training)
        assert [q.round for q in federation.queries() if isinstance(q, TrainRound)] == to_do
        assert resumed.losses == undisturbed.losses
        assert np.array_equal(flat(resumed), flat(undisturbed))


@pytest.mark.parametrize("keep", [0, 20, -1])
def test_a_damaged_checkpoint_is_named(tmp_path, keep):
    trained(shares(), TABLE, but(FULL_BATCH, rounds=1), checkpoints=tmp_path)
    (file,) = tmp_path.glob("*.checkpoint")
    file.write_bytes(file.read_bytes()[:keep])
    with pytest.raises(InputError, match=f"{file.name} is damaged"):
        trained(shares(), TABLE, FULL_BATCH, checkpoints=tmp_path)


def test_a_half_learns_from_its_own_patients_only():
    cases, plain = cases_with_images(40), Training(rounds=1)
    federation, context = prepared([cases], classifier(stages=0))
    run(federation, context, plain, half=1)
    read = [case for case in training_cases(federation) if case.images["map"].reads]
    assert read == [case for case in training_cases(federation) if half_of(case.patient) == 1]
    assert 0 < len(read) < len(training_cases(federation))


def test_a_site_refuses_an_update_that_would_cover_few_of_its_partners_patients():
    cases = cases_with_images(200)
    odd = [case for case in cases if half_of(case.patient)]
    even = [case for case in cases if not half_of(case.patient)]
    stray = {case.patient for case in odd[:8]}
    parts = (
        [c for c in odd if c.patient not in stray],
        even + [c for c in odd if c.patient in stray],
    )
    federation, context = prepared(parts, TABLE, minimum=6)
    network = run(federation, context, but(FULL_BATCH, rounds=1)).predictor.spec.architecture
    with pytest.raises(RefusedError) as refused:
        rounds.train_network(
            federation.aggregator, context, "net", network, FULL_BATCH, targets=["kind"], half=1
        )
    assert refused.value.refusal is Refusal.MINIMUM


@pytest.mark.parametrize("room", [10, 1000])
def test_images_are_decoded_once_while_there_is_room(monkeypatch, room):
    monkeypatch.setattr(examples, "CACHE_BYTES", room * 32 * 32 * 3)
    cases = cases_with_images(30)
    trained([cases], classifier(stages=0), Training(rounds=2))
    reads = [count for case in cases if (count := len(case.images["map"].reads))]
    assert reads.count(1) == min(room, len(reads))
