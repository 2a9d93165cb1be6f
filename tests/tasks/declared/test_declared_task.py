"""A declared task, and a built-in one with added inputs, from the sheet to an answer."""

import importlib
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import corneafed
from corneafed.client.policy import Policy
from corneafed.client.site_file import SiteFile
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.data.exports.settings import ExportSettings
from corneafed.inference.prediction import predict
from corneafed.inference.view import page
from corneafed.learners.dp_linear.declared import AnyPicture
from corneafed.simulation.simulate import simulate_sites, simulate_split
from corneafed.simulation.synthetic import ulcer
from corneafed.studies.registry import installed, task_of
from tests.tasks.declared.sheets import job, read_sheet, rows, write_job, write_sheet
from tests.tiny_models import small

MARKUP = "<script>alert(1)</script> [a](b) & co"
ADDED = {
    "smoker": {"type": "category", "values": ["never", "former"]},
    "extra": {"type": "picture"},
    **dict.fromkeys(["bad_d", "age", "sex"]),
}
PHOTOS = """
    inputs:
      image: {type: picture}
    classes:
      pattern: [point, mixed, flaky]
"""


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return write_sheet(tmp_path_factory.mktemp("export"), rows(240))


@pytest.fixture(scope="module")
def run(tmp_path_factory, export):
    folder = tmp_path_factory.mktemp("declared")
    file = write_job(
        folder,
        title=MARKUP,
        classes={"growth": {"absent": MARKUP, "present": None}},
        numbers={"cylinder": {"unit": "D", "range": [0, 15], "cut": 3}},
        include={"date": ["2020", "2024"]},
    )
    (result,) = corneafed.simulate(file, export, folder / "run", sites=3, skew=50).results
    return folder / "run", result


def test_it_learns_its_classes_and_numbers_from_those_whom_it_includes(run):
    _, result = run
    assert result.targets["growth"].ensemble.auc.value > 0.95
    assert result.targets["cylinder"].ensemble.errors.mae.value < 0.3
    assert result.flow.patients == 183
    assert result.flow.left_out == {"date is not 2020-01-01 to 2024-12-31": 57}


def test_its_words_stay_text_in_the_report_and_the_card(run):
    folder, _ = run
    report, card = ((folder / n).read_text("utf-8") for n in ("report.html", "model/README.md"))
    assert "&lt;script&gt;alert" in report
    assert "<script>alert" not in report
    assert r"\<script\>alert" in card
    assert "[a](b)" not in card


def test_the_saved_model_needs_no_job_file(run, export):
    model = corneafed.load(run[0])
    assert len(model.predict(export).rows) == 240
    exam = model.examine({"width": "7.5 mm", "smoker": "Current"})
    assert exam.row["growth"] == "present"
    assert [(each.label, each.value) for each in exam.used] == [
        ("Width", "7.5 mm"),
        ("Smoker", "Current"),
    ]
    assert (exam.reasons["growth"][0].label, exam.reasons["growth"][0].unit) == ("Width", "mm")
    assert model.examine({"smoker": "current"}).withheld
    with pytest.raises(InputError, match="outside the possible range, 0 to 12 mm"):
        model.examine({"width": 75})


def test_view_has_a_form_for_a_task_with_no_picture(run):
    model = corneafed.load(run[0])
    label = page.ModelLabel.of(model.model, model.folder)
    form = page.form(model.model, label, ExportSettings(export=run[0]))
    assert '<select name="smoker">' in form
    assert "<script>alert" not in form


def test_later_years_score_only_patients_who_did_not_train(run, tmp_path):
    made = rows(240)
    made[-1] |= {"patient": "p1"}  # who trained the model, and came back
    later = write_job(
        tmp_path, "", kind="evaluate", model=str(run[0]), include={"date": ["2025", None]}
    )
    export = write_sheet(tmp_path / "export", made)
    (result,) = corneafed.simulate(later, export, tmp_path / "out", sites=2, skew=50).results
    assert result.flow.patients == 56
    assert result.flow.left_out["used in training"] == 1
    assert result.targets["growth"].ensemble.auc.value > 0.95


def test_a_private_run_learns_from_the_declared_ranges(tmp_path, export):
    file = write_job(tmp_path, privacy=8)
    (result,) = corneafed.simulate(file, export, tmp_path / "run", sites=1).results
    predicted = corneafed.predict(tmp_path / "run", export).rows
    assert result.privacy.epsilon == 8
    pairs = zip(predicted, rows(240), strict=True)
    assert np.mean([one["growth"] == other["growth"] for one, other in pairs]) > 0.8


def test_a_rare_value_of_a_category_enters_no_sum(tmp_path):
    made = [row | {"smoker": "never"} for row in rows(60)]
    made[7]["smoker"] = "current"
    export = write_sheet(tmp_path / "export", made)
    (result,) = corneafed.simulate(write_job(tmp_path), export, tmp_path / "run", sites=1).results
    (member,) = corneafed.load(tmp_path / "run").model.members.values()
    assert dict(zip(member.inputs(), member.scaler.mean, strict=True))["smoker=current"] == 0
    assert any("who have smoker=current left that out" in note for note in result.notes)


def test_check_names_each_bad_cell_and_counts_whom_the_job_leaves_out(tmp_path):
    made = rows(30)
    made[0]["Width (mm)"], made[1]["smoker"], made[2]["date"] = 40, "pipe", "last spring"
    made[3]["date"] = ""
    export = write_sheet(tmp_path / "export", made)
    file = write_job(tmp_path, include={"date": ["2020-03-01", None]})
    checked = corneafed.check("pterygium", export, job=file).export
    assert [each.origin for each in checked.problems] == [f"cases.csv, row {n}" for n in (2, 3, 4)]
    assert [each.reason for each in checked.left_out] == [
        "date is not recorded",
        *["date is not 2020-03-01 or later"] * 2,
    ]


@pytest.mark.parametrize("name", installed())
def test_every_task_reads_added_inputs(tmp_path, name):
    write = importlib.import_module(f"corneafed.simulation.synthetic.{name}").write
    settings = write(tmp_path, hospital=1, patients=2, seed=0)
    Image.fromarray(np.full((40, 40), 200, np.uint8)).save(tmp_path / "blank.png")
    added = {"smoker": "Former", "BAD D": "3,5", "extra": "blank.png"}
    write_sheet(tmp_path, [row | added for row in read_sheet(tmp_path)])
    study = job(tmp_path, "", task=name, inputs=ADDED).entries[0].study
    task = task_of(study)
    settings = task.settings(export=tmp_path, **settings)
    export = task.read(settings, targets=study.targets, rules=study.rules, training=False)
    assert export.validated().cases
    for case in export.cases:
        expected = {"smoker=former": 1, "bad_d": 3.5, "age": case.age, "sex": case.sex == "male"}
        assert expected.items() <= case.numbers.items()
    resources = Resources.default()
    assert task.rejections(case, resources)["extra"] == "it is blank"
    assert "extra" in task.preview(case, 32)


def test_a_private_model_judges_a_picture_only_by_a_centre_that_it_can_trust():
    centre, rows = 0.9 * np.eye(24)[0], np.eye(24)[:2] + 0.05
    assert AnyPicture.unfamiliar_direction(rows, centre, noise=0.02).tolist() == [False, True]
    assert not AnyPicture.unfamiliar_direction(rows, centre, noise=0.2).any()
    assert not AnyPicture.unfamiliar_direction(rows, centre / 3, noise=0.02).any()


@pytest.mark.slow
@pytest.mark.parametrize("privacy", ["none", "50"])
def test_a_photo_model_gives_no_answer_for_a_map(tmp_path, small_export, privacy):
    ulcer.write(tmp_path / "export", hospital=0, patients=70, seed=0, size=64)
    parsed = job(tmp_path, PHOTOS, task="staining", privacy=privacy)
    (entry,) = parsed.entries
    shrunk = replace(parsed, entries=(replace(entry, study=small(entry.study)),))
    simulate_split(shrunk, ExportSettings(export=tmp_path / "export"), tmp_path / "run", sites=1)
    made = read_sheet(tmp_path / "export")
    for number, path in enumerate(sorted(small_export.glob("images/*sagittal*"))[:5]):
        made[number]["image"] = shutil.copyfile(path, tmp_path / "export" / path.name).name
    answers = corneafed.predict(tmp_path / "run", write_sheet(tmp_path / "export", made)).rows
    assert [row["pattern"] for row in answers[:5]] == [None] * 5
    assert np.mean([row["pattern"] is not None for row in answers[5:]]) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "privacy"), [("fast", "none"), ("finetune", "none"), ("fast", 3)]
)
@pytest.mark.parametrize("name", installed())
def test_every_task_trains_with_added_inputs(tmp_path, name, recipe, privacy):
    write = importlib.import_module(f"corneafed.simulation.synthetic.{name}").write
    settings = write(tmp_path, hospital=1, patients=30, seed=0)
    settings |= {"cropped": True} if name == "staging" else {}  # a random network finds no eyes
    rng, made = np.random.default_rng(0), read_sheet(tmp_path)
    for number, row in enumerate(made):
        row |= {"smoker": rng.choice(["never", "former"]), "bad_d": rng.uniform(0, 9)}
        row["extra"] = f"extra-{number}.png"
        noise = Image.fromarray(rng.integers(0, 255, (4, 4), np.uint8))
        noise.resize((64, 64)).save(tmp_path / row["extra"])
    write_sheet(tmp_path, made)
    parsed = job(tmp_path, "", task=name, inputs=ADDED, recipe=recipe, privacy=privacy)
    (entry,) = parsed.entries
    shrunk = replace(parsed, entries=(replace(entry, study=small(entry.study)),))
    exports = {name: installed()[name].settings(export=tmp_path, **settings)}
    site = SiteFile("site", exports, Policy(minimum_patients=1, minimum_sites=1))
    simulate_sites(shrunk, [site], tmp_path / "run")
    model = corneafed.load(tmp_path / "run")
    assert {"extra", "bad_d", "smoker=never", "age", "sex"} < set(model.model.inputs())
    table = predict(model.model, model.folder, exports[name], Resources.default())
    assert not all(table.votes.withheld)


@pytest.mark.slow
def test_the_public_ulcer_photos_as_a_declared_task(tmp_path, public_data):
    file = write_job(tmp_path, PHOTOS, task="staining", classes={"pattern": ["mixed", "flaky"]})
    (result,) = corneafed.simulate(file, public_data / "ulcer", tmp_path / "run").results
    assert result.targets["pattern"].ensemble.auc.value >= 0.8


@pytest.mark.slow
def test_the_public_indices_train_with_age(tmp_path, public_data):
    file = write_job(tmp_path, "", task="keratoconus", inputs=["age"])
    corneafed.simulate(file, public_data / "orbscan-indices", tmp_path / "run")
    assert "age" in corneafed.load(tmp_path / "run").model.inputs()
