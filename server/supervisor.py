"""Runs the server's current job in a child process, which a stop can end at any moment.

A job writes every file atomically and can be replayed, so stopping it is killing it.
"""

import logging
import time
from collections import Counter
from typing import NoReturn

from corneafed.common.errors import CorneafedError
from corneafed.common.processes import ChildProcesses
from corneafed.flower.endpoint import Endpoint
from corneafed.flower.runs import stop_runs
from corneafed.server.state import ServerState

logger = logging.getLogger(__name__)

_POLL_SECONDS, _RESTART_SECONDS = 0.1, 1.0
_MOST_CRASHES = 3  # not one: a signal that ends the server may reach the job first


def supervise(state: ServerState) -> NoReturn:
    """Keep a process running for the current job, whichever that is."""
    crashes: Counter[str] = Counter()
    while True:
        try:
            if (job := state.current_job()) and (crash := _run(state, job)):
                crashes[job] += 1
                logger.warning("%s", crash)
                if crashes[job] >= _MOST_CRASHES:
                    from corneafed.server.job_store import JobStore

                    del crashes[job]
                    JobStore(state).end(job, stopped_by=crash)
                time.sleep(_RESTART_SECONDS)
        except (CorneafedError, OSError) as error:  # such as a full disk, which may pass
            logger.warning("The job could not be run: %s", error)
            time.sleep(10 * _RESTART_SECONDS)
        time.sleep(_POLL_SECONDS)


def _run(state: ServerState, job: str) -> str | None:
    """Run the job until it ends or is stopped. If its process crashes, return how."""
    with ChildProcesses() as children:
        arguments = ("-m", "corneafed.server.job_runner", state.folder.absolute(), job)
        children.start("The job's process", arguments, state.folder / "job.log", {})
        (child,) = children.started
        while (status := child.process.poll()) is None and state.current_job() == job:
            time.sleep(_POLL_SECONDS)
    # Or a site would go on waiting for the rest of a half-sent request.
    stop_runs(Endpoint.wait_for(state.endpoint_file))
    return child.exit_message() if status else None
