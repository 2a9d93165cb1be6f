import csv
import shutil
import subprocess
import sys

import numpy as np
import pytest

from corneafed.common.resources import Resources
from corneafed.server import coordinator
from corneafed.studies.registry import task_named


def rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write(path, table):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(table[0]))
        writer.writeheader()
        writer.writerows(table)


@pytest.fixture
def export(small_export, tmp_path):
    return shutil.copytree(small_export, tmp_path / "export")


@pytest.fixture
def simulate(cli, export, tmp_path, tiny_recipe):
    command = ("simulate", "keratoconus", "--data", export, "--recipe", tiny_recipe)
    return lambda *more: cli(*command, "--out", tmp_path / "run", *more)


def test_predict_reproduces_the_trained_model_without_labels_or_the_training_cache(
    cli, simulate, export, tmp_path, monkeypatch
):
    trained, train = [], coordinator.train
    monkeypatch.setattr(
        coordinator, "train", lambda *a, **k: trained.append(train(*a, **k)) or trained[0]
    )
    status, printed = simulate()
    assert status == 0
    assert "balanced accuracy 0." in printed
    model, task = trained[0][0], task_named("keratoconus")
    cases = task.read(
        task.settings(export=export), targets=task.targets, rules=model.rules, training=True
    ).cases
    expected = model.fuse(model.votes(cases, Resources.default()))["diagnosis"]

    table = rows(export / "cases.csv")
    hidden = ("diagnosis", "patient")
    write(export / "cases.csv", [{k: v for k, v in r.items() if k not in hidden} for r in table])
    monkeypatch.setenv("CORNEAFED_CACHE", str(tmp_path / "empty"))
    assert cli("predict", tmp_path / "run" / "model", export, "--out", tmp_path / "p.csv")[0] == 0

    predicted, classes = rows(tmp_path / "p.csv"), list(task.targets[0].classes)
    columns = ["case", "eye", "date", "diagnosis", *(f"p_diagnosis_{c}" for c in classes)]
    assert list(predicted[0])[:7] == columns
    assert [row["case"] for row in predicted] == [row["case"] for row in table]
    probabilities = [[float(row[f"p_diagnosis_{c}"]) for c in classes] for row in predicted]
    np.testing.assert_allclose(probabilities, expected, atol=1e-3)
    assert (
        np.mean([a["diagnosis"] == b["diagnosis"] for a, b in zip(predicted, table, strict=True)])
        > 0.7
    )


def lose_a_file(export, table):
    (export / table[2]["sagittal"]).unlink()


def damage_an_image(export, table):
    (export / table[2]["sagittal"]).write_bytes(b"not an image")


def mistype_a_label(export, table):
    table[2]["diagnosis"] = "keratokonus"
    write(export / "cases.csv", table)


def empty_the_sheet(export, table):
    (export / "cases.csv").write_text(",".join(table[0]))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lose_a_file, ["row 4", "sagittal"]),
        (damage_an_image, ["row 4", "not a readable image"]),
        (mistype_a_label, ["row 4", "keratokonus"]),
        (empty_the_sheet, ["cases.csv", "no cases"]),
    ],
)
def test_bad_input_is_named_and_leaves_no_run(simulate, export, tmp_path, spoil, words):
    spoil(export, rows(export / "cases.csv"))
    status, printed = simulate()
    assert status == 2
    assert all(word in printed for word in words)
    assert "Traceback" not in printed
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "options",
    [("--sites", 0), ("--sites", 150), ("--skew", 0), ("--skew", "nan"), ("--site", "a.yaml")],
)
def test_impossible_options_are_refused(simulate, options):
    assert simulate(*options)[0] == 2


def test_nothing_is_overwritten(cli, simulate, small_run, export, tmp_path):
    (tmp_path / "run").mkdir()
    earlier = tmp_path / "run" / "report.html"
    earlier.write_text("earlier")
    for status, printed in (simulate(), cli("predict", small_run, export, "--out", earlier)):
        assert status == 2
        assert "already exists" in printed
    assert earlier.read_text() == "earlier"


def test_help_loads_nothing_heavy():
    heavy = {"numpy", "torch", "flwr", "starlette", "uvicorn"}
    script = f"import sys, corneafed.cli.main; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_check_counts_the_cases_that_share_a_reason_to_be_left_out(cli, tmp_path):
    reasons = ["blurred"] * 12 + [""]
    rows = [f"p{n},{44 + n / 10},normal,{reason}" for n, reason in enumerate(reasons)]
    (tmp_path / "cases.csv").write_text("\n".join(["patient,kmax,diagnosis,exclude", *rows]))
    _, printed = cli("check", "keratoconus", tmp_path)
    assert "Left out (12)\n  12 cases: excluded by the site\n" in printed
