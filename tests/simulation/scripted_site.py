"""A worker that does as each payload says: scripted_site.py NAME SITE_FOLDER."""

import os
import sys
import time
from pathlib import Path

from corneafed.common.activity import Activity
from corneafed.common.processes import end_with_parent
from corneafed.common.progress import silent
from corneafed.simulation.site_process import ACTIVITY, serve_site
from tests.processes import until


def scripted(name, progress=silent):
    def handle(payload):
        command, _, argument = payload.partition(b" ")
        match command:
            case b"raise":
                raise ValueError(f"patient {4700 + 11} is unreadable")
            case b"exit":
                sys.exit("out of luck")
            case b"sleep":
                time.sleep(float(argument))
            case b"await":
                with progress(f"{name} is reading", 7):
                    until(Path(argument.decode()).exists)
            case b"getenv":
                return os.environ[argument.decode()].encode()
            case b"name":
                return name.encode()
            case b"pid":
                return str(os.getpid()).encode()
        return payload[::-1]

    return handle


if __name__ == "__main__":
    end_with_parent()
    name, folder = sys.argv[1], Path(sys.argv[2])
    serve_site(lambda: scripted(name, Activity(folder / ACTIVITY)), folder)
