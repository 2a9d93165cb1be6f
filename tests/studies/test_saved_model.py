import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

from corneafed.common.cache import Cache
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.devices.pentacam.settings import PentacamSettings
from corneafed.inference.prediction import predict
from corneafed.studies.saved_model import load_model
from tests.support import Federation, blobs, make_cases


def test_a_saved_model_gives_the_outputs_of_the_trained_one(tmp_path):
    cases = make_cases(*blobs(np.random.default_rng(0)))
    federation = Federation([cases])
    model, _ = federation.train()
    model.save(tmp_path, weights=federation.resources.weights)
    before, after = (
        m.fuse(m.votes(cases, federation.resources)) for m in (model, load_model(tmp_path))
    )
    assert np.array_equal(before["kind"], after["kind"])


def test_a_model_holds_no_gram_matrix_and_nothing_per_patient(small_run):
    tensors = safetensors.numpy.load_file(small_run / "model" / "model.safetensors")
    assert all(tensor.shape[1:] in [(), (3,)] for tensor in tensors.values())
    # For each member: mean, std, weights and bias. For each map: the mean and std of its colours.
    # Four more let the indices' member answer with a column missing.
    assert len(tensors) == 3 * 4 + 2 * 2 + 4


def test_format_1_opens_and_predicts(tmp_path):
    """As released. If this fails, write a migration; never change the stored form below."""
    head = {"weights": {"$array": "2"}, "bias": {"$array": "3"}, "limits": None}
    member = {
        "kind": "linear",
        "encoder": {"kind": "columns", "columns": ["kmax"]},
        "scaler": {"mean": {"$array": "0"}, "spread": {"$array": "1"}},
        "heads": {"diagnosis": head},
    }
    classes = {"normal": "", "keratoconus": ""}
    stored = {
        "format": 1,
        "version": "0.1.0",
        "task": "keratoconus",
        "synthetic": True,
        "rules": {"kind": "none"},
        "targets": [{"name": "diagnosis", "classes": classes}],
        "members": {"indices": member},
        "fusions": {"diagnosis": {"members": ["indices"], "rule": "mean"}},
    }
    (tmp_path / "model.json").write_text(json.dumps(stored))
    tensors = [[47.0], [2.0], [[0.0, np.log(3)]], [0.0, 0.0]]
    safetensors.numpy.save_file(
        {str(n): np.array(each) for n, each in enumerate(tensors)}, tmp_path / "model.safetensors"
    )
    (tmp_path / "cases.csv").write_text("case,kmax\neye,49\n")
    settings, resources = PentacamSettings(export=tmp_path), Resources(tmp_path, Cache(None))
    (row,) = predict(load_model(tmp_path), tmp_path, settings, resources).rows
    assert (row["diagnosis"], row["p_diagnosis_keratoconus"]) == ("keratoconus", 0.75)

    stored["fusions"]["diagnosis"]["sharpness"] = 2
    stored["prevalence"] = {"diagnosis": [0.95, 0.05]}
    stored["flags"] = {"diagnosis": {"sensitivity": 0.5, "threshold": 0.91}}
    (tmp_path / "model.json").write_text(json.dumps(stored))
    (row,) = predict(load_model(tmp_path), tmp_path, settings, resources).rows
    assert (row["diagnosis"], row["p_diagnosis_keratoconus"]) == ("keratoconus", 0.9)
    assert (row["risk_diagnosis_keratoconus"], row["diagnosis_flag"]) == (0.321429, "no")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.json", '{"format": 99}', "upgrade corneafed"),
        ("model.json", '{"format": 1', "damaged"),
        ("model.safetensors", "", "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_named(small_run, tmp_path, name, content, message):
    folder = shutil.copytree(small_run / "model", tmp_path / "model")
    (folder / name).write_text(content)
    with pytest.raises(InputError, match=message):
        load_model(folder)
