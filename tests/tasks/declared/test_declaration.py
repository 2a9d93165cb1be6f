"""What a job may declare, and what it may not."""

import json
from pathlib import Path

import pytest

from corneafed.client.export_loading import read_export
from corneafed.client.site_file import parse_site_file
from corneafed.common.errors import InputError
from corneafed.common.spec import pack, split, unpack
from corneafed.data.cases import Target
from corneafed.data.exports.settings import ExportSettings
from corneafed.studies.protocol import TrainingStudy
from corneafed.studies.registry import installed, registry, task_of
from corneafed.tasks.declared.declaration import Declaration
from corneafed.tasks.declared.vocabulary import KNOWN, USUAL
from tests.tasks.declared.sheets import GROWTH, job, rows, write_sheet

NUMBER, PICTURE = {"type": "number", "range": [0, 1]}, {"type": "picture"}
TWO = ["a", "b"]


def study_of(*arguments, **keywords):
    return job(*arguments, **keywords).entries[0].study


def category(*values):
    return {"type": "category", "values": list(values)}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        *(
            ({"inputs": {name: NUMBER}}, "identifies patients")
            for name in ("patient", "Patient_ID", "name", "last_name", "date", "exam-date", "DOB")
        ),
        ({"classes": {"mrn": TWO}}, "identifies patients"),
        *(({"inputs": {name: NUMBER}}, "own use") for name in ("eye", "exclude", "patients")),
        *(
            ({"inputs": {name: PICTURE}}, "a name starts with a letter")
            for name in ("../x", "C:\\x", "<b>", "a b", "a=b", "x" * 41)
        ),
        ({"inputs": {"x": PICTURE | {"path": "/etc"}}}, "unknown key"),
        ({"inputs": {"x": NUMBER | {"unit": "\x1b[2J"}}}, "plain text"),
        ({"inputs": {"x": category("a", "b\x07")}}, "plain text"),
        ({"classes": {"y": {"a": "\u202eb", "b": "c"}}}, "plain text"),
        ({"title": "\x1b]0;x\x07"}, "plain text"),
        ({"inputs": {f"x{n}": PICTURE for n in range(5)}}, "limit of 4 pictures"),
        ({"inputs": {f"x{n}": NUMBER for n in range(37)}}, "at most 36"),
        ({"inputs": {f"x{n}": category(*"abcdefghijk") for n in range(3)}}, "limit of 32"),
        ({"inputs": {"x": category(*"abcdefghijklm")}}, "at most 12"),
        ({"classes": {"y": list("abcdefghi")}}, "at most 8"),
        ({"numbers": {f"y{n}": {"range": [0, 1]} for n in range(4)}}, "limit of 4 targets"),
        ({"inputs": {"x": {"type": "number"}}}, "needs the range"),
        ({"inputs": {"x": NUMBER | {"range": [1, 1]}}}, "lowest, highest"),
        ({"inputs": {"x": NUMBER | {"range": [0, 1e30]}}}, "lowest, highest"),
        ({"inputs": {"x": PICTURE | {"range": [0, 1]}}}, "a picture has no range"),
        ({"inputs": {"x": category("1", "1.0")}}, "the same word"),
        ({"inputs": {"x": category("yes", "unknown")}}, "means a blank cell"),
        ({"inputs": {"a_b": NUMBER, "AB": NUMBER}}, "two columns"),
        ({"inputs": {"growth": NUMBER}}, "two columns"),
        ({"inputs": {"growth_flag": NUMBER}}, "two columns"),
        ({"inputs": ["bad_d", "BAD-D"]}, "the same input"),
        ({"inputs": ["badx"]}, "did you mean"),
        ({"inputs": {"k1": NUMBER | {"unit": "mm"}}}, "a number in D"),
        ({"inputs": {}}, "needs `inputs`"),
        ({"recipe": "paper"}, "fast, finetune"),
        ({"include": {"growth": "present"}}, "cannot choose by 'growth'"),
        ({"include": {"age": [19, 10]}}, "lower end first"),
        ({"include": {"age": [130, 140]}}, "nobody could be chosen"),
        ({"include": {"age": [10.5, 11]}}, "whole years"),
        ({"include": {"age": 18}}, "should be a range"),
        ({"include": {"width": [None, -1]}}, "nobody could be chosen"),
        ({"include": {"date": ["2999", None]}}, "still to come"),
        ({"include": {"date": ["01/02/2020", None]}}, "a day like"),
        ({"include": {"smoker": "nevr"}}, "did you mean 'never'"),
        ({"include": {"sex": "both"}}, "female or male"),
    ],
)
def test_a_faulty_declaration_is_named(tmp_path, entry, message):
    with pytest.raises(InputError, match=message) as caught:
        job(tmp_path, **entry)
    assert "\x1b" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *((slip, "did you mean") for slip in ("ulcers", "ulcre", "Ulcer", "keratokonis")),
        *((path, "cannot be a task's name") for path in ("../x", "a/b", "nul", "model", "<i>")),
    ],
)
def test_a_task_is_no_path_and_no_slip_in_a_job_or_a_site_file(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        job(tmp_path, task=name)
    with pytest.raises(InputError, match=message):
        parse_site_file({"name": "A", "exports": {name: {"export": "."}}}, source="", beside=Path())


def test_a_site_lists_a_declared_task_like_any_other():
    exports = {name: {"export": name} for name in ("ulcer", "ulcer_2", "staining")}
    data = {"name": "A", "exports": exports, "policy": {"tasks": ["staining"]}}
    file = parse_site_file(data, source="", beside=Path("site"))
    assert file.exports["staining"].export == Path("site/staining")
    exports["staining"]["colums"] = {}
    with pytest.raises(InputError, match=r"exports.staining.colums.*did you mean 'columns'"):
        parse_site_file(data, source="", beside=Path())


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"title": "Mine"}, "built in"),
        ({"inputs": {"kmax": NUMBER}}, "already has kmax"),
        ({"inputs": {"diagnosis": category(*TWO)}}, "already has diagnosis"),
        ({"inputs": ["age"], "recipe": "paper"}, "does not read age"),
    ],
)
def test_a_built_in_task_only_gains_inputs(tmp_path, entry, message):
    with pytest.raises(InputError, match=message):
        job(tmp_path, "", task="keratoconus", **entry)


@pytest.mark.parametrize("privacy", ["none", "3"])
@pytest.mark.parametrize("recipe", ["fast", "finetune"])
@pytest.mark.parametrize("task", installed())
def test_every_shipped_recipe_takes_up_the_most_that_may_be_added(tmp_path, task, recipe, privacy):
    inputs = {f"x{n}": PICTURE for n in range(4)} | {"BAD-D": None, "smoker": category(*TWO)}
    study = study_of(tmp_path, "", task=task, recipe=recipe, privacy=privacy, inputs=inputs)
    assert {"x0", "x3", "bad_d", "smoker=a", "smoker=b"} < set(study.inputs())
    assert not study.recipe.learner.exposed_columns()
    assert pack(unpack(TrainingStudy, pack(study), registry())).count(b"smoker=a")


def test_a_task_s_own_input_needs_no_adding(tmp_path):
    assert study_of(tmp_path, "", task="progression", inputs=["age", "sex"]).declaration is None


def test_a_recipe_file_names_added_inputs_as_the_job_does(tmp_path):
    member = {"kind": "columns", "columns": ["kmax", "age", "smoker"]}
    learner = {"kind": "closed_form", "members": {"a": member}, "private_members": {"a": member}}
    (tmp_path / "mine.yaml").write_text(json.dumps({"learner": learner}))
    inputs = {"age": None, "smoker": category(*TWO)}
    study = study_of(tmp_path, "", task="keratoconus", recipe="mine.yaml", inputs=inputs, privacy=3)
    assert study.inputs() == ["kmax", "age", "smoker=a", "smoker=b"]
    assert study.recipe.learner.members["a"].public_scaler().mean.tolist() == [52, 40, 0.5, 0.5]


def test_a_usual_range_is_a_possible_one():
    assert all(KNOWN[n].low <= low < high <= KNOWN[n].high for n, (low, high) in USUAL.items())


def test_a_site_validates_a_declaration_that_no_job_file_could_give(tmp_path):
    study, export = study_of(tmp_path), write_sheet(tmp_path / "export", rows(4))
    sent = json.loads(split(study.declaration)[0].replace('"smoker"', '"surname"'))
    with pytest.raises(ValueError, match="identifies patients"):
        Declaration.model_validate(sent)
    other = Target(name="smoker", classes=dict.fromkeys(["never", "former", "current"], ""))
    with pytest.raises(InputError, match="not one of pterygium's"):
        read_export(ExportSettings(export=export), study.model_copy(update={"targets": (other,)}))


def test_no_spelling_reads_a_column_that_identifies_patients(tmp_path):
    made = [row | {"Home phone": n} for n, row in enumerate(rows(4))]
    settings = ExportSettings(export=write_sheet(tmp_path / "export", made))
    study = study_of(tmp_path, GROWTH, inputs={"homephone": NUMBER | {"range": [0, 9]}})
    with pytest.raises(InputError, match="identify patients"):
        read_export(settings, study)


def test_the_form_of_a_declared_task_follows_from_its_inputs(tmp_path):
    form = task_of(study_of(tmp_path)).form
    assert [(field.column, field.label) for field in form] == [
        ("width", "Width"),
        ("smoker", "Smoker"),
    ]
