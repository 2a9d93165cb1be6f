import re
import shutil
from dataclasses import replace

import numpy as np

from corneafed import api
from corneafed.evaluation.results import TaskResult
from corneafed.server.coordinator import run_job
from corneafed.server.run_folder import RunFolder, local_folder
from tests.client.consortium import patients


def deployed(sites):
    folder = RunFolder(sites.folder / "out", several=False)
    job_result = run_job(sites.broadcast, sites.job(), folder, sites.resources, send_files=True)
    return job_result.results[0]


def test_each_site_keeps_its_comparison_and_its_own_mistakes(consortium):
    sites = consortium()
    result, mistakes = deployed(sites), 0
    for number, state in enumerate(sites.states):
        (page,) = (file.read_text("utf-8") for file in state.local_reports.iterdir())
        assert "gain from joining" in page
        assert set(re.findall(r">s(\d)-\d+<", page)) == {str(number)}
        mistakes += int(re.search(r"Misclassified cases: (\d+)", page)[1])
    ensemble = result.targets["diagnosis"].ensemble
    assert mistakes == round(ensemble.cases * (1 - ensemble.accuracy.value))
    assert not sites.errors


def test_purging_a_patient_deletes_the_reports_that_could_name_them(consortium):
    sites = consortium()
    deployed(sites)
    sites.states[0].purge("s0-1", sites.resources.cache)
    assert [state.local_reports.exists() for state in sites.states] == [False, True, True]


def test_a_report_that_cannot_be_written_shows_in_no_reply(consortium):
    sites = consortium()
    sites.states[0].local_reports.write_text("in the way")
    assert deployed(sites).targets
    assert [isinstance(error, OSError) for error in sites.errors] == [True]


def test_a_simulation_names_no_patient_unless_asked(small_run, small_export):
    assert len(list(local_folder(small_run).glob("*/keratoconus.html"))) == 3
    case, patient = (
        (small_export / "cases.csv").read_text("utf-8-sig").splitlines()[1].split(",")[:2]
    )
    for file in (each for each in small_run.rglob("*") if each.is_file()):
        assert "Misclassified" not in (text := file.read_text("latin-1"))
        assert patient.lower() not in text.lower()
        assert case not in text
    assert not list(small_run.rglob("trained"))


def test_evaluate_scores_what_predict_answers_and_draws_the_mistakes(
    cli, small_run, small_export, tmp_path, browser_page
):
    export = shutil.copytree(small_export, tmp_path / "export")
    lines = (export / "cases.csv").read_text("utf-8-sig").splitlines()[:31]
    column = lines[0].split(",").index("diagnosis")
    rows = [line.split(",") for line in lines[1:]]
    rows[0][0], rows[0][column] = "<b>x", "suspect" if rows[0][column] == "normal" else "normal"
    (export / "cases.csv").write_text("\n".join([lines[0], *map(",".join, rows)]))
    status, printed = cli("evaluate", small_run, export, "--out", tmp_path / "out", "--mistakes")
    assert status == 0, printed
    assert "Nothing checked that these patients are new" in printed

    answers = [row["diagnosis"] for row in api.predict(small_run, export).rows]
    wrong = {row[0] for row, answer in zip(rows, answers, strict=True) if row[column] != answer}
    result = TaskResult.model_validate_json((tmp_path / "out" / "metrics.json").read_bytes())
    assert round(30 * (1 - result.targets["diagnosis"].ensemble.accuracy.value)) == len(wrong) > 0
    browser_page.goto((local_folder(tmp_path / "out") / "keratoconus.html").as_uri())
    assert set(browser_page.locator(".mistakes td:first-child").all_inner_texts()) == wrong
    assert browser_page.locator(".mistake img").first.evaluate("it => it.naturalWidth") > 0
    assert cli("evaluate", small_run, export, "--out", tmp_path / "out")[0] == 2


def test_a_site_with_swapped_labels_is_told_and_the_coordinator_learns_only_the_number(
    consortium, caplog
):
    sites, swap = consortium(sites=4), {"a": "c", "b": "b", "c": "a"}
    everyone = patients(np.random.default_rng(3), 320, "s")  # one population, for all the sites
    for number in range(4):
        sites.cases[number] = [c for c in everyone if int(c.patient[2:]) % 4 == number]
    sites.cases[1] = [
        replace(case, labels={"diagnosis": swap[case.labels["diagnosis"]]})
        for case in sites.cases[1]
    ]
    assert deployed(sites).analyses["diagnosis"].mislabelled_sites == 1
    pages = [next(state.local_reports.iterdir()).read_text("utf-8") for state in sites.states]
    told = "those labelled a look like c; those labelled c look like a"
    assert [told in page for page in pages] == [False, True, False, False]
    (line,) = (each for each in caplog.messages if "check the labels" in each)
    assert line.startswith("site 1")
    assert told in line
