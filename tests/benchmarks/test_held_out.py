from dataclasses import replace

import numpy as np
import pytest

from benchmarks.held_out import HeldOutScores, read_exams
from corneafed import api
from corneafed.common.errors import InputError
from corneafed.simulation.partition import partition
from corneafed.simulation.synthetic import keratoconus


@pytest.fixture(scope="module")
def exams(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    keratoconus.write(data / "keratoconus", hospital=0, patients=30, seed=0, size=32)
    return read_exams("keratoconus", data)


def patients(exams):
    return {case.patient for case in exams.cases}


def test_no_patient_is_both_trained_on_and_scored(exams):
    training, scored = exams.hold_out()
    assert not patients(training) & patients(scored)
    assert len(training.cases) + len(scored.cases) == len(exams.cases)


def test_stock_gets_the_sites_that_simulate_makes_of_the_written_export(exams, tmp_path):
    training, _ = exams.hold_out()
    export = api.check("keratoconus", training.write(tmp_path / "export")).export
    shares = partition(export, exams.targets[0], sites=api.SITES, skew=api.SKEW, seed=0)
    assert [patients(site) for site in training.sites()] == [set(share) for share in shares]


def test_a_written_export_keeps_each_exams_label_and_images(exams, tmp_path):
    def contents(each):
        return [(c.id, c.labels, [c.images[p].digest() for p in each.images]) for c in each.cases]

    few = replace(exams, cases=exams.cases[::7])
    few.write(tmp_path / "keratoconus")
    assert contents(read_exams("keratoconus", tmp_path)) == contents(few)


def test_a_class_that_no_scored_exam_has_counts_only_as_a_wrong_answer():
    probabilities = np.array([[0.6, 0.3, 0.1], [0.1, 0.5, 0.4], [0.0, 0.4, 0.6]])
    assert HeldOutScores.of(np.array([1, 1, 2]), probabilities) == HeldOutScores(0.75, 0.75)


def test_absent_data_names_the_option(tmp_path):
    with pytest.raises(InputError, match="--data"):
        read_exams("ulcer", tmp_path)
