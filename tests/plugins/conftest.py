import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from corneafed.common import plugin_loading

EXAMPLE = Path(__file__).parents[2] / "examples" / "redeye"


@pytest.fixture(scope="session")
def example_target(tmp_path_factory):
    """The folder that pip has installed the example in."""
    target = tmp_path_factory.mktemp("site-packages")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    install = [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", target, EXAMPLE]
    subprocess.run(install, check=True)
    return target


class Machine:
    """What is installed where the test runs. Any change is as if the process had restarted."""

    def __init__(self, folder):
        self._folder, self._paths, self._modules = folder, [], {"redeye"}

    def has(self, *paths):
        sys.path[:] = [*map(str, paths), *(each for each in sys.path if each not in self._paths)]
        self._paths = list(map(str, paths))
        plugin_loading._imported.clear()
        for name in self._modules:
            sys.modules.pop(name, None)
        importlib.invalidate_caches()

    def package(self, name, source, *, version="1.0", plugin=None):
        """Write a package of one module as an installer would, and return its folder."""
        folder = self._folder / f"{name}-{version}"
        (info := folder / f"{name}-{version}.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        entry = f"[corneafed.plugins]\n{plugin or name} = {name}:PLUGIN\n"
        (info / "entry_points.txt").write_text(entry)
        (folder / f"{name}.py").write_text(f"from corneafed import plugins\n{source}")
        self._modules.add(name)
        return folder


@pytest.fixture
def machine(tmp_path):
    own = Machine(tmp_path / "packages")
    yield own
    own.has()


@pytest.fixture
def redeye(machine, example_target):
    machine.has(example_target)
    return example_target


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Three exports of `redeye.hyperaemia`, each of 24 patients."""
    rng, folders = np.random.default_rng(0), []
    for site in "abc":
        folders.append(folder := tmp_path_factory.mktemp(f"photos-{site}"))
        rows = ["patient,photo,hyperaemia"]
        for number in range(24):
            colour = rng.normal([170, 120, 120] if number % 2 else [150, 140, 140], 5)
            shading = np.linspace(-40, 40, 64)[:, None, None]
            pixels = (colour + shading + rng.normal(0, 12, (64, 64, 3))).clip(0, 255)
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
            rows.append(f"{site}{number},{number}.png,{'present' if number % 2 else 'absent'}")
        (folder / "cases.csv").write_text("\n".join(rows))
    return folders
