import os
import subprocess
import sys
from pathlib import Path

import pytest

from corneafed import api

TABLE = "learner: {kind: closed_form, members: {all: {kind: columns, columns: [kmax, thinnest]}}}"


@pytest.fixture
def table(tmp_path):
    (tmp_path / "table.yaml").write_text(TABLE)
    return tmp_path / "table.yaml"


def trained(export, out, recipe, **options):
    (result,) = api.simulate("keratoconus", export, out, recipe=recipe, skew=1e5, **options).results
    return len(result.sites), result.targets["diagnosis"].ensemble.auc.value


@pytest.mark.parametrize(
    ("sites", "network"),
    [(12, False), *(pytest.param(*n, marks=pytest.mark.slow) for n in [(50, False), (8, True)])],
)
def test_many_sites_give_the_result_of_three(small_export, table, tmp_path, sites, network):
    _, expected = trained(small_export, tmp_path / "few", table, sites=3)
    actual = trained(small_export, tmp_path / "many", table, sites=sites, network=network)
    assert actual == (sites, pytest.approx(expected))


@pytest.mark.slow
def test_a_coordinator_that_has_its_weights_does_not_load_torch(
    small_run, small_export, tiny_recipe, tmp_path
):
    script = (
        "import sys; from corneafed import api; data, out, recipe = sys.argv[1:];"
        "api.simulate('keratoconus', data, out, sites=1, recipe=recipe, network=True);"
        "print('torch' in sys.modules)"
    )
    arguments = [sys.executable, "-P", "-c", script, small_export, tmp_path / "run", tiny_recipe]
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    assert subprocess.check_output(arguments, env=variables).split() == [b"False"]
