"""The Windows bundle, built from this source and run under Wine.

CORNEAFED_BUNDLE names a zip to test in place of a new one. Wine has Windows' file locks, paths,
processes and registry, but it does not enforce access lists, and nobody logs on to it.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import httpx
import numpy as np
import pytest
import yaml
from packaging.utils import canonicalize_name
from PIL import Image, ImageDraw
from safetensors.numpy import load_file

from corneafed.client.results import list_results
from corneafed.client.state import SiteState
from tests.data.exports.archive import write_dicom, write_pdf
from tests.deployment import wine
from tests.deployment.hospitals import (
    FINETUNE,
    TABLE,
    TRAINING,
    write_hospital,
    write_job,
    write_yaml,
)
from tests.deployment.proxy import Proxy
from tests.deployment.rig import REPOSITORY, Federation, Site, code_in, free_port
from tests.processes import PATIENCE, until

MISSING = [program for program in wine.NEEDS if not shutil.which(program)]
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(bool(MISSING), reason=f"needs Wine; not on the PATH: {', '.join(MISSING)}"),
]

PATIENTS = {"keratoconus": 30}
INTERNET = r"HKCU\Software\Microsoft\Windows\CurrentVersion\Internet Settings"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("windows")
    if not (archive := os.environ.get("CORNEAFED_BUNDLE")):
        script = REPOSITORY / "deploy" / "windows" / "build_bundle.py"
        subprocess.run([sys.executable, script, folder], check=True)
        (archive,) = folder.glob("*.zip")
    machine = wine.Windows(folder / "prefix")
    try:
        machine.install()
        machine.unpack(archive, "Klinik Köln 眼科 & (neu)")
        yield machine
    finally:
        machine.shut_down()
        shutil.rmtree(folder)  # gigabytes


@pytest.fixture
def windows(installed):
    installed.boot()
    yield installed
    installed.shut_down()
    shutil.rmtree(installed.state, ignore_errors=True)


class Page:
    """The console that a program has opened."""

    def __init__(self, url):
        self.url = url
        self._web = httpx.Client(follow_redirects=True, trust_env=False, timeout=PATIENCE)

    @classmethod
    def double_click(cls, windows, folder):
        before = len(windows.browsed())
        launcher = windows.run("cmd", "/c", "Open corneafed.cmd", folder=folder)
        launcher.says("The page is at")
        (url,) = until(lambda: windows.browsed()[before:])
        return cls(url), launcher

    def read(self, screen=""):
        return self._web.get(self.url + screen).raise_for_status().text

    def press(self, screen, do, **fields):
        return self._web.post(self.url + screen, data={"do": do, **fields}).raise_for_status().text


def test_it_holds_pinned_packages_and_licences_and_no_path_of_this_machine(installed):
    python = installed.bundle / "python"
    pins = re.findall(r"(?m)^(\S+)==(\S+)$", (REPOSITORY / "constraints.txt").read_text())
    pinned = {(canonicalize_name(name), version) for name, version in pins}
    found = distributions(path=[str(python / "Lib" / "site-packages")])
    held = {(canonicalize_name(each.name), each.version) for each in found}
    assert [name for name, _ in held - pinned] == ["corneafed"]
    assert (python / "vcruntime140_1.dll").exists()
    assert (python / "msvcp140.dll").exists()
    assert (installed.bundle / "licences" / "vc14_runtime" / "LICENSE.RTF").exists()
    for file in filter(Path.is_file, python.glob("Lib/site-packages/corneafed-*/*")):
        assert "file:" not in file.read_text("utf-8")


def test_nothing_that_is_used_was_left_out(windows):
    folder = windows.drive / "Bilder für 眼科"
    folder.mkdir()
    picture = Image.new("RGB", (120, 40), "white")
    ImageDraw.Draw(picture).text((8, 2), "47.25", "black", font_size=32)
    write_pdf(folder / "a.pdf", [(picture, 50, 400, 480)])
    write_dicom(folder / "a.dcm", np.asarray(picture))
    picture.save(folder / "a.png")
    shutil.copy(REPOSITORY / "tests" / "data" / "exports" / "files" / "sideways.heic", folder)
    printed = windows.python(f"""
import importlib, pathlib, pkgutil, numpy, corneafed
for module in pkgutil.walk_packages(corneafed.__path__, "corneafed."):
    if module.name != "corneafed.__main__":
        importlib.import_module(module.name)
import cv2, imblearn.over_sampling, opacus, openpyxl, skimage.morphology, timm, torchvision.ops
from corneafed.devices.ocr import read_lines
from corneafed.inference.exam import open_image
files = pathlib.Path({str(windows.path(folder))!r}).iterdir()
opened = {{file.name: numpy.asarray(open_image(file, "")) for file in files}}
print(len(opened), read_lines([opened["a.dcm"]], "0123456789.", width=144))
""")
    assert "4 ['47.25']" in printed


def test_a_file_that_another_process_holds_is_waited_for(windows):
    windows.python("""
import os, pathlib, threading
from corneafed.common.files import delete_file, delete_folder, write_atomic
from corneafed.common.folders import make_private
make_private(folder := pathlib.Path("held"))
file = folder / "ledger.json"
for change in (lambda: write_atomic(file, b""), lambda: delete_file(file),
               lambda: delete_folder(folder)):
    write_atomic(file, b"old")
    reader = file.open("rb")
    try:
        os.remove(file)
    except PermissionError:
        threading.Timer(1, reader.close).start()
    change()
    assert reader.closed
assert not folder.exists()
""")


def test_a_childs_last_words_reach_its_parent_whole(windows):
    windows.python("""
import pathlib
from corneafed.common.processes import ChildProcesses
with ChildProcesses() as children:
    children.start("It", ["-c", "raise SystemExit('Köln 眼科')"], pathlib.Path("log.txt"), {})
    children.started[0].process.wait()
    assert children.started[0].exit_message().endswith("Köln 眼科")
""")


def test_a_simulated_network_ends_cleanly(windows):
    folder = windows.drive / "Versuch für 眼科"
    sites, rng = [], np.random.default_rng(0)
    for name in "ABC":
        exports = {"keratoconus": {"export": "export"}}
        site = {"name": name, "exports": exports, "policy": {"minimum_patients": 2}}
        sites.append(write_yaml(folder / name / "site.yaml", site))
        rows = ["patient,eye,diagnosis,kmax,thinnest,astigmatism"]
        for n, diagnosis in enumerate(["normal", "keratoconus"] * 10):
            numbers = rng.normal([44 + 8 * (n % 2), 540 - 70 * (n % 2), 2], [1, 15, 0.3]).round(1)
            rows.append(",".join([f"{name}{n}", "OD", diagnosis, *map(str, numbers)]))
        (folder / name / "export").mkdir()
        (folder / name / "export" / "cases.csv").write_text("\n".join(rows))
    recipe = {"learner": {"kind": "closed_form", "members": {"table": TABLE}}}
    job = write_job(folder, {"keratoconus": recipe})
    options = [word for site in sites for word in ("--site", windows.path(site))]
    out = windows.path(folder / "run")
    words = ["corneafed", "simulate", windows.path(job), *options, "--out", out, "--network"]
    windows.python(f"""
import _winapi, sys
del _winapi.CopyFile2  # Wine 8 lacks it, and `shutil` can do without
sys.argv = {list(map(str, words))!r}
import corneafed.__main__
""")
    assert (folder / "run" / "report.html").exists()
    assert not list(windows.drive.glob("users/**/corneafed-*"))


def test_the_console_opens_starts_at_log_on_and_gives_way_to_a_new_bundle(windows):
    page, _ = Page.double_click(windows, windows.bundle)
    assert r"C:\users\nurse\AppData\Local\corneafed" in page.read()
    page.press("found", "found", address=f"127.0.0.1:{free_port()}")
    until(lambda: "Running." in page.read("server"))
    assert "Do not start at log-on" in page.press("server", "log-on", wanted="yes")

    address = windows.state / "console" / "address"
    windows.shut_down()
    address.unlink()
    windows.boot()
    old = windows.log_on()
    until(address.exists)
    until(lambda: "Running." in Page(address.read_text()).read("server"))
    session = (windows.state / "endpoint.json").read_bytes()

    new = shutil.copytree(windows.bundle, windows.drive / "new bundle", copy_function=os.link)
    page, _ = Page.double_click(windows, new)
    old.finish()
    until(lambda: "Running." in page.read("server") and endpoint(windows) not in (None, session))
    assert r"C:\new bundle\python\pythonw.exe" in windows.run("reg", "query", wine.RUN).finish()
    assert "Start when I log on" in page.press("server", "log-on")
    assert "pythonw" not in windows.run("reg", "query", wine.RUN).finish()
    page.press("server", "stop")
    until(lambda: not windows.processes("console.service"))


def endpoint(windows):
    file = windows.state / "endpoint.json"
    return file.read_bytes() if file.exists() else None


def copy_state(state, to):
    shutil.copytree(state, to, ignore=shutil.ignore_patterns(".*", "link"))


def test_a_windows_site_trains_the_model_that_a_linux_site_would(windows, tmp_path):
    site_file = write_hospital(windows.drive / "Aufnahmen für 眼科", 0, patients=PATIENTS)
    job = write_job(tmp_path, {"keratoconus": FINETUNE})
    with Federation(tmp_path) as federation:
        for number in (1, 2):
            federation.invite(write_hospital(tmp_path, number, patients=PATIENTS))
        twin = Site(federation, "Hospital 0", site_file)
        federation.start()

        # The system's proxy reaches nothing, so the site connects only if it obeys the bypass list.
        proxy = Proxy(free_port())
        windows.set(INTERNET, "ProxyServer", proxy.url.removeprefix("http://"))
        windows.set(INTERNET, "ProxyOverride", "127.*")
        windows.set(INTERNET, "ProxyEnable", "1", "REG_DWORD")

        invitation = windows.drive / "invitation.json"
        federation.do("invite", twin.name, "--out", invitation)
        code = code_in(windows.command("client", "join", windows.path(invitation)).finish())
        federation.do("admit", twin.name, "--code", code)
        settings = yaml.safe_load(site_file.read_text())
        for export in settings["exports"].values():
            export["export"] = str(windows.path(site_file.parent / export["export"]))
        write_yaml(windows.state / "site.yaml", settings)
        for site in federation.sites:
            federation.admit(site)
            site.start()
        page, launcher = Page.double_click(windows, windows.bundle)
        for site in federation.sites:
            site.confirm(federation.roster)
        until(lambda: federation.roster in page.read("confirm"))
        page.press("confirm", "confirm", fingerprint=federation.roster)
        # Both runs start from these: with the same keys and folds, no features and no history.
        copy_state(windows.state, twin.state)
        for site in federation.sites:
            copy_state(site.state, site.home / "unused")

        for pid in windows.processes("-m corneafed console"):
            os.kill(pid, signal.SIGKILL)  # the client must go on without it
        launcher.process.wait()
        federation.run(job, tmp_path / "mixed").finish(seconds=5 * PATIENCE)
        assert list_results(SiteState(windows.state))[0].model
        page, _ = Page.double_click(windows, windows.bundle)
        assert "Try the model" in page.read("results")
        page.press("connection", "disconnect")
        until(lambda: not windows.processes("corneafed.flower.supernode", "console.service"))
        proxy.close()

        for site in federation.sites:
            site.client.kill()
            site.state = site.home / "unused"
        federation.sites.append(twin)
        for site in federation.sites:
            site.start()
        federation.run(job, tmp_path / "linux").finish(seconds=5 * PATIENCE)

    runs = [tmp_path / "mixed", tmp_path / "linux"]
    mixed, linux = (load_file(run / "model" / "model.safetensors") for run in runs)
    assert mixed.keys() == linux.keys()
    gap = max(np.abs(mixed[name] - linux[name]).max() for name in mixed)
    # The model may keep none of the rounds, so these compare the gradient steps.
    metrics = (json.loads((run / "metrics.json").read_bytes()) for run in runs)
    losses = np.array([each["exhibits"][0]["lines"]["map"] for each in metrics])[..., 1]
    print(f"The models differ by {gap:.1e}. The losses by round are {losses.tolist()}.")
    assert gap <= 1e-4
    assert len(set(losses[0])) == 1 + TRAINING["rounds"]
    np.testing.assert_allclose(*losses, rtol=0, atol=1e-4)
