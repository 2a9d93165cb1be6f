"""The product as users install it: outside the checkout, with only what the package carries."""

import ast
import os
import shutil
import site
import subprocess
import sys
import venv
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from corneafed.simulation.synthetic import keratoconus

CHECKOUT = Path(__file__).parents[1]
LINKED = ("client", "server", "simulation", "tasks")
DECOYS = ("client.py", "core.py", "server.py", "simulation.py", "tasks.py")
PIP_INSTALL = ("-m", "pip", "install", "--no-deps", "--no-index", "--disable-pip-version-check")

RECIPE = """
learner:
  kind: closed_form
  members:
    indices: {kind: columns, columns: [kmax, thinnest]}
"""
SCRIPT = """
import sys

import corneafed

assert corneafed.__file__.startswith(sys.prefix), corneafed.__file__
options = {"recipe": "recipe.yaml", "skew": 5}
corneafed.simulate("keratoconus", "export", "local", sites=2, **options)
corneafed.simulate("keratoconus", "export", "network", sites=1, network=True, **options)
for run in ("local", "network"):
    assert corneafed.predict(run, "export").rows == corneafed.load(run).predict("export").rows
    print(corneafed.load(run).examine({"kmax": 62, "thinnest": 400}).row["diagnosis"])
"""


def run(*command, cwd=None):
    """Run a command that must succeed, with no path to the checkout, and return its output."""
    hidden = ("PYTHONPATH", "GIT_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(source, out, *options):
    """Return the wheel. Without `--wheel`, it is built from an sdist of `source`."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", out, *options, source)
    (wheel,) = out.glob("*.whl")
    return wheel


def package_files(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return sorted(name for name in archive.namelist() if ".dist-info/" not in name)


@pytest.fixture(scope="module")
def sources():
    """The files that a commit of the working tree would hold."""
    listed = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=CHECKOUT)
    return [name for name in listed.split("\0") if name and (CHECKOUT / name).exists()]


@pytest.fixture(scope="module")
def repository(sources, tmp_path_factory):
    """The working tree, committed to a new repository, since clones see only commits."""
    folder = tmp_path_factory.mktemp("repository")
    for name in sources:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, folder / name, follow_symlinks=False)
    settings = ("-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Working tree"]):
        run("git", *settings, *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build(CHECKOUT, tmp_path_factory.mktemp("wheel"), "--wheel")


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    """The `bin` folder of a new environment in which the wheel is installed."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    # Borrowing this environment's libraries saves installing torch again. Its .pth files, which
    # lead to the checkout, are not followed.
    (libraries,) = folder.glob("lib/*/site-packages")
    (libraries / "borrowed.pth").write_text(site.getsitepackages()[0])
    run(folder / "bin" / "python", *PIP_INSTALL, "--ignore-installed", wheel, cwd=folder)
    return folder / "bin"


@pytest.fixture
def project(tmp_path):
    """A user's folder, with modules that have common names and must never be imported."""
    for name in DECOYS:
        (tmp_path / name).write_text("raise SystemExit(f'{__file__} was imported')")
    return tmp_path


def test_the_wheel_is_one_package_with_the_linked_folders_and_their_data(wheel, sources):
    files = package_files(wheel)
    links = {f"corneafed/{name}" for name in LINKED}
    expected = [name for name in sources if name.startswith("corneafed/") and name not in links]
    expected += [f"corneafed/{name}" for name in sources if name.split("/")[0] in LINKED]
    assert {name.split("/")[0] for name in files} == {"corneafed"}
    assert files == sorted(expected)
    assert set(files) >= {
        *(f"{link}/__init__.py" for link in links),
        "corneafed/client/templates/local.html",
        "corneafed/inference/view/templates/view.js",
        "corneafed/simulation/fedavg.yaml",
        "corneafed/tasks/keratoconus/fast.yaml",
    }


def test_the_sdist_builds_the_same_files(wheel, tmp_path):
    assert package_files(build(CHECKOUT, tmp_path)) == package_files(wheel)


def test_pip_installs_the_same_files_from_git(wheel, repository, tmp_path):
    options = ("--no-build-isolation", "--no-compile", "--no-cache-dir", "--target", tmp_path)
    run(sys.executable, *PIP_INSTALL, *options, f"git+{repository.as_uri()}")
    installed = [path for path in tmp_path.glob("corneafed/**/*") if path.is_file()]
    names = sorted(path.relative_to(tmp_path).as_posix() for path in installed)
    assert names == package_files(wheel)


def test_a_windows_checkout_with_text_files_for_links_builds_the_same_files(
    wheel, repository, tmp_path
):
    clone = tmp_path / "clone"
    run("git", "clone", "--config", "core.symlinks=false", repository, clone)
    assert [(clone / "corneafed" / n).read_text() for n in LINKED] == [f"../{n}" for n in LINKED]
    assert package_files(build(clone, tmp_path / "dist", "--wheel")) == package_files(wheel)


def test_the_docker_context_builds_the_same_files(wheel, repository, tmp_path):
    rules = (repository / "deploy" / "docker" / "Dockerfile.dockerignore").read_text().splitlines()
    kept = {rule[1:] for rule in rules if rule.startswith("!")}
    context = shutil.copytree(
        repository,
        tmp_path / "context",
        symlinks=True,
        ignore=lambda folder, names: set(names) - kept if Path(folder) == repository else (),
    )
    assert package_files(build(context, tmp_path / "dist", "--wheel")) == package_files(wheel)


def test_no_public_class_name_is_defined_twice(wheel):
    with zipfile.ZipFile(wheel) as archive:
        modules = [ast.parse(archive.read(n)) for n in archive.namelist() if n.endswith(".py")]
    names = Counter(
        node.name
        for module in modules
        for node in ast.walk(module)
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_a_script_trains_and_predicts_beside_modules_with_common_names(programs, project):
    keratoconus.write(project / "export", hospital=0, patients=80, seed=0, size=32)
    (project / "recipe.yaml").write_text(RECIPE)
    (project / "analysis.py").write_text(SCRIPT)
    assert run(programs / "python", "analysis.py", cwd=project).split() == ["keratoconus"] * 2


@pytest.mark.slow
def test_the_installed_command_runs_the_demo_beside_modules_with_common_names(programs, project):
    run(programs / "corneafed", "demo", "--out", "run", "--network", cwd=project)
    assert "Synthetic data" in (project / "run" / "report.html").read_text()
