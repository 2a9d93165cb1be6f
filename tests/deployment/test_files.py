"""What can be checked of deploy/ without Docker's engine, a running systemd or Windows."""

import ast
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from xml.etree import ElementTree

import pytest
import typer
import yaml

from corneafed.cli.main import app
from corneafed.client.policy import Policy
from corneafed.client.site_file import load_site_file
from corneafed.flower.endpoint import LOOPBACK
from corneafed.server.job import load_job
from corneafed.studies.registry import installed
from tests.deployment.rig import REPOSITORY, Running, free_port
from tests.processes import until

DEPLOY = REPOSITORY / "deploy"
UNITS = sorted((DEPLOY / "systemd").glob("*.service"))
POSIX_MODULES = {"fcntl", "grp", "pwd", "resource", "termios", "pty"}
POSIX_CALLS = {
    "fork",
    "getuid",
    "geteuid",
    "setsid",
    "killpg",
    "chown",
    "fchmod",
    "nice",
    "SIGKILL",
}


def parse(words):
    """Raises unless the command takes these arguments."""
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    command.make_context("corneafed", words)


def test_the_example_files_load():
    job = load_job(DEPLOY / "examples" / "job.yaml")
    assert {each.study.task for each in job.entries} == set(installed())
    assert load_site_file(DEPLOY / "examples" / "site.yaml").policy == Policy()


def test_every_service_runs_a_command_that_exists(monkeypatch):
    (arguments,) = ElementTree.parse(DEPLOY / "windows" / "corneafed-client.xml").findall(
        ".//{*}Arguments"
    )
    parse(arguments.text.removeprefix("-P -m corneafed ").split())
    for unit in UNITS:
        parse(re.search(r"ExecStart=\S+ (.*)", unit.read_text())[1].split())
    dockerfile = (DEPLOY / "docker" / "Dockerfile").read_text()
    monkeypatch.setenv(*re.search(r"(CORNEAFED_STATE)=(\S+)", dockerfile).groups())
    server, client = re.findall("CMD (.*)", dockerfile)
    for words in (server, client):
        parse(ast.literal_eval(words))


def test_the_manual_makes_what_the_services_expect():
    manual = (REPOSITORY / "docs" / "administration.md").read_text("utf-8")
    posix, windows = re.findall(r"-m venv (\S+)", manual)
    (program,) = ElementTree.parse(DEPLOY / "windows" / "corneafed-client.xml").findall(
        ".//{*}Command"
    )
    assert program.text == rf"{windows}\Scripts\python.exe"
    assert len(UNITS) == 2
    for unit in UNITS:
        program, *words, state = re.search("ExecStart=(.*)", unit.read_text())[1].split()
        user = re.search("User=(.*)", unit.read_text())[1]
        assert program == f"{posix}/bin/corneafed"
        assert f"install -d -o {user} -m 700 {state}\n" in manual
        assert f"StateDirectory={state.removeprefix('/var/lib/')}\n" in unit.read_text()
        assert all(f" {file}\n" in manual for file in words if file.startswith("/"))


def test_compose_gives_a_site_read_only_exports_no_port_and_no_internet():
    compose = yaml.safe_load((DEPLOY / "docker" / "compose.yaml").read_text())
    sites = [each for name, each in compose["services"].items() if name != "server"]
    assert len(sites) == 3
    for site in sites:
        assert "ports" not in site
        assert [each.endswith(":ro") for each in site["volumes"] if "/site" in each] == [True]
        assert all(compose["networks"][name]["internal"] for name in site["networks"])


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.stem)
def test_systemd_has_no_complaint(unit, tmp_path):
    copy = tmp_path / unit.name
    copy.write_text(unit.read_text().replace("/opt/corneafed/bin/corneafed", sys.executable))
    verify = subprocess.run(["systemd-analyze", "verify", copy], capture_output=True, text=True)
    assert (verify.returncode, unit.name in verify.stderr) == (0, False), verify.stderr


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="a shell script")
def test_the_enrolment_script_works_with_local_commands_in_place_of_containers(tmp_path):
    docker = tmp_path / "docker"
    docker.write_text(
        f"""#!/bin/bash
        export PYTHONPATH={REPOSITORY}
        case "$2 ${{@: -1}}" in
            "up server") touch {tmp_path}/up; exit ;;
            up*) exit ;;
            run*) export CORNEAFED_STATE={tmp_path}/$5 ;;
            exec*) export CORNEAFED_STATE={tmp_path}/$4 ;;
        esac
        shift 5
        set -- "${{@/#server:8443/{LOOPBACK}:{free_port()}}}"
        exec {sys.executable} -P -m corneafed "${{@/#\\/mail/{tmp_path}}}"
        """
    )
    docker.chmod(0o755)
    variables = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    enrol = DEPLOY / "docker" / "enrol.sh"
    with ExitStack() as running:
        script = running.enter_context(
            subprocess.Popen(enrol, env=variables, stdout=subprocess.PIPE, text=True)
        )
        running.callback(script.kill)
        until((tmp_path / "up").exists)
        running.callback(Running("server", "start", "--state", tmp_path / "server").kill)
        printed, _ = script.communicate(timeout=300)
    assert script.returncode == 0
    assert re.findall("Hospital (.) is admitted", printed) == ["A", "B", "C"]


def test_a_hospitals_code_makes_no_call_that_windows_lacks():
    files = (
        f for name in ("client", "corneafed", "tasks") for f in (REPOSITORY / name).rglob("*.py")
    )
    for file in files:
        for node in ast.walk(ast.parse(file.read_bytes())):
            match node:
                case ast.Import(names=[ast.alias(name=module)]) | ast.ImportFrom(module=module):
                    assert module not in POSIX_MODULES, file
                case ast.Attribute(value=ast.Name(id="os" | "signal"), attr=name):
                    assert name not in POSIX_CALLS, file
