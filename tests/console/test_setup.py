"""A hospital's steps up to joining."""

import json
import re

import pytest

from corneafed.client.policy import Policy
from corneafed.client.proposed_studies import keep_proposed
from corneafed.client.site_file import load_site_file
from corneafed.common.errors import InputError
from corneafed.console.folder import ConsoleFolder
from corneafed.console.hospital.setup import can_connect
from corneafed.federation.enrolment import Address
from corneafed.server.job import parse_job
from corneafed.server.state import ServerState
from corneafed.simulation.synthetic import esi
from tests.console.federation import text_of
from tests.console.sheets import write_sheet
from tests.deployment.rig import free_port

RULES = {"require_approval": "yes", "lifetime_epsilon": "2,5", "lifetime_delta": "0.0001"}
RULES |= {"minimum_patients": "10", "minimum_sites": "3", "minimum_overlap": "3"}
RULES |= {"approval_days": "30"}


def selected(page):
    """The values that the page's form of columns would send untouched."""
    form = page.partition('class="matching"')[2].partition("</form>")[0]
    selects = re.findall(r'(?s)<select[^>]* name="([^"]*)">(.*?)</select>', form)
    chosen = {name: re.search(r'value="([^"]*)" selected', options) for name, options in selects}
    return {name: match[1] if match else "" for name, match in chosen.items()}


@pytest.fixture
def server(tmp_path):
    return ServerState.create(tmp_path / "server", Address.parse(f"127.0.0.1:{free_port()}"))


@pytest.fixture
def desk(console, server, tmp_path):
    desk = console(tmp_path / "state")
    desk.do("open", "invitation", {"file": ("a.json", server.invite("North").model_dump_json())})
    return desk


def choose(desk, folder):
    return desk.do("folder", "export?task=keratoconus", folder=str(folder))


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.doc").touch()
    with pytest.raises(InputError, match="holds other files"):
        ConsoleFolder.create(tmp_path)
    assert [each.name for each in tmp_path.iterdir()] == ["thesis.doc"]


def test_a_wrong_invitation_gives_the_folder_no_role(console, server, tmp_path):
    desk, expired = console(tmp_path / "state"), server.invite("North").model_dump(mode="json")
    expired["ticket"]["expires"] = "2020-01-01 00:00:00Z"
    for content, said in [
        (b"\x89PNG", "is not a corneafed invitation"),
        (bytes(2_000_000), "over 1 MB"),
        (json.dumps(expired), "has expired"),
    ]:
        assert said in desk.do("open", "invitation", {"file": ("a.json", content)})
    assert "Choose the file first" in desk.do("open", "invitation")
    assert "What is this computer for?" in desk.page("home")


def test_each_step_is_taken_up_again_by_a_new_console(desk, console, tmp_path):
    def next_step():
        return console(desk.folder.state).get("").url.path.rpartition("/")[2]

    assert next_step() == "export"
    page = choose(desk, write_sheet(tmp_path / "exams", patients=6))
    assert next_step() == "columns"
    assert "Usable exams 12" in text_of(desk.do("confirm", "columns", **selected(page)))
    assert (next_step(), desk.folder.site_file.exists()) == ("check", False)
    desk.do("accept", "check")
    assert next_step() == "policy"
    desk.do("save", "policy", **RULES)
    assert next_step() == "join"
    assert "closed" in text_of(desk.do("join", "join"))
    assert (next_step(), can_connect(desk.folder)) == ("join", False)
    file = load_site_file(desk.folder.site_file)
    assert (file.name, file.policy) == ("North", Policy(lifetime_epsilon=2.5))
    settings = file.exports["keratoconus"]
    assert settings.columns == {"patient": "MRN", "diagnosis": "Dx"}
    assert settings.words["diagnosis"] == {"NAD": "normal", "FFKC": "suspect", "KC": "keratoconus"}


def test_a_guess_and_an_earlier_choice_can_be_corrected(desk, tmp_path):
    form = selected(choose(desk, write_sheet(tmp_path / "exams", patients=6)))
    assert "Say what" in desk.do("confirm", "columns", **form | {"word diagnosis KC": ""})
    assert "chosen for both" in desk.do("confirm", "columns", **form | {"column case": "MRN"})
    page = desk.do("confirm", "columns", **form | {"word diagnosis FFKC": "normal"})
    assert "normal 8, suspect 0" in text_of(page)
    desk.do("accept", "check")
    form = selected(desk.do("edit", "exports", task="keratoconus"))
    assert form["word diagnosis FFKC"] == "normal"
    desk.do("confirm", "columns", **form | {"word diagnosis FFKC": "unknown"})
    words = load_site_file(desk.folder.site_file).exports["keratoconus"].words
    assert words["diagnosis"]["FFKC"] == "normal"  # until it is accepted
    desk.do("accept", "check")
    words = load_site_file(desk.folder.site_file).exports["keratoconus"].words
    assert words["diagnosis"]["FFKC"] == "unknown"


def test_a_wrong_folder_is_named(desk, tmp_path):
    assert "corneafed&#39;s own files" in choose(desk, tmp_path)
    assert "There is no folder" in choose(desk, tmp_path / "absent")
    for path, said in [("exams", "not a whole path"), (tmp_path / "absent", "cannot be opened")]:
        assert said in desk.page("export", task="keratoconus", path=str(path))
    assert "did you mean" in desk.do("task", "export", other="keratokonus")


def test_a_declared_task_takes_a_folder_first_and_its_columns_once_a_job_has_come(desk, tmp_path):
    folder = write_sheet(tmp_path / "exams", patients=6)
    desk.do("folder", "export?task=pterygium", folder=str(folder))
    assert list(load_site_file(desk.folder.site_file).exports) == ["pterygium"]
    entry = {"inputs": ["kmax"], "classes": {"growth": ["absent", "present"]}}
    content = {"privacy": "none", "tasks": {"pterygium": entry}}
    (proposed,) = parse_job(content, source="", beside=tmp_path, seed=0).entries
    keep_proposed(desk.folder.state, proposed.study)
    form = selected(desk.do("edit", "exports", task="pterygium")) | {"column growth": "Dx"}
    form = selected(desk.do("confirm", "columns", **form))
    form |= {f"word growth {word}": "present" for word in ("KC", "FFKC")}
    page = desk.do("confirm", "columns", **form | {"word growth NAD": "absent"})
    assert "absent 4, present 8" in text_of(page)


def test_a_site_file_keeps_its_device_settings_and_its_rules(desk, tmp_path):
    file = tmp_path / "site.yaml"
    rest = "exports: {esi: {export: scans, protocol: Ours}}\npolicy: {require_privacy: true}"
    file.write_text(f"name: South\n{rest}")
    assert "not of &#39;North" in desk.do("load", "site-file", file=str(file))
    file.write_text(f"name: North\n{rest}")
    desk.do("load", "site-file", file=str(file))
    assert load_site_file(desk.folder.site_file) == load_site_file(file)


def test_scans_of_another_size_are_read_once_it_is_given(desk, tmp_path):
    layout = esi.write(tmp_path / "scans", hospital=0, patients=1, seed=0)["layout"]
    page = desk.do("folder", "export?task=esi", folder=str(tmp_path / "scans"))
    assert "size is wrong" in desk.do("confirm", "columns", **selected(page))
    page = desk.do("again", "columns", **layout)
    assert "With a problem 0" in text_of(desk.do("confirm", "columns", **selected(page)))
