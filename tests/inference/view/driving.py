"""Uses the view page as a person would."""

import base64
import threading
from contextlib import contextmanager

from corneafed.inference.exam import Exam
from corneafed.inference.view import page as pages

_SETTLED = ".answers, .problem, .question"
_TRANSFER = """files => {
  const transfer = new DataTransfer();
  for (const [name, content] of files) {
    transfer.items.add(new File([Uint8Array.from(atob(content), c => c.charCodeAt(0))], name));
  }
  return transfer;
}"""


@contextmanager
def serving(loaded, port=0):
    with loaded.viewer(port=port) as viewer:
        threading.Thread(target=viewer.serve_forever).start()
        try:
            yield viewer
        finally:
            viewer.shutdown()


def fill(page, exam, *, files=True):
    for column, value in exam.items():
        control = page.locator(f"[name={column}]")
        if not isinstance(value, list):
            (control.select_option if column in ("eye", "sex") else control.fill)(value)
        elif files:
            control.set_input_files(value)


def settled(page):
    page.wait_for_selector(_SETTLED)
    return page.inner_text("#result")


def analyse(page):
    page.get_by_text("Analyse", exact=True).click()
    return settled(page)


def release(page, paths, over="#panel"):
    files = [(path.name, base64.b64encode(path.read_bytes()).decode()) for path in paths]
    page.dispatch_event(over, "drop", {"dataTransfer": page.evaluate_handle(_TRANSFER, files)})


def drop(page, paths, over="#panel"):
    release(page, paths, over)
    return settled(page)


def fragment(loaded, result, **changes):
    """The HTML of a result, as if the model had `changes`."""
    label = pages.ModelLabel.of(loaded.model, loaded.folder)
    return pages.result(loaded.model.model_copy(update=changes), label, Exam({}, {}), result)
