"""The product as users install it: outside the checkout, with only what the package carries."""

import os
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]

pytestmark = pytest.mark.slow


def wheel(folder):
    subprocess.run([sys.executable, "-m", "build", "-w", "-o", folder, CHECKOUT], check=True)
    return str(next(folder.glob("*.whl")))


@pytest.mark.parametrize(
    "source", [wheel, lambda _: f"git+{CHECKOUT.as_uri()}"], ids=["wheel", "git"]
)
def test_the_installed_command_runs_the_demo_beside_files_named_like_its_packages(tmp_path, source):
    venv.create(tmp_path / "env", with_pip=True)
    # Borrowing this environment's libraries saves installing torch again. Its .pth files, which
    # lead to the checkout, are not followed.
    (libraries,) = (tmp_path / "env").glob("lib/*/site-packages")
    (libraries / "borrowed.pth").write_text(site.getsitepackages()[0])
    programs = tmp_path / "env" / "bin"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    install = [programs / "pip", "install", "--ignore-installed", "--no-deps", source(tmp_path)]
    subprocess.run(install, check=True, env=environment)
    for name in ("tasks.py", "server.py"):
        (tmp_path / name).write_text("raise SystemExit('imported from the working folder')")
    demo = [programs / "corneafed", "demo", "--out", "run", "--network"]
    subprocess.run(demo, check=True, cwd=tmp_path, env=environment)
    assert "Synthetic data" in (tmp_path / "run" / "report.html").read_text()
