import csv
import shutil
from pathlib import Path

import pytest

import corneafed
from corneafed.federation.dp.accounting import Budget
from corneafed.report.comparison import RunComparison
from corneafed.server.run_folder import RunFolder, read_result

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture(scope="module")
def result(small_run):
    return read_result(small_run / "metrics.json")


def test_runs_of_every_release_are_put_side_by_side(small_run, result, cli, tmp_path):
    old = sorted({file.parents[1] for file in RELEASED.glob("*/**/keratoconus/metrics.json")})
    runs = [small_run / "model", RELEASED / "0.1.0" / "finished", *old]
    status, printed = cli("compare", *runs, "--out", tmp_path / "out")
    assert status == 0, printed
    assert result.job_id in printed
    assert "Up to release 0.3.0, a private run (0.1.0/finished" in printed
    folder = tmp_path / "out" / "manuscript"
    with next(folder.glob("*-keratoconus-diagnosis-figures.csv")).open(
        encoding="utf-8-sig"
    ) as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(runs) >= 3
    ours = result.targets["diagnosis"].ensemble.auc
    assert float(rows[0]["AUC"]) == pytest.approx(ours.value, abs=1e-6)
    assert float(rows[0]["AUC: 95% low"]) == pytest.approx(ours.low, abs=1e-6)
    assert "Runs side by side" in (tmp_path / "out" / "report.html").read_text("utf-8")


def compared(result, **changes):
    (target,) = RunComparison.of([("a", result), ("b", result.model_copy(update=changes))]).targets
    return target


def test_only_the_recipe_or_version_may_differ_without_a_word(result):
    same = compared(result, recipe="other", version="9")
    assert (same.obstacles, same.cautions) == ([], [])
    assert set(same.items()) == {"figures", "plot", "roc"}
    for changes, words in (
        ({"holds_out": True}, "a: all, each left out in turn; b: a test fifth"),
        ({"sites": ("X",)}, "different sites"),
        ({"flow": result.flow.model_copy(update={"cases": 7})}, "b: 7 cases"),
        ({"privacy": Budget(epsilon=1)}, "noisy"),
    ):
        (caution,) = compared(result, **changes).cautions
        assert words in caution


def test_runs_that_measure_different_things_are_not_charted_together(result):
    diagnosis = result.targets["diagnosis"]
    renamed = diagnosis.target.model_copy(
        update={"classes": dict.fromkeys(["normal", "b", "c"], "")}
    )
    targets = {"diagnosis": diagnosis.model_copy(update={"target": renamed})}
    for changes in ({"synthetic": True}, {"targets": targets}):
        unlike = compared(result, **changes)
        assert len(unlike.obstacles) == 1
        assert set(unlike.items()) == {"figures"}
    with pytest.raises(corneafed.InputError, match=r"not comparable. Only a scored diagnosis"):
        compared(result, task="other")


def test_what_is_not_two_finished_runs_is_refused(small_run, tmp_path):
    (cut := tmp_path / "cut").mkdir()
    (cut / "metrics.json").write_bytes((small_run / "metrics.json").read_bytes()[:500])
    for runs, message in (
        (small_run, "from 2 to"),
        ([small_run, small_run / "metrics.json"], "the same run"),
        ([small_run, tmp_path / "absent"], "does not exist"),
        ([small_run, small_run / "manuscript"], "has no metrics.json"),
        ([small_run, cut], "metrics.json is damaged"),
    ):
        with pytest.raises(corneafed.InputError, match=message):
            corneafed.compare(runs, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(corneafed.InputError, match=r"metrics.json is damaged.* run again"):
        RunFolder(cut, several=False).saved("keratoconus")
    shutil.copy(small_run / "metrics.json", cut)
    with pytest.raises(corneafed.InputError, match="already exists"):
        corneafed.compare([small_run, cut], cut)
