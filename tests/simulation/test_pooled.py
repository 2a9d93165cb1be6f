import numpy as np
import pytest

from corneafed import api
from corneafed.common.resources import Resources
from corneafed.evaluation.results import Approach
from corneafed.simulation.pooled import _train
from corneafed.simulation.site import ScoredCases
from tests.support import Federation, blobs, make_cases

RECIPE = "learner: {kind: %s, members: {all: {kind: %s, columns: [kmax, thinnest]}}}"
TABLE, PERCEPTRON = RECIPE % ("closed_form", "columns"), RECIPE % ("gradient", "perceptron")


@pytest.fixture(scope="module")
def run():
    """Three sites that all call their patients by the same ids."""
    features, labels, owners = blobs(np.random.default_rng(0), patients=120, separation=0.6)
    at = [owners % 3 == site for site in range(3)]
    shares = [make_cases(features[own], labels[own], owners[own] // 3) for own in at]
    federation = Federation(shares)
    _, result = federation.train()
    return (
        federation,
        result,
        list(zip(shares, map(ScoredCases.of, federation.sites()), strict=True)),
    )


def pooled(federation, result, sites):
    key = bytes.fromhex(federation.keys["site 0"].fold_key)
    return _train(federation.study, result, sites, Resources.default(), key)["kind"]


def test_the_fast_method_loses_nothing_to_pooled_training(run):
    row, federated = pooled(*run), run[1].analyses["kind"].approaches[Approach.FEDERATED]
    assert (row.patients, row.verdict) == (120, "same")
    assert [each.value for each in row.figures] == pytest.approx(
        [each.value for each in federated.figures]
    )


def test_the_row_is_trained_and_not_copied(run):
    federation, result, sites = run
    spoilt = [
        (cases, own.model_copy(update={"predictions": {"kind": own.predictions["kind"][::-1]}}))
        for cases, own in sites
    ]
    row = pooled(federation, result, spoilt)
    assert row.figures == pooled(*run).figures
    assert row.verdict == "better"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"epsilon": 3}, "ε"),
        ({"network": True}, None),
        ({"recipe": PERCEPTRON}, "--pooled"),
        ({"recipe": PERCEPTRON, "pooled": True}, None),
    ],
)
def test_a_simulation_gives_the_row_or_says_why_not(small_export, tmp_path, options, why):
    (recipe := tmp_path / "recipe.yaml").write_text(options.get("recipe", TABLE))
    options = {"sites": 2, "skew": 100} | options | {"recipe": recipe}
    (result,) = api.simulate("keratoconus", small_export, tmp_path / "run", **options).results
    rows = result.analyses["diagnosis"].approaches
    if why:
        assert why in rows[Approach.POOLED].why
    else:
        assert rows[Approach.POOLED].patients == rows[Approach.FEDERATED].patients
