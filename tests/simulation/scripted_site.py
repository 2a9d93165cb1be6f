"""A worker that does as each payload says: scripted_site.py NAME SITE_FOLDER."""

import os
import sys
import time
from pathlib import Path

from simulation.worker import serve_site


def scripted(name):
    def handle(payload):
        command, _, argument = payload.partition(b" ")
        match command:
            case b"raise":
                raise ValueError(f"patient {4700 + 11} is unreadable")
            case b"exit":
                sys.exit("out of luck")
            case b"sleep":
                time.sleep(float(argument))
            case b"getenv":
                return os.environ[argument.decode()].encode()
            case b"name":
                return name.encode()
            case b"pid":
                return str(os.getpid()).encode()
        return payload[::-1]

    return handle


if __name__ == "__main__":
    serve_site(lambda: scripted(sys.argv[1]), Path(sys.argv[2]))
