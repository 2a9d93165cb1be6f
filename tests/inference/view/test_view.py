import http.client
import io
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from urllib.request import urlopen

import httpx
import pytest
from PIL import Image

from corneafed.evaluation.analyses.operating_point import OperatingThreshold
from corneafed.inference.exam import MAX_EXAM_BYTES
from corneafed.inference.view import routes
from corneafed.studies.model_origin import ModelOrigin
from corneafed.studies.registry import installed
from tests.inference.exams import INDICES
from tests.inference.view.driving import analyse, drop, fill, fragment, serving, settled

EXAM = b'--x\r\nContent-Disposition: form-data; name="kmax"\r\n\r\n55\r\n--x--\r\n'
MULTIPART = {"Content-Type": "multipart/form-data; boundary=x"}
CAUTIONS = {
    "keratoconus": "does not clear an eye",
    "esi": "own score, which is not a diagnosis",
    "staging": "A normal photograph does not rule out keratoconus",
    "progression": "no indication for cross-linking",
    "ulcer": "staining, not its cause",
}


def test_each_task_shows_what_predict_gives_and_asks_nothing_outside(tiny, browser_page):
    page, requested, faults = browser_page, [], []
    page.on("request", lambda request: requested.append(request.url))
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
            exam = tiny(task).exam()
            files = [path for each in exam.values() if isinstance(each, list) for path in each]
            fill(page, {"case": "Exam 7", "eye": row["eye"]} | exam, files=False)
            text = drop(page, files)
            if task == "progression":  # a lone elevation map could be the front's
                page.locator(".question").get_by_text("Back elevation").click()
                text = settled(page)
        job = ModelOrigin.load(loaded.folder).job_id
        identity = ["Exam 7", row["eye"], loaded.task.title, job]
        identity += [time.strftime("saved %Y-"), *(path.name for path in files)]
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
            assert all(each in page.inner_text("#result") for each in identity)
            assert page.is_visible("form") == (media == "screen")
            for width in (390, 1280):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert all(url.startswith((viewer.url, "data:", "blob:")) for url in requested)
        requested.clear()
    assert faults == []


def test_text_stays_text_and_an_answer_never_outlives_its_inputs(tiny, browser_page):
    page, loaded, markup = browser_page, tiny("keratoconus").load(), "<b id=x>bold"
    Image.effect_noise((48, 48), 500).save(noise := io.BytesIO(), "PNG")
    with serving(loaded) as viewer:
        page.goto(viewer.url)
        page.fill("[name=kmax]", markup)
        assert f"'{markup}' is not a number" in analyse(page)
        fill(page, INDICES)
        noise_file = {
            "name": f"{markup}.png",
            "mimeType": "image/png",
            "buffer": noise.getvalue(),
        }
        page.set_input_files("[name=sagittal]", noise_file)
        assert f"Sagittal map ({markup}.png): it is " in analyse(page)
        assert markup in page.text_content("#result")
        assert page.locator("#x").count() == 0
        page.evaluate("document.forms[0].dataset.limit = 10")
        assert "200 MB at most" in analyse(page)
        page.evaluate("document.forms[0].dataset.limit = 1e6")
        assert "Sagittal map" in analyse(page)
        page.get_by_label("Remove: Sagittal").click()
        assert page.inner_text("#result") == ""
        assert "Sagittal map" not in analyse(page)
        assert page.locator(".answers").count() == 1
        page.fill("[name=kmax]", "56")
        assert page.inner_text("#result") == ""
        page.get_by_text("New exam").click()
        assert "The exam is empty" in analyse(page)
    page.fill("[name=kmax]", "55")
    assert "has stopped" in analyse(page)


def test_a_class_that_the_model_was_not_trained_on_is_named(tiny):
    loaded = tiny("keratoconus").load()
    answer, (target,) = loaded.examine(INDICES), loaded.model.targets
    assert "never answer" not in fragment(loaded, answer)
    two = target.model_copy(update={"classes": {"normal": "", "keratoconus": ""}})
    shown = fragment(loaded, answer, targets=(two,))
    assert "never answer <b>suspect</b>" in shown


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({}, 200),
        ({"path": "/exam"}, 403),
        ({"path": "/wrong/exam"}, 403),
        ({"path": "/{secret}"}, 403),
        ({"path": "/{secret}/exam/"}, 403),
        ({"path": "/{secret}/view.js"}, 403),
        ({"headers": {"Host": "another.example"}}, 400),
        ({"headers": {"Host": "127.0.0.1:1"}}, 403),
        ({"headers": {"Transfer-Encoding": "chunked"}, "body": b"0\r\n\r\n"}, 403),
        ({"headers": {"Origin": "http://another.example"}}, 403),
        ({"headers": {"Origin": "null"}}, 403),
        ({"headers": {"Content-Length": str(2 * MAX_EXAM_BYTES)}, "body": b""}, 413),
        ({"body": b"junk"}, 422),
        ({"body": EXAM + b"after the end"}, 422),
        ({"body": EXAM[:-10]}, 422),
        ({"body": EXAM.replace(b"Content-", b"\0 ")}, 422),
        ({"body": EXAM.replace(b"name=", b"other=")}, 422),
        ({"body": EXAM.replace(b"55", b"5" * 70_000)}, 422),
    ],
)
def test_only_a_whole_exam_from_the_page_itself_is_answered(tiny, change, status, capfd, caplog):
    with serving(tiny("keratoconus").load()) as viewer:
        assert viewer.server_address[0] == "127.0.0.1"
        sent = {"path": "/{secret}/exam", "body": EXAM, "headers": {}} | change
        connection = http.client.HTTPConnection(viewer.host)
        capfd.readouterr()
        path = sent["path"].format(secret=viewer.secret)
        connection.request("POST", path, sent["body"], MULTIPART | sent["headers"])
        reply = connection.getresponse()
        assert (reply.status, reply.getheader("Cache-Control")) == (status, "no-store")
        assert reply.getheader("X-Content-Type-Options") == "nosniff"
        assert reply.getheader("Content-Security-Policy").startswith("default-src 'none'")
        connection.close()
    assert (capfd.readouterr(), caplog.text) == (("", ""), "")


def test_exams_are_examined_one_at_a_time(tiny, monkeypatch):
    examine, busy = routes.examine, threading.Lock()

    def alone(*arguments):
        assert busy.acquire(blocking=False)
        time.sleep(0.1)
        result = examine(*arguments)
        busy.release()
        return result

    monkeypatch.setattr(routes, "examine", alone)
    with serving(tiny("keratoconus").load()) as viewer, ThreadPoolExecutor() as pool:
        options = {"content": EXAM, "headers": MULTIPART, "trust_env": False, "timeout": 60}
        replies = [pool.submit(httpx.post, f"{viewer.url}exam", **options) for _ in range(3)]
        assert [reply.result().status_code for reply in replies] == [200] * 3


def test_a_large_upload_leaves_nothing_on_disk(tiny, tmp_path, monkeypatch):
    Image.effect_noise((1500, 1500), 500).save(image := io.BytesIO(), "PNG")
    with serving(tiny("keratoconus").load()) as viewer:
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        files = {"sagittal": ("map.png", image.getvalue())}
        reply = httpx.post(f"{viewer.url}exam", files=files, trust_env=False, timeout=60)
        assert (reply.status_code, list(tmp_path.iterdir())) == (200, [])


def test_a_stalled_upload_does_not_hold_up_shutdown_and_the_port_is_freed(tiny, caplog):
    loaded = tiny("esi").load()
    with serving(loaded) as viewer, closing(http.client.HTTPConnection(viewer.host)) as stalled:
        headers = MULTIPART | {"Content-Length": "1000"}
        stalled.request("POST", f"/{viewer.secret}/exam", EXAM, headers)
        assert httpx.get(viewer.url, trust_env=False).status_code == 200
        start = time.monotonic()
        viewer.shutdown()
        assert time.monotonic() - start < 10
    loaded.viewer(port=viewer.server_address[1]).shutdown()
    assert caplog.text == ""


@pytest.mark.skipif(sys.platform == "win32", reason="it sends Ctrl+C as a signal")
def test_the_command_prints_its_address_and_stops_cleanly(tiny):
    command = [sys.executable, "-m", "corneafed", "view", tiny("esi").run, "--no-browser"]
    # A background job, as in CI, inherits SIG_IGN for Ctrl+C.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, preexec_fn=restore_sigint) as process:
        try:
            (url,) = re.findall(r"http://\S+", process.stdout.readline())
            with urlopen(url) as reply:
                assert b"Ectasia Screening Index" in reply.read()
            process.send_signal(signal.SIGINT)
            assert (process.wait(30), process.stderr.read()) == (0, "")
        finally:
            process.kill()


def test_a_port_in_use_is_named(tiny, cli):
    with tiny("esi").load().viewer() as taken:
        status, text = cli("view", tiny("esi").run, "--port", taken.server_address[1])
    assert (status, "cannot be used" in text) == (2, True)
