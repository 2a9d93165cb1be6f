from dataclasses import replace

import numpy as np
import pytest
import skimage.data
from PIL import Image

from corneafed.common.resources import Resources
from corneafed.cornea.model import sample_eyes
from corneafed.cornea.topography import MAPS, Topography
from corneafed.data.cases import Case
from corneafed.data.exports.images import ImageFile
from corneafed.simulation.synthetic import ulcer
from corneafed.simulation.synthetic.hospitals import SiteProfile
from corneafed.simulation.synthetic.lesions import sample_lesions
from corneafed.simulation.synthetic.printing import print_map
from corneafed.simulation.synthetic.styles import STYLES
from corneafed.studies.registry import task_named
from corneafed.tasks.staging.close_up import is_close_up
from corneafed.tasks.staging.faces import photograph
from corneafed.tasks.staging.finder import EyeFinder
from corneafed.tasks.staging.photos import EYE_CROP, Photo


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("pictures")
    maps = Topography.of(sample_eyes(rng, right=1, left=1)["OD"]).maps()
    images = {name: print_map(name, maps[name], STYLES[1]) for name in MAPS}
    face, boxes = photograph({"OD": 0, "OS": 0}, rng, 480)
    lesions = sample_lesions(rng, kind=4, extent=4)
    images |= {
        "face": face,
        "eye": face.crop(tuple(boxes["OD"] + (-5, -15, 5, 15))),
        "fluorescein": ulcer.photograph(lesions, SiteProfile.numbered(0), rng, 224),
        "grey": images["sagittal"].convert("L"),
        "blank": Image.new("RGB", (224, 224), "green"),
        "tiny": images["sagittal"].resize((8, 8)),
        "noise": Image.fromarray(rng.integers(256, size=(99, 99, 3), dtype=np.uint8)),
    }
    for name, image in images.items():
        image.save(folder / f"{name}.png")
    return {name: ImageFile(folder / f"{name}.png", "row 2") for name in images}


def rejections(task, **images):
    return task_named(task).rejections(Case("a", "a", "row 2", images), Resources.default())


@pytest.mark.parametrize(
    ("task", "right"),
    [("keratoconus", {"sagittal"}), ("ulcer", {"fluorescein"}), ("staging", {"face", "eye"})],
)
def test_a_task_accepts_its_own_kind_of_picture_only(files, task, right):
    column = "sagittal" if task == "keratoconus" else "image"
    wrap = Photo if task == "staging" else lambda file: file
    found = {name: rejections(task, **{column: wrap(file)}) for name, file in files.items()}
    assert {name for name in found if not found[name]} == right
    assert [found[name][column] for name in ("grey", "blank", "tiny")] == [
        "it is in greyscale",
        "it is blank",
        "it is only 8 by 8 pixels",
    ]


@pytest.mark.parametrize(
    ("order", "rejected"), [("0123", ""), ("0132", "23"), ("1023", "01"), ("0122", "23")]
)
def test_maps_in_the_wrong_columns_are_rejected(files, order, rejected):
    images = {name: files[MAPS[int(at)]] for name, at in zip(MAPS, order, strict=True)}
    assert rejections("keratoconus", **images).keys() == {MAPS[int(at)] for at in rejected}


def test_both_of_two_contradictory_numbers_are_rejected():
    task, resources = task_named("progression"), Resources.default()
    case = Case("a", "a", "row 2", numbers={"k1": 44.1, "k2": 44, "kmax": 46, "thinnest": 500})
    assert task.rejections(case, resources) == {}
    case = replace(case, numbers={**case.numbers, "k1": 45})
    assert task.rejections(case, resources) == dict.fromkeys(
        ("k1", "k2"), "K1 (45) is above K2 (44)"
    )


def test_a_close_up_is_its_own_crop_and_a_face_is_not(files):
    resources = Resources.default()
    assert not is_close_up(Photo(files["face"]), resources)
    case = Case("a", "a", "row 2", {"image": Photo(files["eye"])})
    (prepared,) = EyeFinder(detector=None).prepare([case], resources)
    assert prepared.images[EYE_CROP] == case.images["image"]


def test_the_ulcers_targets_are_made_to_agree_and_are_otherwise_untouched():
    task, rng = task_named("ulcer"), np.random.default_rng(0)
    fused = {t.name: rng.dirichlet([0.5] * len(t.classes), 100) for t in task.targets}
    agreed = task.reconciled(task.targets, fused)

    def possible(outputs):
        pattern, kind, grade = (rows.round(6).argmax(axis=1) for rows in outputs.values())
        return ((kind == 0) == (grade == 0)) & ((kind > 0) | (pattern == 0))

    assert possible(agreed).all()
    assert 10 < (fine := possible(fused)).sum() < 90
    for name, rows in agreed.items():
        assert rows.sum(axis=1) == pytest.approx(1)
        assert rows.min() >= 0
        assert (rows[fine] == fused[name][fine]).all()


def test_a_cluttered_scene_with_a_dark_disc_is_not_taken_for_a_close_up(tmp_path):
    Image.fromarray(skimage.data.astronaut()).save(tmp_path / "scene.png")
    case = Case("a", "a", "row 2", {"image": Photo(ImageFile(tmp_path / "scene.png", "row 2"))})
    assert not is_close_up(case.images["image"], Resources.default(), declared=False)
