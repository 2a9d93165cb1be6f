"""A site answers only what the approved study needs, and says what that is."""

import itertools
import secrets
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from corneafed.client.approval_summary import describe
from corneafed.client.policy import Policy
from corneafed.data.folds import FOLDS
from corneafed.evaluation.ensemble import KeepEnsemblePredictions
from corneafed.evaluation.fusion import Fusion
from corneafed.features.encoders import Columns, ExtractFeatures
from corneafed.features.joined import Joined
from corneafed.features.scaler import Scaler
from corneafed.federation.aggregator import FederatedAggregator, exchange
from corneafed.federation.messages import Greet, Refusal, RefusedError, Request
from corneafed.federation.minimum.coordinator import suppress_small_cells
from corneafed.federation.minimum.site import RedefineClasses
from corneafed.federation.query import Notice, Query
from corneafed.learners.closed_form.moments import SumForScaler, SumMoments
from corneafed.learners.dp_linear.heads import ProjectedMember
from corneafed.learners.dp_linear.projection import Projection
from corneafed.learners.dp_linear.queries import ScoreProjected
from corneafed.learners.dp_linear.standardiser import Standardiser
from corneafed.learners.gradient.architecture import ModelSpec
from corneafed.learners.gradient.classifiers import Perceptron
from corneafed.learners.gradient.examples import TrainConfig
from corneafed.learners.gradient.queries import (
    CountTrainPatients,
    FlushNotices,
    TrainRound,
    send_weights,
)
from corneafed.learners.gradient.settings import Training
from corneafed.server.coordinator import run_job
from corneafed.server.job import parse_job
from corneafed.server.run_folder import RunFolder
from corneafed.studies.protocol import (
    DescriptionStudy,
    EvaluationStudy,
    OpenRun,
    PackedJob,
    ProposeJob,
    RunConfig,
)
from corneafed.studies.registry import FOLDER, installed, registry
from corneafed.studies.run_context import plan_noise
from corneafed.studies.study_plan import journal_of, plan_of
from tests import tiny_models
from tests.client.consortium import KilledError

RECIPES = [
    (task, file.stem) for task in installed() for file in sorted(FOLDER.glob(f"{task}/*.yaml"))
]
STEPS = {each.kind: each for each in registry() if issubclass(each, Query | Notice)}
ALL, K1, K2 = (Columns(columns=each) for each in (("k1", "k2", "kmax"), ("k1",), ("k2",)))
FIRST, SECOND = "{kind: columns, columns: [k1]}", "{kind: columns, columns: [k2]}"
APART = f"{{a: {FIRST}, b: {SECOND}}}"
JOINED = f"{{a: {{kind: joined, parts: [{FIRST}, {SECOND}]}}}}"
TUNED = "{kind: finetune, members: {a: {kind: columns, columns: [k1, k2, kmax]}}}"
NETWORK = "{kind: gradient, members: {a: {kind: perceptron, columns: [k1]}}, training: {rounds: 1}}"


class Run:
    """An approved run, to which a test sends its own steps."""

    def __init__(self, sites, learner=None, *, privacy="none", describes=False):
        if learner:
            (sites.folder / "recipe.yaml").write_text(f"learner: {learner}")
        study = sites.job(privacy).entries[0].study
        if describes:
            shared = {name: getattr(study, name) for name in ("task", "targets", "rules", "seed")}
            study = DescriptionStudy(**shared, reads=ALL.columns)
        plan = plan_noise(study, shared=False)
        config = RunConfig(run="run", study=study, sites=sites.names, minimum=10, noise_plan=plan)
        self.sites, self.study, self.job = sites, study, PackedJob.of([config])
        list(exchange(sites.broadcast, ProposeJob(job=self.job), None))
        self.reopen()

    def reopen(self, *notices):
        self.sites.restart()
        list(exchange(self.sites.broadcast, OpenRun(job=self.job, run="run"), None))
        self.aggregator = FederatedAggregator(self.sites.broadcast, run="run", nodes=range(3))
        for notice in notices:
            self.aggregator.notify(notice)
        if self.study.privacy is None:
            targets = notices[-1].targets if notices else self.study.targets
            inputs = [*ALL.columns, *Joined(parts=(K1, K2)).counted()]
            suppress_small_cells(self.aggregator, targets, list(dict.fromkeys(inputs)), minimum=10)

    def refusal(self, query):
        try:
            self.aggregator.sum(query)
        except RefusedError as error:
            return error.refusal
        return None

    def replies(self, *notices, query=None):
        """Return each site's refusal. Without a query, it costs a private run nothing."""
        self.reopen()
        greetings = exchange(self.sites.broadcast, Greet(run="run"), None)
        request = Request(
            run="run",
            step=1,
            attempt=secrets.token_hex(),
            keys={reply.site: reply.greeting.key for _, reply in greetings},
            earlier=(),
            notices=notices,
            queries=(query or FlushNotices(),),
        )
        replies = exchange(self.sites.broadcast, request, None, expected=set(Refusal))
        return [reply.refusal for _, reply in replies]


@pytest.fixture
def sites(consortium):
    return consortium(require_approval=False)


def gram(encoder, mean=0.0):
    width = len(encoder.inputs())
    scaler = Scaler(mean=np.full(width, mean), spread=np.full(width, 1000.0))
    return SumMoments(encoder=encoder, scaler=scaler, targets=("diagnosis",))


def shipped(task, recipe, privacy="none"):
    data = {"privacy": privacy, "tasks": {task: {"recipe": recipe}}}
    return parse_job(data, source="a test", beside=Path(), seed=0).entries[0].study


def summary_of(study):
    plan = plan_noise(study, shared=False)
    config = RunConfig(run="run", study=study, sites=list("abc"), minimum=10, noise_plan=plan)
    return " ".join(describe(config, Policy()).summary)


def test_a_describe_job_answers_no_gram_matrix_even_after_a_restart(sites):
    run = Run(sites, describes=True)
    for query in (gram(ALL), SumForScaler(encoder=ALL)):
        assert run.refusal(query) is Refusal.UNPLANNED
        run.reopen()


def test_each_kind_outside_a_study_s_plan_is_refused(tmp_path):
    training = shipped("keratoconus", "fast")
    shared = {name: getattr(training, name) for name in ("task", "targets", "rules", "seed")}
    counting = {"flow", "count", "count_cells", "count_overlap", "check", "redefine", "hold_back"}
    counting |= {"count_differences", "check_differences", "withhold", "withhold_overlap"}
    counting |= {"count_files", "settle_files", "count_terms", "withhold_terms"}
    counting |= {"count_changes", "check_changes", "cover_change"}
    scoring = {"keep_verdicts", "tabulate", "influence", "sum_errors", "error_influence"}
    scoring |= {"count_sides", "count_mix", "count_concern", "count_grid", "own_figures"}
    scoring |= {"count_groups", "check_groups", "count_case_outcomes", "count_flagged"}
    scoring |= {"refine_calibration", "count_alone", "check_alone"}
    scoring |= {"paired_influence", "paired_errors", "count_mix_ups"}
    solving = {"measure", "scale", "moments", "count_cases", "count_pairs", "leave_out"}
    solving |= {"penalty_losses", "use_penalties", "fusion_losses"}
    solving |= {"sum_first_class", "count_colours", "sum_appearance", "train_alone"}
    for study, needed in [
        (DescriptionStudy(**shared, reads=("k1",)), counting | {"as_inputs", "sum_numbers"}),
        (EvaluationStudy.model_construct(**shared), counting | scoring | {"score_finished"}),
        (training, counting | scoring | solving),
    ]:
        assert {kind.kind for kind, most in plan_of(study).limits.items() if most} == needed
        for kind in STEPS.keys() - needed:
            with pytest.raises(RefusedError) as caught:
                journal_of(study, tmp_path).admit(STEPS[kind].model_construct(), None)
            assert caught.value.refusal is Refusal.UNPLANNED


def test_only_the_recipe_s_own_members_are_summed(sites):
    run = Run(sites, f"{{kind: closed_form, members: {APART}}}")
    for encoder in (ALL, Joined(parts=(K1, K2))):
        assert run.refusal(gram(encoder)) is Refusal.UNPLANNED
    assert run.refusal(gram(K1)) is None


def test_a_restart_repeats_a_gram_matrix_but_gives_no_other(sites):
    run = Run(sites, f"{{kind: closed_form, members: {JOINED}}}")
    joined = Joined(parts=(K1, K2))
    first = run.aggregator.sum(gram(joined))
    for other in (gram(joined, mean=1.0), gram(K1)):
        run.reopen()
        assert run.refusal(other) is Refusal.REPEATED
    run.reopen()
    assert (run.aggregator.sum(gram(joined)).triangle == first.triangle).all()


def test_a_restart_does_not_sum_again_over_other_patients(sites):
    run = Run(sites)
    assert run.refusal(gram(ALL)) is None
    (target,) = run.study.targets
    fewer = target.model_copy(update={"classes": dict.fromkeys("ab", "")})
    run.reopen(RedefineClasses(targets=(fewer,)))
    assert run.refusal(gram(ALL)) is Refusal.CHANGED


def test_a_damaged_journal_is_named_and_stops_its_run(sites):
    run = Run(sites)
    run.aggregator.sum(gram(ALL))
    file = next(sites.states[0].run_folder("run").glob("journal/*"))
    file.write_text("[[")
    with pytest.raises(RefusedError) as caught:
        run.reopen()
    assert (caught.value.refusal, str(file) in str(sites.errors[-1])) == (Refusal.STATE, True)


def test_rounds_are_counted_across_restarts_and_use_the_recipe_s_settings(sites):
    run = Run(sites, NETWORK)
    spec = ModelSpec(architecture=Perceptron(columns=("k1",)), targets=run.study.targets, seed=0)
    weights = {"diagnosis": np.ones(3)}
    config = TrainConfig(member="a", spec=spec, training=Training(rounds=1), class_weights=weights)
    patients = run.aggregator.sum(CountTrainPatients(config=config))

    def round_from(weight, **changes):
        send_weights(run.aggregator, np.full(6, weight, np.float32))
        changed = config.model_copy(update=changes)
        return run.refusal(TrainRound(config=changed, patients=patients, round=1, rate=0.1))

    wider = spec.model_copy(update={"architecture": Perceptron(columns=("k1", "k2"))})
    assert round_from(0, spec=wider) is Refusal.UNPLANNED
    assert round_from(0, training=Training(rounds=1, batch_size=1)) is Refusal.UNPLANNED
    assert [round_from(0), round_from(1)] == [None, Refusal.UNPLANNED]
    after_restarts = [run.reopen() or round_from(weight) for weight in (0, 1, 2, 0)]
    assert after_restarts == [None, None, Refusal.UNPLANNED, None]


def test_a_run_with_rounds_resumes_however_often_it_is_killed(sites):
    (sites.folder / "recipe.yaml").write_text(f"learner: {NETWORK.replace('1}}', '3}}')}")
    job, folder = sites.job(), RunFolder(sites.folder / "run", several=False)
    for exchanges in itertools.count(10, 2):
        sites.kill_after(exchanges)
        with suppress(KilledError):
            (result,) = run_job(sites.broadcast, job, folder, sites.resources).results
            break
    assert exchanges > 14
    assert len(result.exhibits[0].lines["a"]) == 1 + 3


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES, ids="-".join)
def test_every_shipped_recipe_stays_within_its_plan(recipe, tmp_path):
    """tests/studies/test_sensitivity.py does the same for their private forms."""
    task, name = recipe
    assert (tiny_models.train(task, tmp_path, recipe=name, patients=40).run / "model").exists()


def test_the_summary_describes_a_recipe_by_its_content():
    study = shipped("keratoconus", "fast").model_copy(update={"recipe_name": "harmless"})
    summary = summary_of(study)
    assert not any(each in summary for each in ("harmless", "TRUST", "OWN VALUES"))
    assert "closed_form" in summary
    assert "kmax" in summary.partition("It learns from")[2]
    assert "rounds of training, which TRUST" in summary_of(shipped("keratoconus", "finetune"))
    assert "steps of SVM training, which TRUST" in summary_of(shipped("ulcer", "paper"))


def test_no_shipped_recipe_sums_recorded_values_with_image_features():
    assert not any(shipped(*each).recipe.learner.exposed_columns() for each in RECIPES)


def test_the_summary_names_recorded_values_in_a_wide_gram_matrix(sites):
    parts = "[{kind: columns, columns: [k1, k2]}, {kind: network, picture: sagittal, backbone: b}]"
    learner = f"{{kind: closed_form, members: {{a: {{kind: joined, parts: {parts}}}}}}}"
    (sites.folder / "recipe.yaml").write_text(f"learner: {learner}")
    assert "It sums k1, k2 in one Gram matrix" in summary_of(sites.job().entries[0].study)
    assert "Gram" not in summary_of(sites.job(3).entries[0].study)


def scoring(run, part=None, logits=3, **changes):
    fields = {"mean": np.zeros(3), "axes": np.ones((3, 3)), "centre": np.zeros(3)} | changes
    part, weights = part or Projection(encoder=ALL, **fields), {"diagnosis": np.ones((4, logits))}
    member = ProjectedMember(parts=(part,), targets=run.study.targets, weights=weights)
    return ScoreProjected(name="x", member=member)


def test_no_array_fails_only_at_a_site_of_some_size(sites):
    for number, cases in enumerate(sites.cases):
        del cases[40 + number :]
    run = Run(sites, TUNED, privacy=3)
    assert run.replies(scoring(run)) == [None] * 3
    singular = Standardiser(
        encoder=ALL, centre=np.zeros(3), scale=np.ones(3), whitening=np.zeros((3, 3))
    )
    few_folds = KeepEnsemblePredictions(by_target={"diagnosis": (Fusion(members=("x",)),) * 2})
    for notices in [
        [scoring(run, centre=np.zeros((41, 3)))],
        [scoring(run, mean=np.zeros((41, 3)))],
        [scoring(run, logits=41)],
        [scoring(run, singular)],
        [scoring(run), few_folds],
    ]:
        assert run.replies(*notices) == [Refusal.UNPLANNED] * 3


def test_predictions_do_not_outlive_their_cases_whether_or_not_any_was_dropped(sites):
    sites.cases[0][:] = [case for case in sites.cases[0] if case.labels["diagnosis"] != "c"]
    run = Run(sites, TUNED, privacy=3)
    (target,) = run.study.targets
    fewer = target.model_copy(update={"classes": dict.fromkeys("ab", "")})
    keep = KeepEnsemblePredictions(by_target={"diagnosis": (Fusion(members=("x",)),) * FOLDS})
    notices = ExtractFeatures(encoders=(ALL,)), scoring(run), RedefineClasses(targets=(fewer,))
    assert run.replies(*notices, keep) == [Refusal.FAILED] * 3


def test_class_weights_that_are_too_short_do_not_tell_which_site_has_the_class(sites):
    sites.cases[0][:] = [case for case in sites.cases[0] if case.labels["diagnosis"] != "c"]
    run = Run(sites, NETWORK, privacy=3)
    network, weights = Perceptron(columns=("k1",)), {"diagnosis": np.ones(2)}
    spec = ModelSpec(architecture=network, targets=run.study.targets, seed=0, private="heads")
    config = TrainConfig(member="a", spec=spec, training=Training(), class_weights=weights)
    assert run.replies(query=CountTrainPatients(config=config)) == [Refusal.UNPLANNED] * 3
