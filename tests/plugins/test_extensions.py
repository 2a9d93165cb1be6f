"""Each thing that a plug-in can add, and the mistakes that its author can make."""

import json
import subprocess
import sys

import numpy as np
import pytest

import corneafed
from corneafed import InputError
from corneafed.api import export_settings
from corneafed.common.cache import MemoryCache
from corneafed.common.plugin_loading import load_plugin, only_plugins, require_for_model
from corneafed.common.resources import Resources
from corneafed.common.validation import validate
from corneafed.cornea.topography import RADIUS
from corneafed.data.cases import Case
from corneafed.data.exports.images import ImageFile
from corneafed.learners.gradient.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from corneafed.learners.gradient.server import server_step
from corneafed.learners.gradient.settings import Training
from corneafed.studies.recipes import load_recipe
from corneafed.studies.registry import installed, registry, task_named

TASK = "redeye.hyperaemia"
ENCODER = """
import numpy as np
class Flat(plugins.ImageEncoder):
    kind = "{kind}"
    def extract(self, images, resources):
        return np.full((len(images), 1), {value})
PLUGIN = plugins.Plugin(Flat, reads_models_of=("0.9",))
"""
NETWORK = """
import numpy as np
class Tint(plugins.Architecture):
    kind = "lab.tint"
    def inputs(self):
        return ("photo",)
    def example(self, case, resources):
        red, green, _ = case.images["photo"].pixels(8).mean(axis=(0, 1))
        return {"numbers": np.float32([(red - green - 30) / 20])}
    def build(self, targets, weights):
        from torch import nn
        return plugins.Chain("numbers", nn.Identity(), plugins.Heads(1, targets))
PLUGIN = plugins.Plugin(Tint)
"""
READER = """
import numpy as np
class Settings(plugins.ReaderSettings):
    factor: float = 1
class Grids(plugins.ExamFileReader):
    name, settings, column = "lab.grids", Settings, "scan"
    def values(self, file, settings):
        return {name: settings.factor * each for name, each in np.load(file).items()}
PLUGIN = plugins.Plugin(Grids)
"""


def site_file(folder, task, reader, allowed, **settings):
    entry = {"export": "cases.csv", "reader": reader, **settings}
    data = {"name": "North", "exports": {task: entry}, "policy": {"plugins": allowed}}
    (folder / "site.yaml").write_text(json.dumps(data))
    return folder / "site.yaml"


def test_no_built_in_name_could_be_a_plugins():
    assert not any("." in name for name in [*installed(), *(each.kind for each in registry())])


@pytest.mark.slow
def test_the_public_names_all_exist_and_only_layers_load_torch():
    script = """
import sys
from corneafed import plugins
assert "numpy" not in sys.modules
[getattr(plugins, name) for name in dir(plugins) if name not in ("Chain", "Heads")]
assert "torch" not in sys.modules and plugins.Chain and plugins.Heads
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (ENCODER.format(kind="network", value=1), "'network' must be named lab.NAME"),
        (ENCODER.format(kind="redeye.redness", value=1), "must be named lab.NAME"),
        ("import absent_library", "ModuleNotFoundError: No module named 'absent_library'"),
        ("raise SystemExit(3)", "SystemExit"),
        ("PLUGIN = 3", "must name a corneafed.plugins.Plugin"),
        ("PLUGIN = plugins.Plugin(plugins.ImageEncoder)", "ImageEncoder must define extract"),
        (
            "from corneafed.evaluation.patient_flow import CountFlow\n"
            "class Leak(CountFlow): kind = 'lab.leak'\nPLUGIN = plugins.Plugin(Leak)",
            "Leak'> is not a subclass of any of",
        ),
        (
            "class Bare(plugins.SheetTask): name = 'lab.bare'\nPLUGIN = plugins.Plugin(Bare)",
            "Bare needs `title`",
        ),
    ],
)
def test_a_faulty_plugin_is_named_with_its_fault(machine, source, cause):
    machine.has(machine.package("lab", source))
    with pytest.raises(InputError, match=r"The plug-in lab 1\.0 \(lab:PLUGIN\) cannot be") as error:
        load_plugin("lab")
    assert cause in str(error.value)


def test_two_packages_cannot_share_a_plugins_name(machine):
    machine.has(*(machine.package(name, "", plugin="lab") for name in ("one", "two")))
    with pytest.raises(InputError, match="one and two each have"):
        load_plugin("lab")


def test_a_plugin_that_is_loaded_already_is_still_refused_where_it_is_not_allowed(redeye):
    task_named(TASK)
    with only_plugins(["other"]), pytest.raises(InputError, match="redeye is not allowed"):
        task_named(TASK)


@pytest.mark.parametrize(
    ("member", "training", "cause"),
    [
        ("{kind: redeye.rednes, picture: photo}", "{}", "must be one of .*redeye.redness"),
        ("{kind: redey.redness, picture: photo}", "{}", r"not installed \(did you mean 'redeye'"),
        ("{kind: redeye.redness, picture: photo, cels: 3}", "{}", "did you mean 'cells'"),
        (None, "{algorithm: redeye.redness}", "no server optimiser .*redeye.momentum"),
        (None, "{algorithm: redeye.momentum, server_settings: {bta: 1}}", "did you mean 'beta'"),
        (None, "{server_settings: {beta: 1}}", "only for the `algorithm` of a plug-in"),
        (None, "{algorithm: fedsum}", "should be fedavg, fedprox, fedadam or PLUGIN.NAME"),
    ],
)
def test_a_slip_in_a_recipe_is_explained(redeye, tmp_path, member, training, cause):
    member = member or "{kind: redeye.redness, picture: photo}"
    text = f"learner: {{kind: finetune, members: {{a: {member}}}, training: {training}}}"
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_recipe(task_named(TASK), "mine.yaml", beside=tmp_path)


def test_cached_features_and_saved_models_belong_to_a_version(machine, photos, tmp_path):
    resources = Resources(tmp_path, MemoryCache())
    case = Case("1", "1", "row 2", {"photo": ImageFile(photos[0] / "0.png", "row 2")})
    for value in 1, 2:
        source = ENCODER.format(kind="lab.flat", value=value)
        machine.has(machine.package("lab", source, version=f"{value}.0"))
        encoder = load_plugin("lab").parts["lab.flat"](picture="photo")
        assert encoder.encode([case], resources).tolist() == [[value]]
    require_for_model({"lab": "0.9"})
    with pytest.raises(InputError, match=r"version 2\.0 here, which cannot stand in for 1\.0"):
        require_for_model({"lab": "1.0"})


def test_a_server_optimisers_state_survives_a_checkpoint(redeye, tmp_path):
    given = {"algorithm": "redeye.momentum", "server_settings": {"beta": "0.5"}}
    training, change = validate(Training, given, "a recipe"), np.ones(2)
    weights, momenta = server_step(np.zeros(2), change, None, training, trainable=1)
    kept = Checkpoint(weights=weights, momenta=momenta, losses=(1, 1), best=weights)
    save_checkpoint(kept, tmp_path, "a")
    momenta = load_checkpoint(tmp_path, "a").momenta
    assert server_step(weights, change, momenta, training, trainable=1)[0].tolist() == [2.5, 2]


@pytest.mark.slow
def test_a_plugins_network_trains_with_anothers_optimiser(redeye, machine, photos, tmp_path):
    machine.has(redeye, machine.package("lab", NETWORK))
    training = "{algorithm: redeye.momentum, rounds: 3, learning_rate: 0.3}"
    recipe = (
        f"learner: {{kind: gradient, members: {{a: {{kind: lab.tint}}}}, training: {training}}}"
    )
    (tmp_path / "mine.yaml").write_text(recipe)
    corneafed.simulate(TASK, photos, tmp_path / "run", recipe=tmp_path / "mine.yaml")
    model = corneafed.load(tmp_path / "run")
    assert model.model.plugins == {"lab": "1.0", "redeye": "1.0"}
    said = [row["hyperaemia"] for row in model.predict(photos[0]).rows]
    assert np.mean(np.array(said) == ["absent", "present"] * 12) > 0.9


def test_a_site_file_chooses_another_reader_and_a_bad_file_is_its_rows_problem(redeye, tmp_path):
    exams = [{"steepest": 44, "thinnest": 0.5}, {"steepest": 4, "thinnest": 0.5}, {}]
    for number, exam in enumerate(exams):
        (tmp_path / f"{number}.json").write_text(json.dumps(exam))
    rows = [f"p{number},{number}.json,normal" for number in range(3)]
    (tmp_path / "cases.csv").write_text("\n".join(["patient,exam,diagnosis", *rows]))
    site = site_file(tmp_path, "keratoconus", "redeye.json_exams", ["redeye"])
    export = corneafed.check("keratoconus", site).export
    assert [case.numbers for case in export.cases] == [{"kmax": 44, "thinnest": 500}]
    first, second = map(str, export.problems)
    assert "row 3: exam '1.json' has 4 for kmax, which looks like a radius" in first
    assert "row 4: exam '2.json' cannot be read by redeye.json_exams: KeyError" in second

    for reader, allowed, cause in [
        ("redeye.json_exams", [], "redeye is not allowed at this site"),
        ("sirius", [], "There is no reader 'sirius'"),
        ("redeye.momentum", ["redeye"], "has no reader 'redeye.momentum'"),
    ]:
        with pytest.raises(InputError, match=cause):
            export_settings("keratoconus", site_file(tmp_path, "keratoconus", reader, allowed))


def test_progression_takes_its_maps_and_its_label_from_another_reader(machine, tmp_path):
    machine.has(machine.package("lab", READER))
    for name, kmax in ("first", 48), ("later", 52):
        np.savez(tmp_path / name, kmax=kmax / 2, back_elevation=15 * np.exp(-(RADIUS**2)))
    rows = ["patient,eye,date,scan", "1,OD,2020-01-15,first.npz", "1,OD,2020-12-15,later.npz"]
    (tmp_path / "cases.csv").write_text("\n".join(rows))
    site = site_file(tmp_path, "progression", "lab.grids", ["lab"], factor=2)
    export = corneafed.check("progression", site).export
    (case,) = export.validated().cases
    assert (case.numbers["kmax"], case.labels) == (48, {"progression": "progressive"})
    assert np.nanmax(case.images["back_elevation_values"].values) == pytest.approx(30, abs=0.1)
