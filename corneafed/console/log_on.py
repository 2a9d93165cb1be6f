"""Starts a state folder's console when its user logs on to Windows. It needs no administrator."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from corneafed.common.errors import InputError

_RUN = r"Software\Microsoft\Windows\CurrentVersion\Run"
_TASK_MANAGER = r"Software\Microsoft\Windows\CurrentVersion\Explorer\StartupApproved\Run"
_LONGEST_COMMAND = 259  # Windows silently skips a longer one


def starts_at_log_on(state: Path) -> bool | None:
    """Return whether the console does, or None on a system other than Windows."""
    if sys.platform != "win32":
        return None
    import winreg

    values = {}
    for path in (_RUN, _TASK_MANAGER):
        with suppress(FileNotFoundError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, path) as key:
            values[path] = winreg.QueryValueEx(key, _name(state))[0]
    disabled = _TASK_MANAGER in values and values[_TASK_MANAGER][0] % 2
    return _RUN in values and not disabled


def set_start_at_log_on(state: Path, wanted: bool) -> None:
    """Have this installation open the console at log-on, or undo that."""
    if sys.platform != "win32":
        raise InputError("Only Windows can start the console at log-on.")
    import winreg

    for path in (_RUN, _TASK_MANAGER):
        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, path) as key, suppress(FileNotFoundError):
            winreg.DeleteValue(key, _name(state))
    if wanted:
        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, _RUN) as key:
            winreg.SetValueEx(key, _name(state), 0, winreg.REG_SZ, log_on_command(state))


def log_on_command(state: Path) -> str:
    """Return the command line that opens the console with no window."""
    python = Path(sys.executable).with_name("pythonw.exe")
    words = (python, "-P", "-m", "corneafed.console.unattended", state.absolute())
    if len(command := subprocess.list2cmdline(words)) > _LONGEST_COMMAND:
        raise InputError(
            f"Windows cannot start corneafed at log-on from {python.parent}: the path is "
            f"{len(command) - _LONGEST_COMMAND} characters too long. Move it to a shorter one."
        )
    return command


def _name(state: Path) -> str:
    return f"corneafed {os.path.normcase(state.absolute())}"
