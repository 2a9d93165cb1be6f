import re

import numpy as np
import pytest

from corneafed.cornea.topography import RADIUS
from corneafed.data.exports.quantities import INDICES
from corneafed.federation.dp.accounting import Budget
from corneafed.inference.reasons import Reason
from corneafed.inference.view.reasons_table import reason_rows
from tests.devices.pentacam import device
from tests.inference import exams
from tests.inference.view.driving import fragment
from tests.tiny_models import train


@pytest.fixture(scope="module")
def cone(tiny, tmp_path_factory):
    loaded = tiny("keratoconus").load()
    return loaded, loaded.examine(exams.crops(tmp_path_factory.mktemp("cone"), severity=1.2))


def test_a_cones_reasons_lie_outside_the_normal_range(cone):
    _, result = cone
    assert result.row["diagnosis"] == "keratoconus"
    assert len(result.reasons["diagnosis"]) == 5
    assert not any(it.normal[0] <= it.value <= it.normal[1] for it in result.reasons["diagnosis"])


@pytest.mark.parametrize(
    ("name", "unit", "extreme", "within"),
    [("sagittal", "D", np.max, 2.5), ("thickness", "µm", np.min, 12)],
)
def test_a_reason_has_the_corneas_own_value_and_unit(tiny, tmp_path, name, unit, extreme, within):
    result = tiny("keratoconus").load().examine({name: exams.crops(tmp_path)[name]})
    (reason,) = (it for it in result.reasons["diagnosis"] if it.name == f"{name}_extreme")
    # A reason is the mean of a small sector, and so blunts a peak.
    truth = extreme(device.topography(1.0).maps()[name][RADIUS <= 3])
    assert (reason.value, reason.unit) == (pytest.approx(truth, abs=within), unit)
    assert reason.normal[0] < {"D": 44, "µm": 540}[unit] < reason.normal[1]


def test_typed_indices_are_reasons_too(tiny):
    result = tiny("keratoconus").load().examine(exams.INDICES)
    shown = {it.name: (it.value, it.unit) for it in result.reasons["diagnosis"]}
    assert len(shown) >= 3
    assert shown == {name: (float(exams.INDICES[name]), INDICES[name].unit) for name in shown}


@pytest.mark.parametrize(
    ("value", "unit", "normal", "expected"),
    [
        (52.34, "D", (41.0, 47.26), ("52.3 D", "41.0 to 47.3 D", "above")),
        (431.6, "µm", (480, 600), ("432 µm", "480 to 600 µm", "below")),
        (5.4, "µm", (-0.2, 5.1), ("5 µm", "0 to 5 µm", "within")),
        (-0.5, "", (-0.25, 0.75), ("\u22120.50", "\u22120.25 to 0.75", "below")),
        (30, "years", None, ("30 years", "", "")),
    ],
)
def test_a_row_agrees_with_the_figures_that_it_shows(value, unit, normal, expected):
    (row,) = reason_rows([Reason("name", "label", unit, value, normal)])
    assert (row.value, row.range, row.side) == expected
    assert (35 <= row.position <= 65) == (row.side == "within")


def test_the_table_shows_each_reason_and_says_whose_range_it_is(cone):
    loaded, result = cone
    real = fragment(loaded, result, synthetic=False)
    values = re.findall(r'class="value">(\S+) (\S+)<', real)
    assert [(float(number.replace("\u2212", "-")), unit) for number, unit in values] == [
        (pytest.approx(it.value, abs=0.5), it.unit) for it in result.reasons["diagnosis"]
    ]
    assert "Normal range" in real
    assert "synthetic" not in real.lower()
    private = fragment(loaded, result, synthetic=False, privacy=Budget(epsilon=3, delta=1e-5))
    assert "Synthetic normal range" in private
    assert "synthetic normal corneas, not of patients" in private


@pytest.mark.slow
def test_a_private_models_range_owes_nothing_to_its_patients(tmp_path):
    few, more = (
        train("keratoconus", tmp_path / str(patients), privacy=3, patients=patients).load()
        for patients in (16, 24)
    )
    assert few.model.normal_ranges == more.model.normal_ranges != {}
    shown = fragment(few, few.examine(exams.crops(tmp_path)), synthetic=False)
    assert "Synthetic normal range" in shown
