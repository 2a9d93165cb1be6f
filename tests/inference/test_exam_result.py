import json
import shutil
import tempfile

import pytest
from PIL import Image

import corneafed
from corneafed.common.errors import InputError
from corneafed.data.form import Files
from corneafed.inference.exam import Exam, File, as_export
from corneafed.inference.exam_result import VoteStatus
from corneafed.studies.registry import installed, task_named
from tests.devices.pentacam import device
from tests.inference.exams import INDICES

STEM = "Müller_Anna_OD_01022020_101500"


def assert_same(result, row):
    predictions = {k: v for k, v in row.items() if k not in ("case", "patient", "eye", "date")}
    assert result.row == pytest.approx(predictions, abs=1e-4)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty folder that is the working, temporary and cache folder, to catch stray files."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("CORNEAFED_CACHE", str(folder))
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize("task", installed())
def test_one_exam_gets_its_row_of_predict_and_leaves_nothing_behind(tiny, task, request):
    loaded, exam = tiny(task).load(), tiny(task).exam()
    expected = loaded.predict(tiny(task).site).rows[0]
    before = sorted(tiny(task).run.parent.rglob("*"))
    scratch = request.getfixturevalue("scratch")
    assert_same(loaded.examine(exam), expected)
    assert None not in expected.values()
    assert list(scratch.iterdir()) == []
    assert sorted(tiny(task).run.parent.rglob("*")) == before


@pytest.mark.parametrize("task", ["keratoconus", "progression"])
@pytest.mark.parametrize("column", ["screen", "matrices"])
def test_the_files_of_a_device_give_what_their_folder_gives(tiny, task, column, tmp_path):
    if column == "screen":
        device.screen().save(tmp_path / f"{STEM}_4 Maps Refr.JPG")
    else:
        device.write_matrices(tmp_path, STEM)
    loaded, files = tiny(task).load(), sorted(tmp_path.iterdir())
    result = loaded.examine({column: files})
    (tmp_path / "cases.csv").write_text(f"case,{column}\na,{files[0].name}\n", "utf-8")
    assert_same(result, loaded.predict(tmp_path).rows[0])
    assert (result.eye, result.warnings) == ("OD", ())


def test_a_site_file_brings_its_scales_but_not_the_wording_of_its_sheet(tiny, tmp_path):
    device.screen().save(tmp_path / "a.png")
    (tmp_path / "cases.csv").write_text("case,capture\na,a.png\n")
    settings = {"scales": device.SCALES, "scales_from": "a.png", "columns": {"screen": "capture"}}
    site = {"name": "site", "exports": {"keratoconus": {"export": ".", **settings}}}
    (tmp_path / "site.yaml").write_text(json.dumps(site))
    run, exam = tiny("keratoconus").run, {"screen": tmp_path / "a.png"}
    (expected,) = corneafed.predict(run, tmp_path / "site.yaml").rows
    scaled, plain = corneafed.load(run, site=tmp_path / "site.yaml"), corneafed.load(run)
    assert_same(scaled.examine(exam), expected)
    assert scaled.examine(exam).votes != plain.examine(exam).votes


def test_each_member_says_what_became_of_its_vote(tiny):
    loaded, exam = tiny("keratoconus").load(), tiny("keratoconus").exam()
    votes = loaded.examine(INDICES | {"kmax": "55,5 D", "eccentricity": 0.9}).votes["diagnosis"]
    assert {name for name, vote in votes.items() if vote.status != VoteStatus.NO_INPUT} == {
        "indices"
    }
    assert votes["indices"].status == VoteStatus.COUNTED
    assert votes["sagittal"].outputs == ()
    votes = loaded.examine(exam).votes["diagnosis"]
    assert votes["measurements"].status == VoteStatus.COUNTED
    assert votes["shapes"].status in (VoteStatus.NOT_CHOSEN, VoteStatus.DISTRUSTED)


def test_a_guarded_network_sits_out_a_map_that_is_unfamiliar_to_it(tiny, monkeypatch):
    loaded, exam = tiny("progression").load(), tiny("progression").exam()
    member = loaded.model.members["image"]
    loaded.model = loaded.model.model_copy(update={"guarded": ("image",)})
    assert loaded.examine(exam).unfamiliar == ()
    # Its training features are moved far from this map's.
    far = member.scaler.model_copy(update={"mean": member.scaler.mean + 1e3 * member.scaler.spread})
    monkeypatch.setitem(loaded.model.members, "image", member.model_copy(update={"scaler": far}))
    result = loaded.examine(exam)
    assert result.unfamiliar == ("image",)
    assert result.votes["progression"]["image"].status == VoteStatus.DISTRUSTED
    assert any(vote.status == VoteStatus.COUNTED for vote in result.votes["progression"].values())


@pytest.mark.parametrize(
    ("exam", "message"),
    [
        ({}, "The exam is empty"),
        ({"kmax": " "}, "The exam is empty"),
        ({"kmx": 50}, "did you mean .kmax."),
        ({"kmax": 7.2}, "kmax .7.2. looks like a radius in mm"),
        ({"kmax": "high"}, "is not a number"),
        ({"kmax": True}, "must not be true or false"),
        ({"sagittal": 5}, "sagittal needs a file"),
        ({"sagittal": ["text.png"]}, "sagittal.text.png is not a readable image"),
        ({"sagittal": ["text.png", "white.png"]}, "Sagittal takes one file"),
        ({"screen": ["white.png"]}, "not a whole .4 Maps Refractive. screen"),
        ({"matrices": [f"{STEM}_CUR.CSV"]}, "_ELE.CSV is missing"),
        ({"matrices": ["white.png"]}, "Matrices takes 3 files"),
    ],
)
def test_a_bad_exam_is_refused_in_the_words_of_its_form(tiny, exam, message, tmp_path, request):
    loaded = tiny("keratoconus").load()
    (tmp_path / "text.png").write_text("text")
    Image.new("RGB", (900, 700), "white").save(tmp_path / "white.png")
    device.write_matrices(tmp_path, STEM)
    exam = {k: [tmp_path / n for n in v] if isinstance(v, list) else v for k, v in exam.items()}
    scratch = request.getfixturevalue("scratch")
    with pytest.raises(InputError, match=message) as caught:
        loaded.examine(exam)
    assert not any(word in str(caught.value) for word in ("corneafed-", "cases.csv"))
    assert list(scratch.iterdir()) == []


def test_a_scan_needs_its_xpf_and_the_right_protocol(tiny, tmp_path):
    loaded = tiny("esi").load()
    scan, xpf = (shutil.copy(each, tmp_path) for each in tiny("esi").exam()["scan"])
    with pytest.raises(InputError, match="which must lie beside the scan"):
        loaded.examine({"scan": scan})
    (tmp_path / xpf).write_text("Protocol=Bleb\n")
    with pytest.raises(InputError, match="another protocol"):
        loaded.examine({"scan": [scan, xpf]})


@pytest.mark.parametrize("name", ["../up.png", "C:\\a\\b.png", "..", "", 'a,"b";\n.png', "n/a"])
def test_whatever_a_file_is_called_it_stays_in_the_private_folder_and_is_found(name, scratch):
    task = task_named("ulcer")
    exam = Exam({"image": [File(name, b"content")]}, {})
    with as_export(exam, task.form, task.settings(export=scratch)) as settings:
        (case,) = (
            task.read(settings, targets=(), rules=task.rules(), training=False).validated().cases
        )
        assert case.images["image"].path.parent == settings.export / "image"
        assert case.images["image"].path.read_bytes() == b"content"


def test_every_task_has_somewhere_to_drop_a_file():
    assert all(any(isinstance(f, Files) for f in task.form) for task in installed().values())
