import csv
from collections import defaultdict

import numpy as np
import pytest
from PIL import Image

from corneafed.cornea.topography import MAPS
from corneafed.devices.pentacam.layout import locate
from corneafed.simulation.synthetic import keratoconus, ulcer
from corneafed.simulation.synthetic.lesions import CLASSES


def export(task, folder, *, hospital=0, patients=3, seed=0):
    assert task.write(folder, hospital=hospital, patients=patients, seed=seed, size=32) == {}
    return list(csv.DictReader((folder / "cases.csv").read_text().splitlines()))


def images(folder):
    return {path.read_bytes() for path in folder.glob("images/*")}


@pytest.mark.parametrize("task", [keratoconus, ulcer])
def test_a_seed_reproduces_an_export_and_a_larger_one_extends_it(task, tmp_path):
    small, large = export(task, tmp_path / "small"), export(task, tmp_path / "large", patients=5)
    assert large[: len(small)] == small
    assert images(tmp_path / "small") < images(tmp_path / "large")
    assert len({row["patient"] for row in large}) == 5
    assert len({row["case"] for row in large}) == len(large)


@pytest.mark.parametrize("task", [keratoconus, ulcer])
@pytest.mark.parametrize("other", [{"seed": 1}, {"hospital": 5}])
def test_another_seed_or_hospital_has_other_eyes(task, other, tmp_path):
    export(task, tmp_path / "one")
    export(task, tmp_path / "other", **other)
    assert images(tmp_path / "one").isdisjoint(images(tmp_path / "other"))


def test_keratoconus_classes_are_ordered_but_overlap_and_fellow_eyes_may_differ(tmp_path):
    kmax, diagnoses = defaultdict(list), defaultdict(set)
    for row in export(keratoconus, tmp_path, patients=80):
        kmax[row["diagnosis"]].append(float(row["kmax"]))
        diagnoses[row["patient"]].add(row["diagnosis"])
    normal, suspect, diseased = (kmax[name] for name in keratoconus.CLASSES)
    assert np.mean(normal) < np.mean(suspect) < np.mean(diseased) - 4
    assert max(normal) > min(suspect)
    assert max(suspect) > min(diseased)
    assert 0 < sum(len(classes_of_patient) == 2 for classes_of_patient in diagnoses.values()) < 20


def test_a_hospital_without_indices_still_has_its_four_maps(tmp_path):
    for row in export(keratoconus, tmp_path, hospital=2):
        assert list(row) == ["case", "patient", "eye", "date", "age", "sex", "diagnosis", *MAPS]
        assert {Image.open(tmp_path / row[name]).size for name in MAPS} == {(32, 32)}


def test_at_full_size_that_hospital_exports_screens_of_the_same_eyes(tmp_path):
    small = export(keratoconus, tmp_path / "small", hospital=2, patients=1)
    keratoconus.write(tmp_path, hospital=2, patients=1, seed=0)
    rows = csv.DictReader((tmp_path / "cases.csv").read_text().splitlines())
    for row, cropped in zip(rows, small, strict=True):
        assert list(locate(np.asarray(Image.open(tmp_path / row.pop("screen"))))) == list(MAPS)
        assert row == {column: text for column, text in cropped.items() if column not in MAPS}


def test_ulcer_photos_cover_every_class_and_show_their_stain(tmp_path):
    rows = export(ulcer, tmp_path, patients=80)
    for target, classes in CLASSES.items():
        assert {row[target] for row in rows} == set(classes)
    green = defaultdict(list)
    for row in rows:
        photo = np.asarray(Image.open(tmp_path / row["image"]))
        assert photo.shape == (32, 48, 3)
        green[row["type"]].append(photo[8:24, 16:32, 1].mean())
    assert np.mean(green["4"]) > 1.3 * np.mean(green["0"])
