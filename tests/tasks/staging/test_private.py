from dataclasses import replace

import numpy as np
import pytest
import yaml
from PIL import Image

from corneafed import api
from corneafed.common.cache import MemoryCache
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.federation.dp.accounting import Budget
from corneafed.federation.messages import RefusedError
from corneafed.simulation.synthetic import staging
from corneafed.studies.saved_model import load_model
from corneafed.tasks.staging import drawn_detector as drawn
from corneafed.tasks.staging.dp_two_stage import CropEyes
from corneafed.tasks.staging.photos import EYE_CROP, boxed_photo_of, overlap
from corneafed.tasks.staging.reader import PhotoSettings
from corneafed.tasks.staging.task import TASK
from tests.support import Federation
from tests.tasks.staging.test_two_stage import CORNERS, cropped, federate, learner_of, tiny_recipe


@pytest.fixture(scope="module", autouse=True)
def _few_drawings():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drawn, "_PHOTOS", 32)
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A private run over a site of faces, one of cropped photos, and one with no eye at all."""
    folder, files = tmp_path_factory.mktemp("private"), []
    for name in ("faces", "cropped", "walls"):
        staging.write(folder / name, hospital=0, patients=12, seed=len(files), size=96)
        export = {"export": name, "cropped": name == "cropped"}
        files.append(folder / f"{name}.yaml")
        files[-1].write_text(yaml.safe_dump({"name": name, "exports": {"staging": export}}))
    for shade, path in enumerate(sorted(folder.glob("walls/images/*"))):
        Image.new("RGB", (144, 96), (200, 150, 10 * shade)).save(path)
    (folder / "recipe.yaml").write_text(yaml.safe_dump(tiny_recipe("fast")))
    (folder / "job.yaml").write_text("{privacy: 8, tasks: {staging: {recipe: recipe.yaml}}}")
    api.simulate_job(folder / "job.yaml", files, folder / "run")
    return folder


@pytest.fixture(scope="module")
def cases(folder):
    settings = PhotoSettings(export=folder / "faces")
    return TASK.read(settings, targets=TASK.targets, rules=None, training=True).cases


@pytest.fixture(scope="module")
def detector(folder):
    return load_model(folder / "run" / "model").preparer.detector


def test_a_private_model_crops_the_named_eye_and_stages_nothing_without_one(folder, cases):
    rows = api.predict(folder / "run", folder / "faces.yaml").rows
    ious = [
        overlap([row[name] for name in CORNERS], boxed_photo_of(case).boxes[-(case.eye == "OS")])
        for row, case in zip(rows, cases, strict=True)
        if row["stage"]
    ]
    assert sum(each > 0.5 for each in ious) > 0.6 * len(rows)
    for name, expected in [
        ("cropped", (True, "already cropped")),
        (
            "walls",
            (
                False,
                "No answer. Too little of this exam can be used (image not used: it is blank).",
            ),
        ),
    ]:
        rows = api.predict(folder / "run", folder / f"{name}.yaml").rows
        assert {(bool(row["stage"]), row["remark"]) for row in rows} == {expected}
    report = (folder / "run" / "report.html").read_text("utf-8")
    assert "saw no patient" in report
    assert "What was found in the photos" not in report


def test_the_saved_detector_is_the_one_solved_without_any_site_and_is_solved_once(
    detector, monkeypatch
):
    resources = replace(Resources.default(), cache=MemoryCache())
    assert np.array_equal(drawn.drawn_detector(detector.scanner, resources).head, detector.head)
    monkeypatch.delattr(drawn, "portrait")
    assert np.array_equal(drawn.drawn_detector(detector.scanner, resources).head, detector.head)


def test_a_crop_does_not_depend_on_the_other_patients(cases, detector):
    def crops(share):
        (site,) = federate([share]).sites()
        site.resources = replace(site.resources, cache=MemoryCache())
        CropEyes(detector=detector).apply(site)
        return [case.images.get(EYE_CROP) for case in site.cases]

    together = crops(cases[:6])
    assert any(together)
    assert together == [crop for case in cases[:6] for crop in crops([case])]


def test_an_exact_run_cannot_crop_again_after_a_sum(cases, detector):
    (site,) = federate([cropped(cases)]).sites()
    site.summed.add(EYE_CROP)
    with pytest.raises(RefusedError):
        CropEyes(detector=detector).apply(site)


@pytest.mark.parametrize("name", ["fast", "finetune", "paper"])
def test_each_recipe_spends_its_budget_on_the_crop_alone(name):
    assert set(learner_of(name).with_dp(Budget(epsilon=3)).inputs()) == {EYE_CROP}


def test_the_private_learner_is_refused_in_an_exact_job(cases):
    learner = learner_of("fast").with_dp(Budget(epsilon=3))
    with pytest.raises(InputError, match="give the job an ε"):
        Federation([cropped(cases)], learner, targets=TASK.targets, minimum=1).train()
