"""`check` guesses a sheet's columns and words, and refuses settings that would do nothing."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import corneafed
from corneafed.client.site_draft import draft
from corneafed.client.site_file import load_site_file
from corneafed.common.errors import InputError
from corneafed.common.yaml_file import read_yaml, yaml_text
from corneafed.data.exports.settings import Choices
from corneafed.inference.check.guesses import guess_settings
from corneafed.studies.registry import task_named

GERMAN = """\
Pat-Nr;Auge;Geburtsdatum;Untersuchung;Geschl.;K max Vorderfläche;Dünnste Stelle;Befund;Widerruf
1;rechts;03.04.1990;23.04.2021;weiblich;44,5;540;o.B.;
2;links;05.06.1985;24.04.2021;männlich;58,1;999;Keratokonus;
3;links;07.08.1979;25.04.2021;männlich;46,1;505;V.a. Keratokonus;
4;rechts;09.10.2001;26.04.2021;weiblich;47,0;515;Narbe;
5;rechts;11.12.1995;27.04.2021;weiblich;43,0;550;o.B.;ja
"""


@pytest.fixture
def export(tmp_path):
    (tmp_path / "export").mkdir()
    return tmp_path / "export"


def guessed(export, sheet, task="keratoconus"):
    (export / "cases.csv").write_text(sheet, "utf-8")
    task = task_named(task)
    return guess_settings(
        task, task.settings(export=export), targets=task.targets, rules=task.rules()
    )


def site_file(export, **own):
    path = export.with_name("site.yaml")
    content = {"name": "A", "exports": {"keratoconus": {"export": "export", **own}}}
    path.write_text(yaml_text(content), "utf-8")
    return path


def labels(inspection):
    return [case.labels.get("diagnosis") for case in inspection.export.validated().cases]


def test_a_draft_is_refused_until_it_is_confirmed_and_then_reads_the_sheet(export, tmp_path):
    (export / "cases.csv").write_text(GERMAN, "utf-8")
    inspection = corneafed.check("keratoconus", export)
    assert not inspection.export.cases
    path, text = tmp_path / "draft.yaml", draft("keratoconus", inspection.guesses, export=export)
    for fault, old, new in [
        ("these settings are guesses", "    unconfirmed: true\n", ""),
        ("Narbe: is empty", "Narbe: null", "Narbe: unknown"),
    ]:
        path.write_text(text, "utf-8")
        with pytest.raises(InputError, match=fault):
            corneafed.check("keratoconus", path)
        text = text.replace(old, new)
    path.write_text(text, "utf-8")
    confirmed = corneafed.check("keratoconus", path)
    assert not confirmed.guesses.unsettled
    assert labels(confirmed) == ["normal", "keratoconus", "suspect", None]
    second = confirmed.export.cases[1]
    assert (second.patient, second.eye, second.sex) == ("2", "OS", "male")
    assert (str(second.date), second.numbers) == ("2021-04-24", {"kmax": 58.1})


@pytest.mark.parametrize(
    ("task", "sheet", "columns"),
    [
        (
            "keratoconus",
            "A,B,C,D,Patient name\n1,x/1_axial.png,x/1_pachy.png,KC,Ann\n",
            {"sagittal": "B", "thickness": "C", "diagnosis": "D"},
        ),
        (
            "keratoconus",
            "MRN,kmax_axis,kmax_value_D,pachy_thinnest_um,pachy_central_um,label\n1,5,50,480,490,0",
            {"patient": "MRN", "kmax": "kmax_value_D", "diagnosis": "label"}
            | {"thinnest": "pachy_thinnest_um", "pachy_apex": "pachy_central_um"},
        ),
        (
            "ulcer",
            "record_id,f,Grad\n1,a.jpg,2",
            {"patient": "record_id", "image": "f", "grade": "Grad"},
        ),
        (
            "progression",
            "patient,Ojo,Fecha,K maxima\n1,OD,2021-04-23,50",
            {"eye": "Ojo", "date": "Fecha", "kmax": "K maxima"},
        ),
        ("keratoconus", "patient,kmax,diagnosis,cohort,note\n1,44,normal,a,ok", {}),
    ],
)
def test_columns_are_guessed_from_their_headers_and_cells(export, task, sheet, columns):
    assert guessed(export, sheet, task).choices.columns == columns


@pytest.mark.parametrize(
    "meanings",
    [
        {"KC": "keratoconus", "FFKC": "suspect", "healthy": "normal", "Keratconus": "keratoconus"},
        {"no KC": "normal", "possible keratoconus": "suspect", "not normal": None, "PMD": None},
        {"1": "normal", "2": "suspect", "3": "keratoconus", "99": "unknown"},
        {"1": None, "2": None},
    ],
)
def test_words_are_guessed_or_left_open(export, meanings):
    rows = "".join(f"{n},44,{word}\n" for n, word in enumerate(meanings))
    guesses = guessed(export, f"patient,kmax,diagnosis\n{rows}")
    assert {each.word: each.meaning for each in guesses.words} == meanings


def test_choices_are_added_to_the_settings_that_are_there(export):
    path = site_file(export, columns={"eye": "Auge"}, words={"diagnosis": {"kc": "ectasia"}})
    choices = Choices(columns={"patient": "007"}, words={"diagnosis": {"KC": "suspect", "no": "x"}})
    own = choices.applied_to(load_site_file(path).exports["keratoconus"])
    assert own.columns == {"eye": "Auge", "patient": "007"}
    assert own.words == {"diagnosis": {"kc": ("suspect", "ectasia"), "no": "x"}}


@given(st.dictionaries(*[st.text("ab0:#'\"\\ -~<?é", max_size=8)] * 2))
@settings(max_examples=60, derandomize=True, deadline=None)
def test_any_words_survive_being_written(tmp_path_factory, words):
    path = tmp_path_factory.getbasetemp() / "words.yaml"
    words |= {"null": "~", "<<": "", "no": "007", "a: b": "# c", "é\t\n": "C:\\new"}
    path.write_text(yaml_text(words), "utf-8")
    assert read_yaml(path) == words


SHEET = "patient,kmax,CBI,diagnosis\n1,44,0,N\n2,47,0,FFKC\n3,55,1,KC\n4,46,0,suspect\n"
WORDS = {"N": "normal", "FFKC": "suspect", "KC": "keratoconus"}


def job(export, *classes):
    path = export.with_name("job.yaml")
    entry = {"classes": {"diagnosis": dict.fromkeys(classes, "as defined")}}
    path.write_text(yaml_text({"privacy": "none", "tasks": {"keratoconus": entry}}))
    return path


@pytest.mark.parametrize(
    ("own", "cause"),
    [
        ({"columns": {"cbi": "CBI"}}, "`columns` names 'cbi', which keratoconus lacks"),
        ({"columns": {"max_back_elevation": "CBI"}}, "which keratoconus lacks"),
        ({"missing": {"kmx": "99"}}, "did you mean 'kmax'"),
        ({"words": {"diagnosys": WORDS}}, "did you mean 'diagnosis'"),
        ({"words": {"diagnosis": {"ok": "norml"}}}, "did you mean 'normal'"),
        ({"words": {"kmax": {"99": "unknown"}}}, r"write `missing: \{kmax: \[99\]\}`"),
        ({"words": {"patient": {"1": "2"}}}, "no effect on patient"),
    ],
)
def test_a_setting_that_can_have_no_effect_is_refused(export, own, cause):
    (export / "cases.csv").write_text(SHEET)
    with pytest.raises(InputError, match=cause):
        corneafed.check("keratoconus", site_file(export, **own))


def test_one_site_file_serves_jobs_with_other_classes_and_inputs(export):
    (export / "cases.csv").write_text(SHEET)
    own = {"columns": {"cbi": "CBI"}, "words": {"diagnosis": WORDS}}
    fewer = corneafed.check(
        "keratoconus", site_file(export, **own), job=job(export, "normal", "keratoconus")
    )
    assert labels(fewer) == ["normal", None, "keratoconus", None]
    merged = job(export, "normal", "ectasia")
    assert (
        len(corneafed.check("keratoconus", site_file(export, **own), job=merged).export.faulty) == 3
    )

    both = {word: [WORDS.get(word, word), "ectasia"] for word in ("FFKC", "KC", "suspect")}
    path = site_file(export, **own | {"words": {"diagnosis": WORDS | both}}, job_only=["cbi"])
    assert labels(corneafed.check("keratoconus", path, job=merged)) == ["normal", *["ectasia"] * 3]
    assert labels(corneafed.check("keratoconus", path)) == [*WORDS.values(), "suspect"]


def test_a_declared_task_gets_guesses_for_its_own_columns(export):
    (export / "cases.csv").write_text(
        "MRN,Lesion width (mm),Smoking,Pterygium seen\n1,2,Never smoked,No\n2,3,current,Yes\n"
    )
    inputs = {
        "width": {"type": "number", "unit": "mm", "range": ["0", "12"]},
        "smoker": {"type": "category", "values": ["never", "former", "current"]},
    }
    classes = {"pterygium": {"absent": "No growth", "present": "Growth onto the cornea"}}
    tasks = {"pterygium": {"title": "Pterygium", "inputs": inputs, "classes": classes}}
    (path := export.with_name("job.yaml")).write_text(
        yaml_text({"privacy": "none", "tasks": tasks})
    )
    choices = corneafed.check("pterygium", export, job=path).guesses.choices
    assert choices.columns == {
        "patient": "MRN",
        "width": "Lesion width (mm)",
        "smoker": "Smoking",
        "pterygium": "Pterygium seen",
    }
    assert choices.words == {
        "smoker": {"Never smoked": "never"},
        "pterygium": {"No": "absent", "Yes": "present"},
    }
    site = {"export": export, "columns": choices.columns, "words": choices.words}
    assert len(corneafed.check("pterygium", site, job=path).export.validated().cases) == 2
