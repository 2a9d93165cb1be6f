"""A run's two fits differ by no patient or by the minimum, from each other and from other runs."""

import itertools
from contextlib import suppress

import numpy as np
import pytest

from corneafed.common.errors import InputError
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.learners.closed_form.moments import SumMoments
from corneafed.learners.gradient import finetune
from corneafed.learners.gradient.last_fit import BeginLastFit
from tests.client.consortium import RECIPE, KilledError
from tests.client.test_exact_runs import INPUTS, assert_apart, group


@pytest.fixture
def fitting_twice(consortium, monkeypatch):
    """Consortia whose `finetune` solves its columns twice. `summed` lists who entered each fit."""

    def trials(self, aggregator, context):
        ClosedForm(members=self.members).fit(aggregator, context)
        return {}, ()

    def make(sizes):
        sites = consortium(sites=len(sizes), require_approval=False)
        sites.cases[:] = [group(n, a=a, b=b) for n, (a, b) in enumerate(sizes)]
        sites.summed = {}
        (sites.folder / "twice.yaml").write_text(RECIPE.replace("closed_form", "finetune"))

        def watched(self, site, contribute=SumMoments.contribute):
            sites.summed.setdefault((sites.out, site.folding.last_fit), set()).update(
                (name, case.labels["diagnosis"], case.patient, case.numbers[name])
                for case in itertools.compress(site.cases, site.training)
                for name in INPUTS
            )
            return contribute(self, site)

        monkeypatch.setattr(SumMoments, "contribute", watched)
        return sites

    # Ids decide the folds, so they must not depend on which tests ran before.
    monkeypatch.setitem(group.__globals__, "_numbers", itertools.count())
    monkeypatch.setattr(finetune.Finetune, "_trials", trials)
    return make


def trained(sites, recipe="twice.yaml"):
    return list(sites.run(sites.job(recipe=recipe)).trained["diagnosis"].values())


def test_the_last_fit_has_every_patient_and_so_has_a_fast_run_after_it(fitting_twice):
    sites = fitting_twice([(40, 40)] * 3)
    assert trained(sites) == trained(sites) == trained(sites, "recipe.yaml") == [120, 120]
    assert len(sites.summed) == 5
    assert_apart(sites)


def test_patients_whom_only_the_first_fit_had_to_leave_out_return(fitting_twice):
    sites = fitting_twice([(40, 40), (40, 12), (40, 0)])
    result = sites.run(sites.job(recipe="twice.yaml"))
    first, last = ({p for _, label, p, _ in fit if label == "b"} for fit in sites.summed.values())
    assert not any(patient.startswith("1-") for patient in first)
    assert len(last) == 52
    assert not any("left those patients out" in note for note in result.notes)
    assert_apart(sites)


def test_a_class_with_few_held_out_patients_stays_without_them(fitting_twice):
    sites = fitting_twice([(40, 10)] * 3)
    first, second = trained(sites)
    assert first == 120
    assert 10 <= second < 30
    assert_apart(sites)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 10))]
)
def test_no_sequence_of_runs_and_changes_gives_two_close_sums(fitting_twice, seed):
    rng = np.random.default_rng(seed)
    sites = fitting_twice(rng.integers(12, 40, (3, 2)))
    for recipe in ["twice.yaml", *rng.choice(["twice.yaml", "recipe.yaml"], 2)]:
        with suppress(InputError):
            trained(sites, str(recipe))
        site = rng.integers(3)
        sites.cases[site] = sites.cases[site][rng.integers(2) :] + group(site, a=rng.integers(15))
    assert len(sites.summed) >= 3
    assert_apart(sites)


def test_a_run_resumes_in_its_last_fit(fitting_twice):
    sites = fitting_twice([(40, 10)] * 3)
    job = sites.job(recipe="twice.yaml")

    def kill():
        if any(last_fit for _, last_fit in sites.summed):
            sites.restart()
            raise KilledError

    sites.before_exchange = kill
    with pytest.raises(KilledError):
        sites.run(job)
    sites.before_exchange = lambda: None
    sites.run(job)
    first, last, first_again, last_again = sites.summed.values()
    assert (first, last) == (first_again, last_again)


@pytest.mark.parametrize(("times", "refusal"), [(1, Refusal.MINIMUM), (2, Refusal.UNPLANNED)])
def test_a_last_fit_cannot_skip_the_minimum_or_begin_again(
    fitting_twice, monkeypatch, times, refusal
):
    def begin(aggregator, context, *, holds_out):
        for _ in range(times):
            aggregator.notify(BeginLastFit(holds_out=holds_out))
        return context

    monkeypatch.setattr(finetune, "begin_last_fit", begin)
    with pytest.raises(RefusedError) as caught:
        trained(fitting_twice([(40, 40)] * 3))
    assert caught.value.refusal is refusal


@pytest.mark.parametrize("seed", [1, 2])
def test_a_job_that_is_run_again_sums_the_same_patients(fitting_twice, seed):
    sites = fitting_twice(np.random.default_rng(seed).integers(7, 20, (3, 2)))
    assert trained(sites) == trained(sites)
    first, last, first_again, last_again = sites.summed.values()
    assert (first, last) == (first_again, last_again)
