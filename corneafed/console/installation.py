"""Which installation of corneafed a state folder's console is to run from: the last one opened.

An earlier one may still be running with no window. It sees that it is replaced, and ends.
"""

import sys
from contextlib import suppress

from corneafed.common.errors import InputError
from corneafed.common.files import read_file
from corneafed.common.stored import write_state
from corneafed.common.version import VERSION
from corneafed.console.folder import ConsoleFolder
from corneafed.console.log_on import set_start_at_log_on, starts_at_log_on

_FILE = "installation"
_THIS = f"{VERSION} {sys.prefix}".encode(errors="replace")


def is_current(folder: ConsoleFolder) -> bool:
    file = folder.own / _FILE
    return file.exists() and read_file(file) == _THIS


def make_current(folder: ConsoleFolder) -> None:
    if is_current(folder):
        return
    write_state(folder.own / _FILE, _THIS)
    if starts_at_log_on(folder.state):
        with suppress(InputError):  # it is then off, as the page shows
            set_start_at_log_on(folder.state, True)
