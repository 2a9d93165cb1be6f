import http.client
import io
import json
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from urllib.request import urlopen

import pytest
from PIL import Image

from corneafed.data.form import Choice, Files
from corneafed.evaluation.analyses.operating_point import OperatingThreshold
from corneafed.inference.exam import MAX_EXAM_BYTES, Exam
from corneafed.inference.view.page import result
from corneafed.studies.registry import installed

EXAM = json.dumps({"files": [], "cells": {"kmax": "55"}}).encode() + b"\n"
CAUTIONS = {
    "keratoconus": "does not clear an eye",
    "esi": "own score, which is not a diagnosis",
    "staging": "A normal photograph does not rule out keratoconus",
    "progression": "no indication for cross-linking",
    "ulcer": "staining, not its cause",
}


@contextmanager
def serving(loaded):
    with loaded.viewer() as viewer:
        threading.Thread(target=viewer.serve_forever, args=[0.01]).start()
        try:
            yield viewer
        finally:
            viewer.shutdown()


def fill(page, form, exam):
    for field in (field for field in form if field.column in exam):
        place, value = page.locator(f"[name={field.column}]"), exam[field.column]
        if isinstance(field, Files):
            place.set_input_files(value)
        else:
            (place.select_option if isinstance(field, Choice) else place.fill)(value)


def analyse(page):
    page.get_by_text("Analyse", exact=True).click()
    page.wait_for_selector(".answers, .problem")
    return page.inner_text("#result")


def test_each_task_shows_what_predict_gives_and_asks_nothing_outside(tiny, browser_page):
    page, asked, faults = browser_page, [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    for task in installed():
        loaded = tiny(task).load()
        flags = {
            each.name: OperatingThreshold(sensitivity=0.95, threshold=0.1)
            for each in loaded.model.targets
        }
        loaded.model = loaded.model.model_copy(update={"flags": flags})
        row = loaded.predict(tiny(task).site).rows[0]
        with serving(loaded) as viewer:
            page.emulate_media(media="screen")
            page.goto(viewer.url)
            fill(page, loaded.task.form, tiny(task).exam())
            text = analyse(page)
        cells = page.locator("[data-cell]").all()
        shown = {each.get_attribute("data-cell"): each.text_content() for each in cells}
        assert shown.keys() >= {*flags, *(f"{name}_flag" for name in flags)}
        for column, cell in shown.items():
            if isinstance(row[column], str):
                assert cell == row[column]
            else:
                scale = 100 if cell.endswith("%") else 1
                assert float(cell.strip("<>%")) == pytest.approx(
                    scale * row[column], abs=scale / 99 + 0.05
                )
        assert all(member.replace("_", " ") in text for member in loaded.model.members)
        assert page.locator(".maps img").first.evaluate("it => it.decode().then(() => it.width)")
        for media in ("screen", "print"):
            page.emulate_media(media=media)
            words = page.inner_text("body")
            assert all(each in words for each in ("research use", "synthetic", CAUTIONS[task]))
            assert page.is_visible("form") == (media == "screen")
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert all(url.startswith((viewer.url, "data:", "blob:")) for url in asked)
        asked.clear()
    assert faults == []


def test_text_stays_text_and_an_answer_never_outlives_its_inputs(tiny, browser_page):
    page, loaded, markup = browser_page, tiny("keratoconus").load(), "<b id=x>bold"
    Image.effect_noise((48, 48), 500).save(noise := io.BytesIO(), "PNG")
    with serving(loaded) as viewer:
        page.goto(viewer.url)
        page.fill("[name=kmax]", markup)
        assert f"'{markup}' is not a number" in analyse(page)
        page.fill("[name=kmax]", "55")
        odd = {
            "name": f"{markup}.png",
            "mimeType": "image/png",
            "buffer": noise.getvalue(),
        }
        page.set_input_files("[name=sagittal]", odd)
        assert "Unfamiliar input: sagittal" in analyse(page)
        assert markup in page.text_content("#result")
        assert page.locator("#x").count() == 0
        page.evaluate("document.forms[0].dataset.limit = 10")
        assert "200 MB at most" in analyse(page)
        page.evaluate("document.forms[0].dataset.limit = 1e6")
        assert "Members" in analyse(page)
        page.get_by_label("Remove: Sagittal").click()
        assert page.locator(".answers").count() == 0
        assert "Unfamiliar" not in analyse(page)
        page.get_by_text("New exam").click()
        assert "The exam is empty" in analyse(page)
    page.fill("[name=kmax]", "55")
    assert "has stopped" in analyse(page)


def test_a_class_that_the_model_was_not_taught_is_named(tiny):
    loaded = tiny("keratoconus").load()
    answer, (target,) = loaded.examine({"kmax": 60}), loaded.model.targets
    assert "never answer" not in result(loaded.model, Exam({}, {}), answer)
    two = target.model_copy(update={"classes": {"normal": "", "keratoconus": ""}})
    shown = result(loaded.model.model_copy(update={"targets": (two,)}), Exam({}, {}), answer)
    assert "never answer <b>suspect</b>" in shown


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({}, 200),
        ({"path": "/exam"}, 403),
        ({"path": "/wrong/exam"}, 403),
        ({"headers": {"Host": "another.example"}}, 403),
        ({"headers": {"Origin": "http://another.example"}}, 403),
        ({"headers": {"Origin": "null"}}, 403),
        ({"headers": {"Content-Length": str(2 * MAX_EXAM_BYTES)}, "body": b""}, 413),
        ({"body": b"junk"}, 422),
        ({"body": EXAM + b"more than was listed"}, 422),
    ],
)
def test_only_a_whole_exam_from_the_page_itself_is_answered(tiny, change, status, capfd):
    with serving(tiny("keratoconus").load()) as viewer:
        assert viewer.server_address[0] == "127.0.0.1"
        sent = {"path": f"/{viewer.secret}/exam", "body": EXAM, "headers": {}} | change
        connection = http.client.HTTPConnection(viewer.host)
        capfd.readouterr()
        connection.request("POST", sent["path"], sent["body"], sent["headers"])
        reply = connection.getresponse()
        assert (reply.status, reply.getheader("Cache-Control")) == (status, "no-store")
        connection.close()
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(sys.platform == "win32", reason="it sends Ctrl+C as a signal")
def test_the_command_prints_its_address_and_stops_cleanly(tiny):
    command = [sys.executable, "-m", "corneafed", "view", tiny("esi").run, "--no-browser"]
    # A background job, as in CI, inherits an order to ignore Ctrl+C.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        try:
            (url,) = re.findall(r"http://\S+", process.stdout.readline())
            with urlopen(url) as reply:
                assert b"Ectasia Screening Index" in reply.read()
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
        finally:
            process.kill()


def test_a_port_in_use_is_named(tiny, cli):
    with tiny("esi").load().viewer() as taken:
        status, text = cli("view", tiny("esi").run, "--port", taken.server_address[1])
    assert (status, "cannot be used" in text) == (2, True)
