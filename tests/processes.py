"""Looking at processes through /proc, and waiting for them."""

import time
from contextlib import suppress
from pathlib import Path

PATIENCE = 240  # seconds; only a failing test waits this long


def until(condition, *, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def proc_fields(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def is_running(pid):
    try:
        return proc_fields(pid)[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def children_of(parent):
    children = []
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            if int(proc_fields(entry.name)[1]) == parent:
                children.append(int(entry.name))
    return children
