"""The coordinator's form gives the job that the same job file would."""

import re
from html import unescape

import pytest

from corneafed.console.coordinator.job_form import class_lines
from corneafed.server.job import load_job, parse_job
from corneafed.studies.registry import installed
from tests.console.federation import Federation, text_of

ID = "0123456789abcdef"
FORM = {"id": ID, "title": "A study", "kind": "train", "every_site": "yes", "privacy": "none"}
FORM |= {
    f"{task.name}.classes.{target.name}": class_lines(target)
    for task in installed().values()
    for target in task.targets
}


@pytest.fixture
def desk(console, tmp_path):
    return console(Federation(tmp_path).server.folder)


def studies(desk, tmp_path, **values):
    """Submit the form, save it as a job file, and load that."""
    assert "Send it to the hospitals" in desk.do("write", "new-job", **FORM | values)
    (tmp_path / "job.yaml").write_bytes(desk.get(f"job.yaml?form={ID}").content)
    return load_job(tmp_path / "job.yaml").entries


def parsed(tmp_path, **data):
    return parse_job({"title": "A study"} | data, source="", beside=tmp_path, seed=0).entries


def test_an_untouched_form_gives_every_task_its_defaults(desk, tmp_path):
    expected = parsed(tmp_path, privacy="none", tasks=dict.fromkeys(installed()))
    assert studies(desk, tmp_path, task=list(installed())) == expected


def test_a_task_of_its_own_with_chosen_patients_and_sites(desk, tmp_path):
    values = {"task": "own", "privacy": "noise", "epsilon": "2,5", "every_site": ""}
    values |= {"site": ["site 0", "site 2"], "age_to": "19", "one_eye": "yes"}
    own = {"name": "Pterygium", "target": "growth", "classes": "absent: None\r\npresent: Some: any"}
    own |= {"input.0.name": "width", "input.0.type": "number", "input.0.allowed": "-1 to 12"}
    own |= {"input.2.name": "smoker", "input.2.type": "category", "input.2.allowed": "never, now"}
    entry = {
        "inputs": {
            "width": {"type": "number", "range": [-1, 12]},
            "smoker": {"type": "category", "values": ["never", "now"]},
        },
        "classes": {"growth": {"absent": "None", "present": "Some: any"}},
        "include": {"age": [None, 19], "eyes": "one"},
        "sites": ["site 0", "site 2"],
    }
    written = studies(desk, tmp_path, **values, **{f"own.{k}": v for k, v in own.items()})
    assert written == parsed(tmp_path, privacy=2.5, tasks={"pterygium": entry})


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"task": []}, "Tick at least one task"),
        ({"every_site": ""}, "Tick the hospitals"),
        ({"privacy": "noise", "epsilon": "1,000"}, "ε should be a number"),
        ({"privacy": "noise"}, "ε should be a number"),
        ({"keratoconus.classes.diagnosis": "normal\nill: Not well"}, "a colon"),
        ({"keratoconus.classes.diagnosis": "a: One\na: Two"}, "Two classes"),
        ({"kind": "evaluate", "model": "/etc"}, "Choose the model"),
    ],
)
def test_a_mistake_is_named_and_the_form_keeps_what_was_typed(desk, values, said):
    page = desk.do("write", "new-job", **FORM | {"task": "keratoconus"} | values)
    assert said in text_of(page)
    assert unescape(re.search(r'name="title" value="([^"]*)"', page)[1]) == "A study"


def test_a_job_is_not_lost_if_the_server_is_down(desk):
    desk.do("write", "new-job", **FORM, task="keratoconus")
    page = desk.do("start", f"review?form={ID}", id=ID)
    assert "Start it on the Server page" in page
    assert "Send it to the hospitals" in page
