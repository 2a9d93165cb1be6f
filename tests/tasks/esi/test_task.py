import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import yaml

from corneafed import api
from corneafed.common.resources import Resources
from corneafed.cornea.model import Cornea, Surface
from corneafed.devices.casia2.settings import XpfKeys
from corneafed.features.backbone import Backbone
from corneafed.simulation.synthetic import esi
from corneafed.simulation.synthetic.oct import Capture, render
from corneafed.studies.recipes import load_recipe
from corneafed.studies.registry import FOLDER
from corneafed.tasks.esi.network import StackedScan
from corneafed.tasks.esi.task import TASK

TINY = {"name": "test_resnet", "weights": "random"}


def site_file(export, **settings):
    entry = {"export": export.name, "layout": {"width": 80, "height": 240}} | settings
    path = export.with_suffix(".yaml")
    path.write_text(yaml.safe_dump({"name": "A", "exports": {"esi": entry}}))
    return path


def written(folder, *, patients, hospital=0, seed=0):
    esi.write(folder, hospital=hospital, patients=patients, seed=seed)
    return site_file(folder)


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def shuffled(site):
    """The same scans, each with another exam's ESI."""
    export = site.with_suffix("")
    header, *rows = csv.reader((export / "ESI.csv").read_text().splitlines())
    order = np.random.default_rng(0).permutation(len(rows))
    mixed = [row[:-2] + rows[other][-2:] for row, other in zip(rows, order, strict=True)]
    twin = export.with_name("shuffled")
    if not twin.exists():
        (twin / "scans").mkdir(parents=True)
        for scan in export.glob("scans/*"):
            (twin / "scans" / scan.name).hardlink_to(scan)
        (twin / "ESI.csv").write_text("\n".join(map(",".join, [header, *mixed])))
    return site_file(twin)


def train(site, out, recipe="fast"):
    (result,) = api.simulate("esi", site, out, sites=3, skew=5, recipe=recipe).results
    return result


def share_of_baseline_error(performance):
    return performance.errors.mae.value / performance.errors.floor_mae


def shrunk(name, folder, **training):
    """A shipped recipe, with one tiny network on small images."""
    recipe = yaml.safe_load((FOLDER / "esi" / f"{name}.yaml").read_text())
    learner = recipe["learner"]
    if name == "paper":
        learner["members"] = {
            "tiny": learner["members"]["resnet18"] | {"backbone": TINY, "size": 40}
        }
    else:
        learner["members"]["with_image"]["parts"][-1] |= {"backbone": TINY, "size": 40}
    learner["training"] = learner.get("training", {}) | training
    (folder / f"{name}.yaml").write_text(yaml.safe_dump(recipe))
    return folder / f"{name}.yaml"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return written(tmp_path_factory.mktemp("esi") / "export", patients=130)


@pytest.fixture(scope="module")
def fast_run(site):
    return site.parent / "run", train(site, site.parent / "run")


def test_fast_more_than_halves_the_error_of_guessing_the_mean(fast_run):
    result = fast_run[1]
    performance = result.targets["esi"]
    assert all(
        share_of_baseline_error(each) < 0.5
        for each in (performance.ensemble, *performance.members.values())
    )
    assert performance.ensemble.decision.f1.value > 0.85
    assert result.flow.left_out.keys() == {"the device gave N/A"}


def test_fast_learns_nothing_from_shuffled_labels(site, tmp_path):
    performance = train(shuffled(site), tmp_path / "run").targets["esi"].ensemble
    assert share_of_baseline_error(performance) > 0.95
    assert performance.errors.r2.value < 0.05


def test_predict_at_another_hospital_gives_the_index_its_band_and_the_decision(
    fast_run, tmp_path, cli
):
    other = written(tmp_path / "other", patients=15, hospital=1, seed=3)
    blink, *sheet = rows_of(tmp_path / "other" / "cases.csv")
    (tmp_path / "other" / blink["scan"]).write_bytes(bytes(esi.SMALL.file_bytes))
    status, output = cli("predict", fast_run[0], other, "--out", tmp_path / "p.csv")
    assert status == 0
    assert "row 2: left out, the cornea could not be traced" in output
    rows = rows_of(tmp_path / "p.csv")
    assert [row["case"] for row in rows] == [row["case"] for row in sheet]
    threshold = fast_run[1].targets["esi"].ensemble.threshold
    errors = []
    for row, truth in zip(rows, sheet, strict=True):
        value = float(row["esi"])
        assert row["esi_band"] == ["none", "suspect", "ectasia"][(value >= 5) + (value >= 30)]
        assert row["esi_decision"] == ("ectasia" if value >= threshold else "not ectasia")
        errors += [abs(value - int(truth["esi"]))] if truth["esi"] != "N/A" else []
    assert np.mean(errors) < 8


def test_format_1_opens_and_predicts(tmp_path):
    """As released. The head reads one ramp of the thinnest point: 10 × arcsinh(90 / 30) is 18."""
    head = {"weights": {"$array": "2"}, "bias": {"$array": "3"}, "limits": [0, 95]}
    member = {
        "kind": "linear",
        "encoder": {"kind": "traced", "of": "thickness"},
        "scaler": {"mean": {"$array": "0"}, "spread": {"$array": "1"}},
        "heads": {"esi": head},
    }
    bands = dict.fromkeys(["none", "suspect", "ectasia"], "")
    stored = {
        "format": 1,
        "version": "0.1.0",
        "task": "esi",
        "synthetic": True,
        "rules": {"kind": "none"},
        "targets": [{"name": "esi", "classes": bands, "edges": [0, 5, 30, 95]}],
        "members": {"thickness": member},
        "fusions": {"esi": {"members": ["thickness"], "rule": "mean"}},
        "thresholds": {"esi": 15},
    }
    (tmp_path / "model.json").write_text(json.dumps(stored))
    tensors = np.zeros(42), np.ones(42), 10 * np.eye(42)[:, [12]], np.array([-30.0])
    safetensors.numpy.save_file(
        {str(n): each.copy() for n, each in enumerate(tensors)}, tmp_path / "model.safetensors"
    )
    thin = Cornea(Surface(7.5, 7.5), Surface(6.2, 6.2), thickness=450)
    frames = render(thin, Capture(), esi.SMALL, np.random.default_rng(0))
    exam = dict.fromkeys(XpfKeys.model_fields, "") | {"eye": "OD", "protocol": "Corneal Map"}
    esi.save_scan(tmp_path / "export" / "a.3dv", frames, esi.SMALL, exam)
    (row,) = api.predict(tmp_path, site_file(tmp_path / "export")).rows
    assert row["esi"] == pytest.approx(18, abs=1.5)
    assert (row["esi_band"], row["esi_decision"]) == ("suspect", "ectasia")


def test_check_draws_sixteen_slices_even_when_the_layout_is_wrong(tmp_path, cli):
    site = written(tmp_path / "export", patients=2)
    checked = api.check("esi", site)
    _, slices = checked.previews[0]
    assert len(slices) == 16
    for tile in slices.values():
        rows, columns = np.nonzero(tile[..., 0] > tile[..., 2])  # the dots on the front
        above, below = (np.median(tile[rows + step, columns, 1]) for step in (-7, 7))
        assert below > 100 > above
    wrong = site_file(tmp_path / "export", layout={"width": 80, "height": 240, "byte_order": "big"})
    status, output = cli("check", "esi", wrong, "--out", tmp_path / "check.html")
    assert (status, "layout" in output) == (2, True)
    assert (tmp_path / "check.html").read_text().count("<img") == 16 * len(checked.export.cases)


def test_the_paper_recipe_has_the_published_settings():
    learner = load_recipe(TASK, "paper").learner
    assert {(m.backbone.name, m.backbone.weights, m.size) for m in learner.members.values()} == {
        (name, "random", 224) for name in ("resnet18", "densenet121", "efficientnet_b0")
    }
    training_settings = learner.training
    assert (training_settings.rounds * training_settings.epochs, training_settings.batch_size) == (
        100,
        64,
    )
    assert (
        training_settings.optimiser,
        training_settings.learning_rate,
        training_settings.weight_decay,
    ) == ("adamw", 0.01, 0.05)
    assert (
        training_settings.schedule,
        training_settings.plateau_rounds,
        training_settings.plateau_factor,
    ) == ("plateau", 10, 0.1)


def test_the_eye_joins_the_network_at_its_last_layer(tmp_path):
    import torch

    first, second = api.check("esi", written(tmp_path / "export", patients=2)).export.cases[:2]
    resources = Resources.default()
    network = StackedScan(backbone=Backbone(**TINY).pinned(resources.weights), size=40)
    cases = [replace(case, eye=eye) for case in (first, second) for eye in ("OD", "OS")]
    examples = [network.example(case, resources) for case in cases]
    inputs = {key: torch.tensor(np.stack([e[key] for e in examples])) for key in examples[0]}
    assert inputs["scan"].shape == (4, 40, 40, 16)
    a_right, a_left, b_right, b_left = (
        network.build(TASK.targets, resources.weights).eval()(inputs)["esi"][:, 0].tolist()
    )
    assert a_right - a_left == pytest.approx(b_right - b_left, abs=1e-3)
    assert a_right != a_left
    first.images["scan"].path.unlink()  # a later epoch reads the cache, not the scan
    assert np.array_equal(network.example(first, resources)["scan"], examples[0]["scan"])


def test_finetune_learns_and_reports_its_start_against_its_finish(site, tmp_path):
    result = train(site, tmp_path / "run", shrunk("finetune", tmp_path, rounds=1))
    performance = result.targets["esi"]
    assert (
        max(map(share_of_baseline_error, (performance.ensemble, performance.members["with_image"])))
        < 0.5
    )
    assert ("esi", "with_image", "MAE") in [row[:3] for row in result.exhibits[-1].rows]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["finetune", "paper"])
def test_a_gradient_recipe_learns_but_not_from_shuffled_labels(tmp_path, name):
    site = written(tmp_path / "export", patients=200)
    training = {"rounds": 20, "batch_size": 16} if name == "paper" else {"rounds": 2}
    recipe = shrunk(name, tmp_path, **training)
    real = train(site, tmp_path / "real", recipe).targets["esi"].ensemble
    mixed = train(shuffled(site), tmp_path / "mixed", recipe).targets["esi"].ensemble
    assert real.errors.mae.high < real.errors.floor_mae
    assert share_of_baseline_error(mixed) > 0.9
    estimates = [row["esi"] for row in api.predict(tmp_path / "real", site).rows]
    assert np.ptp(estimates) > 30
