"""A coordinator and three hospitals, from empty folders to a model, in Chromium."""

import json
import re
from urllib.parse import urlsplit

import pytest

from tests.console.driving import Desk
from tests.console.sheets import write_sheet
from tests.deployment.rig import command, free_port

NAMES = ("Northside Eye Clinic", "Szpital Św. Łucji", "<img src=x onerror=alert(1)> & Sons")
ROUNDS = """
learner:
  kind: gradient
  members: {indices: {kind: perceptron, columns: [k1, k2, kmax, thinnest]}}
  training: {rounds: 12, learning_rate: 0.01}
"""


@pytest.fixture
def desks(browser_page, tmp_path):
    browser = browser_page.context.browser
    made = [
        Desk(browser, tmp_path / f"pc-{number}", name, keyboard=number == 2)
        for number, name in enumerate(("the coordinator", *NAMES))
    ]
    yield made
    for desk in made:
        desk.close()
    assert not [(desk.faults, desk.console.output) for desk in made if desk.faults]


@pytest.mark.slow
def test_from_empty_folders_to_a_model_with_no_other_command(desks):
    coordinator, *hospitals = desks
    for desk in desks:
        desk.open()
    found(coordinator)
    invitations = [invite(coordinator, each) for each in hospitals]
    coordinator.look("c-invited")
    set_up_with_every_mistake(hospitals[0], invitations[0])
    for seed in (1, 2):
        set_up(hospitals[seed], invitations[seed], seed)
    admit(coordinator, hospitals)
    a_job_is_declined(coordinator, hospitals[0])
    a_model_is_trained(coordinator, hospitals)
    the_model_answers(hospitals[0])
    a_job_survives_restarts(coordinator, hospitals)
    the_runs_are_compared(coordinator)
    a_patient_withdraws(hospitals[0])


def found(desk):
    desk.look("welcome")
    desk.go("I am the coordinator")
    desk.fill("The address that hospitals dial", "not an address/at all")
    desk.go("Found it")
    desk.sees("is not an address")
    desk.look("c-found")
    desk.fill("The address that hospitals dial", urlsplit(desk.url).netloc)  # a port in use
    desk.go("Found it")
    desk.sees("The server could not start")
    desk.go("Change its address")
    desk.fill("The address that hospitals dial", f"127.0.0.1:{free_port()}")
    desk.go("Save, and start")
    desk.sees("Running. Hospitals dial")
    desk.look("c-server")
    desk.go("Jobs")
    desk.look("c-jobs-empty")
    desk.go("Hospitals")
    desk.look("c-sites-empty")
    assert desk.url in command("console", "--state", desk.state, "--no-browser")


def invite(coordinator, hospital):
    coordinator.fill("Its name", hospital.name)
    coordinator.go(re.compile("^Invite$"))
    row = coordinator.page.get_by_role("listitem").filter(has_text=hospital.name)
    with coordinator.page.expect_download() as download:
        row.get_by_text("Save the invitation").click()
    download.value.save_as(file := hospital.home / download.value.suggested_filename)
    return file


def set_up_with_every_mistake(desk, invitation):
    export = write_sheet(desk.home / "Exams", more=["H0-9999,OD,30,F,43,44,7000,500,NAD"])
    (desk.home / "Holiday photos").mkdir()
    (film := desk.home / "film.mp4").write_bytes(bytes(3_000_000))
    desk.go("We are a hospital")
    for wrong, said in ((export / "clinic list.csv", "is not a"), (film, "over 1 MB")):
        desk.choose_file("The invitation", wrong)
        desk.go("Open it")
        desk.sees(said)
    desk.look("h-invitation")
    desk.choose_file("The invitation", invitation)
    desk.go("Open it")
    desk.look("h-task")
    desk.go("Next: find the folder")
    desk.look("h-folder")
    desk.go("Holiday photos")
    desk.go("Use this folder")
    desk.sees("Choose another folder")
    desk.look("h-wrong-folder")
    desk.go("Choose another folder")
    desk.go("Up one folder")
    desk.go("Exams")
    desk.go("Use this folder")
    desk.sees("Columns to confirm")
    desk.page.reload()
    desk.look("h-columns")
    desk.go("That is right")
    desk.look("h-checking")
    desk.sees("clinic list.csv, row 122")
    desk.look("h-check-problem")
    assert "7000" in desk.popup("See every finding").inner_text("body")
    write_sheet(export)
    desk.go("Check again")
    desk.sees("Nothing stops a study")
    desk.look("h-check")
    desk.go("Use these exams")
    desk.fill("The fewest hospitals", "three")
    desk.go("Save the rules")
    desk.sees("The fewest hospitals in a study: 'three' should be a whole number")
    desk.look("h-policy")
    desk.fill("The fewest hospitals", "3")
    desk.go("Save the rules")
    desk.look("h-join")
    desk.go("Ask to join")
    desk.look("h-code")


def set_up(desk, invitation, seed):
    write_sheet(desk.home / "Exams", seed=seed)
    desk.go("We are a hospital")
    desk.choose_file("The invitation", invitation)
    clicks = ("Open it", "Next: find the folder", "Exams", "Use this folder")
    for label in clicks:
        desk.go(label)
    for label in ("That is right", "Use these exams", "Save the rules", "Ask to join"):
        desk.sees(label)
        desk.go(label)


def admit(coordinator, hospitals):
    for desk in hospitals:
        form = coordinator.page.get_by_role("form", name=f"Admit {desk.name}")
        code = desk.page.inner_text(".code")
        for typed in ("0000-0000", code) if desk is hospitals[0] else (code,):
            form.get_by_label("Their code").fill(typed)
            with coordinator.page.expect_navigation():
                form.get_by_role("button", name="Admit").click()
            if typed != code:
                assert coordinator.page.get_by_role("alert").is_visible()
                coordinator.look("c-admit")
        coordinator.sees(f"{desk.name} is admitted")
    for desk in hospitals:
        desk.sees(NAMES[-1] + "Fingerprint")
        desk.look("h-confirm")
        desk.tick("The coordinator told me")
        desk.go("Confirm these hospitals")
        desk.sees("Nothing is waiting for you")
    for label in ("Results", "Privacy", "Log", "Data", "Connection", "Home"):
        hospitals[0].go(label)
        hospitals[0].look(f"h-{label.lower()}-empty")
    hospitals[0].go("Connection")
    hospitals[0].go("Disconnect")
    coordinator.sees("offline")
    coordinator.look("c-sites")
    hospitals[0].go(re.compile("^Connect$"))
    hospitals[0].sees("Connected to the coordinator")
    hospitals[0].go("Home")


def write_job(desk, title):
    desk.go("Jobs")
    desk.go("Write a job")
    desk.fill("Title", title)
    desk.fill("Purpose", "To find early keratoconus from the indices that every clinic records.")
    desk.fill("Contact", "The study office, extension 100")
    desk.fill("Ethics approval", "REC 27/0001")


def a_job_is_declined(coordinator, desk):
    write_job(coordinator, "Who are <b>our</b> patients?")
    coordinator.tick("Describe the patients")
    coordinator.tick("Add random noise")
    coordinator.fill("ε for the whole job", "lots")
    coordinator.go("Next: read it over")
    coordinator.sees("should be a number")
    coordinator.look("c-form")
    coordinator.fill("ε for the whole job", "2,5")
    coordinator.go("Next: read it over")
    coordinator.go("Send it to the hospitals")
    desk.sees("A job is waiting for your approval")
    desk.sees("Who are <b>our</b> patients?")
    assert desk.page.title().startswith("(1)")
    desk.go("Read it")
    desk.sees("ε = 7.5 of 10")
    assert "weight" not in desk.page.inner_text("main")
    desk.click("Decline")
    desk.page.get_by_label("The reason").select_option(index=1)
    reason = desk.page.locator("option:checked").inner_text()
    desk.go("Decline this job")
    coordinator.sees(reason)
    coordinator.look("c-declined")


def a_model_is_trained(coordinator, hospitals):
    write_job(coordinator, "Early keratoconus from routine indices")
    coordinator.tick("The most accurate")
    coordinator.go("Next: read it over")
    coordinator.look("c-review")
    coordinator.page.get_by_text("Send it to the hospitals").dblclick()
    first, *others = hospitals
    first.sees("A job is waiting for your approval")
    first.look("h-waiting")
    first.go("Read it")
    first.sees("Up to 60 patients, with 120 exams.")
    first.look("h-approval")
    first.page.emulate_media(media="print")
    first.sees("Name, signature and date")
    first.look("h-approval-printed")
    first.page.emulate_media(media="screen")
    first.page.get_by_role("button", name="Approve").dblclick()
    first.sees("is approved")
    first.page.reload()
    coordinator.sees("Waiting for it to approve")
    coordinator.look("c-job-waiting")
    for desk in others:
        approve(desk, "Early keratoconus from routine indices")
    coordinator.sees("180 patients at 3 hospitals")
    coordinator.look("c-job-finished")
    assert "Early keratoconus" in coordinator.popup("Read the report").inner_text("body")
    for desk in hospitals:
        desk.sees("Our own report")
    log = (first.state / "audit.jsonl").read_text().split("\n")[1:]
    assert [json.loads(line)["query"] for line in log].count(["approved"]) == 1
    assert len(list((coordinator.state / "jobs").glob("*.json"))) == 2


def approve(desk, title):
    card = desk.page.locator("#waiting section").filter(has_text=title)
    card.wait_for()
    assert desk.page.get_by_text("Read it").count() == 1
    desk.go("Read it")
    desk.go("Approve")


def the_model_answers(desk):
    assert "Early keratoconus" in desk.popup(re.compile("^Report")).inner_text("body")
    assert desk.name in desk.popup("Our own report").inner_text("body")
    view = desk.popup("Try the model")
    for name, value in {"k1": "50", "k2": "51.5", "kmax": "53", "thinnest": "445"}.items():
        view.locator(f"[name={name}]").fill(value)
    view.get_by_text("Analyse", exact=True).click()
    assert view.inner_text(".answer strong").lower() == "keratoconus"


def a_job_survives_restarts(coordinator, hospitals):
    home, first = coordinator.home, hospitals[0]
    (home / "rounds.yaml").write_text(ROUNDS)
    job = "title: A small network\nprivacy: none\ntasks: {keratoconus: {recipe: rounds.yaml}}"
    (home / "job.yaml").write_text(job)
    for label in ("Jobs", "Load a job file", "rounds.yaml"):
        coordinator.go(label)
    coordinator.sees("This job cannot be used")
    coordinator.look("c-wrong-file")
    for label in ("Choose another file", "job.yaml", "Send it to the hospitals"):
        coordinator.go(label)
    for desk in hospitals:
        approve(desk, "A small network")
    coordinator.sees("Training curves")
    for desk in (first, coordinator):
        desk.cut_power()
    coordinator.sees("The console has been closed")
    coordinator.start()
    coordinator.open()
    coordinator.sees(f"Waiting for {first.name} to connect")
    coordinator.look("c-jobs-running")
    coordinator.go("Follow it")
    coordinator.look("c-job-paused")
    coordinator.go("Stop the job")
    coordinator.go("Resume the job")
    hospitals[1].sees("Under way: A small network")
    hospitals[1].look("h-running")
    coordinator.console.kill()  # the console alone: its server goes on
    first.start()
    first.open()
    first.page.locator("#results li").filter(has_text="A small network").wait_for()
    first.look("h-home")
    coordinator.start()
    coordinator.open()


def the_runs_are_compared(desk):
    desk.tick("Compare A small network")
    desk.tick("Compare Early keratoconus")
    desk.look("c-jobs")
    desk.go("Compare the ticked jobs")
    desk.page.wait_for_url("**/comparison")
    desk.sees("A small network")


def a_patient_withdraws(desk):
    desk.go("Privacy")
    desk.fill("Their id", "H0-0007")
    desk.fill("The same id", "H0-0007")
    desk.go("Withdraw")
    desk.sees("will be in no later study")
    desk.look("h-privacy")
    desk.go("Log")
    desk.sees("it fits its chain")
    desk.look("h-log")
    desk.go("Results")
    desk.look("h-results")
    kept = [*desk.state.rglob("*"), *(desk.home / ".cache").rglob("*")]
    assert not [file for file in kept if file.is_file() and b"H0-0007" in file.read_bytes()]
