import os
import shutil
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from corneafed.simulation.synthetic import keratoconus

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"

TINY_RECIPE = """
learner:
  kind: closed_form
  members:
    sagittal: &map
      kind: network
      picture: sagittal
      backbone: {name: test_efficientnet, weights: random}
      size: 48
      depths: 5
    back_elevation: {<<: *map, picture: back_elevation}
    indices: {kind: columns, columns: [kmax, thinnest, astigmatism]}
"""


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["CORNEAFED_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def public_data():
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return PUBLIC_DATA


@pytest.fixture(scope="session")
def tiny_recipe(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipes") / "tiny.yaml"
    path.write_text(TINY_RECIPE)
    return path


@pytest.fixture(scope="session")
def small_export(tmp_path_factory):
    """Synthetic keratoconus exams. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("export")
    keratoconus.write(folder, hospital=0, patients=120, seed=0, size=48)
    return folder


@pytest.fixture(scope="session")
def small_run(tmp_path_factory, small_export, tiny_recipe):
    from corneafed import api

    out = tmp_path_factory.mktemp("runs") / "run"
    api.simulate("keratoconus", small_export, out, sites=3, skew=5, recipe=tiny_recipe)
    return out


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A function from a task's name to its `fast` model, which is trained once per session."""
    from tests.tiny_models import train

    return cache(lambda task: train(task, tmp_path_factory.mktemp(task)))


@pytest.fixture
def cli(monkeypatch, capsys):
    """A function that runs the command in this process, and returns its status and output."""
    from corneafed.cli.main import main

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["corneafed", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def browser_page():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_page(viewport={"width": 1280, "height": 800})
        browser.close()
