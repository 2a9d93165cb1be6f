"""A newly opened installation takes over from one that still runs."""

import sys
import threading

import pytest

from corneafed.common.errors import InputError
from corneafed.console import installation
from corneafed.console.app import open_console, running_console
from corneafed.console.folder import ConsoleFolder
from corneafed.console.log_on import log_on_command
from tests.processes import PATIENCE


def test_a_console_ends_when_another_installation_is_opened(tmp_path):
    with open_console(tmp_path) as web:
        (serving := threading.Thread(target=web.serve_forever, daemon=True)).start()
        assert running_console(tmp_path) == web.url
        with pytest.MonkeyPatch.context() as newer:
            newer.setattr(installation, "_THIS", b"a newer one")
            assert running_console(tmp_path) is None
        (ConsoleFolder(tmp_path).own / "installation").write_bytes(b"a newer one")
        serving.join(PATIENCE)
        assert not serving.is_alive()


def test_a_log_on_command_that_windows_would_skip_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", "/new bundle/python.exe")
    assert 'pythonw.exe" -P -m corneafed.console.unattended' in log_on_command(tmp_path)
    with pytest.raises(InputError, match="characters too long"):
        log_on_command(tmp_path / ("long" * 50))
