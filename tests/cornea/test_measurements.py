import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corneafed.cornea.measurements import ASPECTS, Measurements
from corneafed.cornea.topography import MAPS, RADIUS, X, Y
from corneafed.cornea.value_map import VALUE_INPUTS, ValueMap
from corneafed.data.cases import Case
from tests.devices.pentacam.device import topography


def case(name, values):
    return Case("c", "p", origin="test", images={VALUE_INPUTS[name]: ValueMap.of(name, values)})


def aspects(name, values):
    (row,) = Measurements(picture=VALUE_INPUTS[name]).measured([case(name, values)], None)
    return dict(zip(ASPECTS, row, strict=True))


def test_each_aspect_is_in_the_map_s_own_unit():
    # The tilt is taken 1.66 mm out, and the astigmatism on the ring 1.66 mm out.
    assert aspects("sagittal", 44 - Y)["vertical"] == pytest.approx(2 * 1.66, rel=0.02)
    sideways = aspects("sagittal", 44 + X)
    assert sideways["vertical"] == pytest.approx(0, abs=0.02)
    assert sideways["asymmetry"] == pytest.approx(2 * 1.66, rel=0.02)
    bow_tie = aspects("sagittal", 44 + 1.5 * np.cos(2 * np.arctan2(Y, X)))
    assert bow_tie["astigmatism"] == pytest.approx(3, rel=0.03)
    assert bow_tie["extreme"] == pytest.approx(45.5, abs=0.1)
    bowl = aspects("thickness", 500 + 10 * RADIUS**2)
    assert bowl["extreme"] == pytest.approx(501, abs=1)
    assert bowl["profile"] == pytest.approx(-90, abs=2)


@settings(derandomize=True, max_examples=12, deadline=None)
@given(name=st.sampled_from(MAPS), severity=st.floats(0, 1.5))
def test_an_eye_and_its_mirror_image_have_the_same_features(name, severity):
    values = topography(severity).maps()[name]
    encoder = Measurements(picture=VALUE_INPUTS[name], harmonics=True)
    own, mirrored = encoder.encode([case(name, values), case(name, values[:, ::-1])], None)
    assert own == pytest.approx(mirrored, abs=1e-6)


def test_a_lid_s_shadow_changes_little_and_a_missing_map_gives_no_features():
    values = topography(0.6).sagittal
    shaded = aspects("sagittal", np.where(Y > 3, np.nan, values))
    assert shaded == pytest.approx(aspects("sagittal", values), abs=0.1)
    encoder = Measurements(picture="thickness_values")
    assert np.isnan(encoder.encode([case("sagittal", values)], None)).all()


def test_a_picture_that_holds_no_values_is_refused():
    with pytest.raises(ValueError, match="sagittal_values"):
        Measurements(picture="sagittal")
