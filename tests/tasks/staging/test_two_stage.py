import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import yaml
from PIL import Image, ImageOps

from corneafed import api
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.common.spec import rewrite
from corneafed.common.validation import validate
from corneafed.features.backbone import Backbone
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.minimum.coordinator import recount, suppress_small_cells
from corneafed.federation.minimum.site import without
from corneafed.learners.closed_form.moments import SumForScaler
from corneafed.simulation.synthetic import staging
from corneafed.studies.protocol import Recipe
from corneafed.studies.registry import FOLDER, registry
from corneafed.tasks.staging.cells import cell_features, cell_outputs
from corneafed.tasks.staging.detector import Detector
from corneafed.tasks.staging.photos import (
    BOXES,
    EYE_CROP,
    IMAGE,
    WHOLE_PHOTO,
    boxed_photo_of,
    overlap,
    photo_of,
)
from corneafed.tasks.staging.pyramid import Level
from corneafed.tasks.staging.queries import DETECTIONS, DetectEyes
from corneafed.tasks.staging.reader import PhotoSettings
from corneafed.tasks.staging.solving import SumCells, heads_without
from corneafed.tasks.staging.task import TASK
from corneafed.tasks.staging.unseen import unseen_eyes
from tests.support import Federation

TINY = {"name": "test_resnet", "weights": "random"}
CORNERS = ("x0", "y0", "x1", "y1")


def tiny_recipe(name):
    """A shipped recipe, with a small untrained network and few rounds."""
    recipe = yaml.safe_load((FOLDER / "staging" / f"{name}.yaml").read_text())
    learner, classifier = recipe["learner"], recipe["learner"]["classifier"]
    learner["detector"]["backbone"] = TINY
    for member in classifier["members"].values():
        member |= {"backbone": TINY, "size": 48}
    if name != "fast":
        learner["tuning"] |= {"window": 96, "training": {"rounds": 1, "learning_rate": 1e-5}}
        classifier["training"] = classifier.get("training", {}) | {"rounds": 1}
    return recipe


def learner_of(name):
    recipe = validate(Recipe, tiny_recipe(name), name, registry())
    return rewrite(recipe, Backbone, lambda each: each.pinned(Resources.default().weights)).learner


def federate(shares, name="fast", minimum=1):
    return Federation(shares, learner_of(name), targets=TASK.targets, minimum=minimum)


def cropped(cases):
    return [replace(c, images={IMAGE: replace(photo_of(c), cropped=True)}) for c in cases]


def unboxed(cases):
    return [without(case, BOXES) for case in cases]


def apply_minimum(federation):
    counted = federation.study.recipe.learner.counted()
    return suppress_small_cells(
        federation.aggregator, TASK.targets, counted, minimum=federation.minimum
    )


@pytest.fixture(scope="module")
def hospitals(tmp_path_factory):
    """Box columns; mirrored photos with YOLO files; no boxes."""
    folder, files = tmp_path_factory.mktemp("hospitals"), []
    for number, patients in enumerate([20, 20, 50]):
        export = folder / str(number)
        settings = staging.write(export, hospital=number, patients=patients, seed=0, size=96)
        site = {"name": f"Site {number}", "exports": {"staging": {"export": number, **settings}}}
        files.append(folder / f"{number}.yaml")
        files[-1].write_text(yaml.safe_dump(site | {"policy": {"minimum_patients": 2}}))
    return files


@pytest.fixture(scope="module")
def shares(hospitals):
    exports = (api.export_settings("staging", file) for file in hospitals)
    return [TASK.read(e, targets=TASK.targets, rules=None, training=True).cases for e in exports]


def run_job(hospitals, name, folder):
    (folder / "recipe.yaml").write_text(yaml.safe_dump(tiny_recipe(name)))
    (folder / "job.yaml").write_text("{privacy: none, tasks: {staging: {recipe: recipe.yaml}}}")
    (result,) = api.simulate_job(folder / "job.yaml", hospitals, folder / "run").results
    return folder / "run", result


@pytest.fixture(scope="module")
def run(hospitals, tmp_path_factory):
    return run_job(hospitals, "fast", tmp_path_factory.mktemp("fast"))


def test_the_report_gives_recall_and_iou_and_compares_the_crop_with_the_whole_photo(run):
    folder, result = run
    ((patients, _, recall, iou),) = result.exhibits[0].rows
    assert patients == 40
    assert recall.value > 0.85
    assert iou.low < iou.value < iou.high
    members = result.targets["stage"].members
    assert members["eye crop"].auc.low > 0.65
    assert members["eye crop"].cases == members["whole photo"].cases > 120
    assert "Recall at IoU 0.5" in (folder / "report.html").read_text()


def test_nothing_is_learned_from_shuffled_labels(shares):
    cases = [case for share in shares for case in share]
    labels = np.random.default_rng(0).permutation([case.labels for case in cases])
    shuffled = [replace(case, labels=label) for case, label in zip(cases, labels, strict=True)]
    _, result = federate([shuffled[:63], unboxed(shuffled[63:])]).train()
    auc = result.targets["stage"].ensemble.auc
    assert auc.low < 0.5 < auc.high


def test_predict_writes_the_named_eyes_box_and_a_mirror_changes_nothing(run, tmp_path):
    staging.write(tmp_path, hospital=0, patients=5, seed=9, size=96)
    cases = TASK.read(PhotoSettings(export=tmp_path), targets=(), rules=None, training=False).cases
    lines = ["eye,image,mirror"]
    for case in cases:
        photo = Image.open(photo_of(case).file.path)
        photo.save(tmp_path / f"{case.id}.png")
        ImageOps.mirror(photo).save(tmp_path / f"{case.id}-mirror.png")
        lines.append(f"{case.eye},{case.id}.png,{case.id}-mirror.png")
    (tmp_path / "pairs.csv").write_text("\n".join(lines))
    site = {"export": "pairs.csv", "mirrored": True, "columns": {"image": "mirror"}}
    (tmp_path / "site.yaml").write_text(yaml.safe_dump({"name": "A", "exports": {"staging": site}}))
    plain = api.predict(run[0], tmp_path / "pairs.csv").rows
    mirror = api.predict(run[0], tmp_path / "site.yaml").rows
    truth = (tmp_path / "cases.csv").read_text().splitlines()[1:]
    boxes = [[row[name] for name in CORNERS] for row in plain]
    assert np.mean([*map(overlap, boxes, (line.split(",")[-4:] for line in truth))]) > 0.5
    for one, other in zip(plain, mirror, strict=True):
        assert other == one | {"x0": 144 - one["x1"], "x1": 144 - one["x0"]}


def test_with_no_eye_no_stage_is_guessed(run, tmp_path, tmp_path_factory, cli):
    out = tmp_path_factory.mktemp("out") / "p.csv"
    staging.write(tmp_path, hospital=0, patients=1, seed=9, size=96)
    (face,) = tmp_path.glob("images/*")
    Image.new("RGB", (144, 96), "tan").save(tmp_path / "wall.png")
    Image.new("RGB", (1, 1)).save(tmp_path / "dot.png")
    (tmp_path / "cases.csv").write_text(f"case,image\na,wall.png\nb,dot.png\nc,images/{face.name}")
    status, printed = cli("predict", run[0], tmp_path, "--out", out)
    assert status == 0, printed
    unusable = "No answer. Too little of this exam can be used (image not used:"
    assert out.read_text("utf-8-sig").splitlines() == [
        "case,stage,p_stage_normal,p_stage_mild,p_stage_advanced,"
        "risk_stage_normal,risk_stage_mild,risk_stage_advanced,unfamiliar,x0,y0,x1,y1,remark",
        f"a,,,,,,,,,,,,,{unusable} it is blank).",
        f"b,,,,,,,,,,,,,{unusable} it is only 1 by 1 pixels).",
        'c,,,,,,,,,,,,,"No answer. The eye to be staged was not found in the photo. '
        'Two eyes found, and the eye column does not say which"',
    ]


def test_a_patient_is_cropped_by_the_head_that_pooled_training_without_them_gives(shares):
    def totals_of(federation):
        apply_minimum(federation)
        return federation.aggregator.sum(SumCells(scanner=federation.study.recipe.learner.detector))

    first, second = shares[0][:6], shares[1][:6]
    federation = federate([first, second, shares[2][:6]])
    totals = totals_of(federation)
    scanner = federation.study.recipe.learner.detector
    subtracted = heads_without(federation.sites()[0], scanner, totals)[0]()
    others = [case for case in (*first, *second) if case.patient != first[0].patient]
    refitted = totals_of(federate([[*others, *shares[2][:6]]])).head()
    error = np.linalg.norm(subtracted - refitted)
    assert error < 0.01 * np.linalg.norm(totals.head() - refitted)


def test_other_sites_give_the_same_totals_so_no_photo_is_searched_again(shares, monkeypatch):
    def eyes_of(*sites):
        apply_minimum(federation := federate(sites))
        scanner = federation.study.recipe.learner.detector
        totals = federation.aggregator.sum(SumCells(scanner=scanner))
        return [
            eyes
            for site in federation.sites()
            for _, eyes in sorted(unseen_eyes(site, scanner, totals).items())
        ]

    first, second = shares[0][:5], shares[1][:5]
    together = eyes_of([*first, *second])
    assert any(together)
    monkeypatch.delattr(Detector, "row")
    assert eyes_of(first, second) == together


def test_the_head_is_applied_to_the_features_that_it_was_solved_on():
    rng, level = np.random.default_rng(0), Level(np.zeros((64, 96, 3), np.uint8), scale=1)
    stages = rng.normal(size=(8, 12, 3)), rng.normal(size=(4, 6, 2))
    head, cells = rng.normal(size=(26, 5)), rng.random(96) < 0.7
    features = cell_features(stages, level, cells)
    np.testing.assert_allclose(features @ head, cell_outputs(stages, level, head)[cells], atol=1e-4)


def test_a_detector_that_only_memorised_its_patients_finds_none_of_them(shares):
    """One patient has boxes, so the head without them has learned nothing."""
    boxed = [case for case in shares[0] if case.patient == shares[0][0].patient]
    federation = federate([[*boxed, *unboxed(shares[1][:8])]])
    apply_minimum(federation)
    scanner = federation.study.recipe.learner.detector
    totals = federation.aggregator.sum(SumCells(scanner=scanner))
    detector = Detector(scanner=scanner, head=totals.head())
    assert detector.eyes(boxed, federation.resources)[0]
    DetectEyes(detector=detector, totals=totals).apply(site := federation.sites()[0])
    assert not site.state[DETECTIONS][0].eyes


def test_crops_must_pass_the_minimum_before_they_enter_a_sum(shares):
    federation = federate(
        [cropped(shares[2]), cropped(shares[0][:3]), unboxed(shares[1])], minimum=5
    )
    first = apply_minimum(federation)
    federation.aggregator.notify(DetectEyes(detector=None))
    scale = SumForScaler(encoder=federation.study.recipe.learner.classifier.members["eye crop"])
    with pytest.raises(RefusedError) as refused:
        federation.aggregator.sum(scale)
    assert refused.value.refusal is Refusal.MINIMUM
    assert "who have eye_crop left that out" in recount(federation.aggregator, first).notes[0]
    assert [any(c.has(EYE_CROP) for c in s.cases) for s in federation.sites()] == [1, 0, 0]
    federation.aggregator.sum(scale)
    federation.aggregator.notify(DetectEyes(detector=None))
    with pytest.raises(RefusedError) as refused:
        federation.aggregator.sum(scale)
    assert refused.value.refusal is Refusal.REPEATED


def test_without_boxes_a_run_refuses_unless_every_photo_is_cropped(shares):
    with pytest.raises(InputError, match="set `cropped: true`"):
        federate([cropped(shares[0]), unboxed(shares[1])]).train()
    federation = federate([cropped(shares[0]), cropped(shares[1])])
    model, _ = federation.train()
    assert list(model.members) == ["eye crop"]
    assert np.isfinite(
        model.votes(cropped(shares[2][:2]), federation.resources)["stage"]["eye crop"]
    ).all()
    with pytest.raises(InputError, match="cannot find eyes"):
        model.votes(shares[2][:2], federation.resources)


def test_finetune_on_cropped_photos_keeps_the_crops_for_its_last_fit(shares):
    _, result = federate([cropped(unboxed(shares[2][:40]))], "finetune").train()
    assert result.targets["stage"].members["eye crop"].cases == 40


def test_paper_trains_its_stages_on_separate_patients_and_neither_on_the_test_fold(shares):
    federation = federate(shares, "paper")
    model, result = federation.train()
    tested = 0
    for site in federation.sites():
        boxed, staged = (
            np.array([case.has(name) for case in site.cases]) for name in (BOXES, WHOLE_PHOTO)
        )
        assert not (site.training & boxed & staged).any()
        tested += len(set(site.patients[site.within(site.folding.scored) & boxed]))
    assert result.exhibits[0].rows[0][0] == tested > 0
    hidden = [t.shape for n, t in model.members["eye crop"].tensors.items() if "weight" in n]
    assert [rows for rows, _ in hidden] == [512, 256, 3]


def test_finetune_trains_the_detector_and_saves_it_whole(hospitals, shares, tmp_path):
    folder, result = run_job(hospitals, "finetune", tmp_path)
    (_, start), (_, after) = result.exhibits[2].lines["eye detector"]
    assert after < start
    assert len(list((folder / "model" / "backbones").iterdir())) == 2
    rows = api.predict(folder, hospitals[0]).rows
    ious = [
        max(overlap([row[name] for name in CORNERS], box) for box in boxed_photo_of(case).boxes)
        for row, case in zip(rows, shares[0], strict=True)
        if row["stage"]
    ]
    assert sum(each > 0.5 for each in ious) > 0.7 * len(rows)


def test_tuning_is_refused_where_every_patient_is_scored():
    recipe = tiny_recipe("fast")
    recipe["learner"]["tuning"] = {"stages": 1}
    with pytest.raises(InputError, match="need a classifier of kind finetune or gradient"):
        validate(Recipe, recipe, "recipe.yaml", registry())


def test_a_saved_detector_is_its_head_and_keeps_its_stored_form(run):
    """As released. If this fails, write a migration."""
    stored = json.loads((run[0] / "model" / "model.json").read_text())["preparer"]
    backbone = learner_of("fast").detector.backbone.model_dump()
    assert stored == {
        "kind": "eye_finder",
        "checks_crops": True,  # absent, and so false, in what 0.2.0 stored
        "detector": {
            "kind": "eye_detector",
            "picture": "image",
            "scanner": {"backbone": backbone, "size": 512},
            "head": {"$array": "0"},
        },
    }
    tensors = safetensors.numpy.load_file(run[0] / "model" / "model.safetensors")
    assert all(tensor.shape[1:] in [(), (3,), (5,)] for tensor in tensors.values())
