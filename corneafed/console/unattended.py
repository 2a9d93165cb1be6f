"""The console as it starts at log-on: with no window, and no page until a job arrives.

python -m corneafed.console.unattended STATE
"""

import sys
import traceback
import webbrowser
from pathlib import Path

from corneafed.common.errors import CorneafedError
from corneafed.common.stored import now, write_state
from corneafed.console.folder import ConsoleFolder


def run(state: Path) -> None:
    try:
        from corneafed.console.app import open_console, running_console

        if not running_console(state):
            with open_console(state, call_for_person=webbrowser.open) as web:
                web.serve_forever()
    except Exception as error:  # there is no terminal, so a file tells the person
        cause = str(error) if isinstance(error, CorneafedError) else traceback.format_exc()
        note = ConsoleFolder(state).own / "log-on-failure.txt"
        text = f"{now()}  corneafed could not start at log-on.\n{cause}\n"
        write_state(note, text.encode(errors="replace"))
        webbrowser.open(str(note))
        raise


if __name__ == "__main__":
    run(Path(sys.argv[1]))
