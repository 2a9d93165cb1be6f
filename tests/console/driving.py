"""A console in a process of its own, and a person at its page.

With CORNEAFED_SCREENS set to a folder, each screen that is looked at is saved there.
"""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

from tests.deployment.rig import Running
from tests.processes import PATIENCE, children_of, is_running, until

_LAPTOP, _PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 700}
_FOCUSED = """() => {
  const each = document.activeElement;
  return each === document.body ? "" : (each.labels?.[0] ?? each).innerText;
}"""
_UNLABELLED = """() => [...document.querySelectorAll("input:not([type=hidden]), select, textarea")]
  .filter((each) => !each.labels.length).map((each) => each.name)"""


class Desk:
    """One machine. With `keyboard`, its person never uses the mouse."""

    def __init__(self, browser, home, name, *, keyboard=False):
        self.home, self.state, self.name, self._keyboard = home, home / "state", name, keyboard
        home.mkdir()
        self.page = browser.new_context(viewport=_LAPTOP).new_page()
        self.page.set_default_timeout(PATIENCE * 1000)
        self.faults = []
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("dialog", lambda dialog: self.faults.append(dialog))
        self.page.on("response", lambda r: r.status >= 500 and self.faults.append(r.url))
        self.start()

    def start(self):
        variables = {"HOME": str(self.home), "CORNEAFED_CACHE": "", "OMP_NUM_THREADS": "1"}
        self.console = Running("console", "--state", self.state, "--no-browser", **variables)

    def open(self):
        self.console.says("The page is at")
        self.url = re.search(r"http://\S+", self.console.output)[0]
        self.page.goto(self.url)

    def cut_power(self):
        """Kill the console, and all that it started."""
        started = children_of(self.console.process.pid)
        self.console.kill()
        for pid in started:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        until(lambda: not any(map(is_running, started)))

    def close(self):
        (self.state / "console" / "service.ticket").unlink(missing_ok=True)
        self.cut_power()

    def sees(self, text):
        self.page.get_by_text(text).locator("visible=true").first.wait_for()

    def click(self, label):
        control = self.page.locator("a, button, summary").filter(has_text=label)
        control.locator("visible=true").first.wait_for()
        if self._keyboard:
            self._tab_to(label)
            self.page.keyboard.press("Enter")
        else:
            control.locator("visible=true").first.click()

    def go(self, label):
        """Click what leads to another page."""
        with self.page.expect_navigation():
            self.click(label)

    def tick(self, label):
        if self._keyboard:
            self._tab_to(label)
            self.page.keyboard.press("Space")
        else:
            self.page.get_by_label(label).check()

    def fill(self, label, text):
        if self._keyboard:
            self._tab_to(label)
            self.page.keyboard.press("Control+A")
            self.page.keyboard.type(text)
        else:
            self.page.get_by_label(label).locator("visible=true").first.fill(text)

    def choose_file(self, label, path):
        with self.page.expect_file_chooser() as chooser:
            self.tick(label) if self._keyboard else self.page.get_by_label(label).click()
        chooser.value.set_files(path)

    def popup(self, label):
        with self.page.context.expect_page() as opened:
            self.click(label)
        opened.value.set_default_timeout(PATIENCE * 1000)
        return opened.value

    def look(self, screen):
        """Check that the screen fits a laptop and a phone, and that its fields have labels."""
        assert not self.page.evaluate(_UNLABELLED)
        for width, size in (("phone", _PHONE), ("laptop", _LAPTOP)):
            self.page.set_viewport_size(size)
            assert self.page.evaluate("document.documentElement.scrollWidth") <= size["width"]
            if folder := os.environ.get("CORNEAFED_SCREENS"):
                self.page.screenshot(path=Path(folder, f"{screen}-{width}.png"), full_page=True)

    def _tab_to(self, label):
        for _ in range(200):
            if label in self.page.evaluate(_FOCUSED):
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"the keyboard does not reach {label}")
