import os
import shutil
import subprocess
import sys

import pytest

from corneafed.federation.dp.accounting import Budget
from corneafed.report.headline import headline
from corneafed.server.run_folder import RunFolder
from corneafed.studies.model_card import model_card
from corneafed.studies.registry import FOLDER, installed

# Any use of the network fails, and the hub's own cache is empty.
OFFLINE = """
import sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit(f"it used the network: {arguments}")

sys.addaudithook(refuse)
import corneafed

assert "numpy" not in sys.modules and "pydantic" not in sys.modules
print(corneafed.load("copy").predict(sys.argv[1]).rows[0]["diagnosis"])
"""


def saved(tiny):
    return RunFolder(tiny.run, several=False).saved(tiny.task)


@pytest.mark.parametrize("task", installed())
def test_the_card_has_the_use_the_classes_and_the_figures_of_the_run(tiny, task):
    card, result = (tiny(task).run / "model" / "README.md").read_text("utf-8"), saved(tiny(task))
    expected = ["For research use only", "synthetic data", "No differential privacy"]
    expected += [installed()[task].caution, f"{result.flow.patients} patients"]
    for target_result in result.targets.values():
        expected += [
            *target_result.target.classes.values(),
            *(each.text for each in headline(target_result)),
        ]
    assert [each for each in expected if each not in card] == []
    assert "model/README.md" in RunFolder(tiny(task).run, several=False).files(task)


def test_the_card_states_a_private_budget_and_keeps_text_as_text(tiny):
    changes = {"privacy": Budget(epsilon=3), "sites": ("<img src=x>\n# [a](b) | _c_", "d_e")}
    result = saved(tiny("esi")).model_copy(update=changes)
    card = model_card(tiny("esi").load().model, result)
    assert "ε = 3, δ = 1e-05" in card
    assert r"(\<img src=x\> # \[a\](b) \| \_c\_, d_e)" in card


def test_a_copied_model_predicts_with_no_cache_and_no_network(tiny, tmp_path):
    model = tiny("keratoconus")
    shutil.copytree(model.run / "model", tmp_path / "copy")
    empty = dict.fromkeys(["CORNEAFED_CACHE", "HF_HOME", "TORCH_HOME"], str(tmp_path / "empty"))
    done = subprocess.run(
        [sys.executable, "-c", OFFLINE, model.site],
        cwd=tmp_path,
        env=os.environ | empty | {"PYTHONPATH": str(FOLDER.parents[1])},
        capture_output=True,
        text=True,
    )
    assert done.stdout.strip() == model.load().predict(model.site).rows[0]["diagnosis"], done.stderr
