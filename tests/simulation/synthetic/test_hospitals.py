import pytest

from corneafed.simulation.synthetic.hospitals import SiteProfile


def test_any_number_of_hospitals_have_their_own_names_and_case_mixes():
    hospitals = [SiteProfile.numbered(number) for number in range(60)]
    assert [hospitals[n].name[9:] for n in (0, 25, 26, 52)] == ["A", "Z", "AA", "BA"]
    assert len({tuple(hospital.case_mix([0.5, 0.5])) for hospital in hospitals}) == 60
    assert hospitals[0].case_mix([2, 1, 1]) == pytest.approx([0.5, 0.25, 0.25])


def test_the_first_three_already_differ_in_patients_and_devices():
    hospitals = [SiteProfile.numbered(number) for number in range(3)]
    diseased = [hospital.case_mix([0.5, 0.5])[1] for hospital in hospitals]
    assert max(diseased) - min(diseased) > 0.5
    assert len({hospital.style for hospital in hospitals}) == 3
    assert {hospital.exports_indices for hospital in hospitals} == {True, False}
