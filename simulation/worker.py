"""A simulated site's worker process.

python -m simulation.worker SITE_FILE ENDPOINT_FILE
"""

import sys
from collections.abc import Callable
from pathlib import Path

from client.app import client_app
from core.federation.flower.endpoint import Endpoint
from core.federation.flower.worker import run_worker
from core.federation.transport import Handler
from simulation.processes import end_with_parent


def serve_site(open_site: Callable[[], Handler], endpoint_file: Path) -> None:
    end_with_parent()  # first, since opening a site can take minutes
    run_worker(client_app(open_site()), Endpoint.wait_for(endpoint_file))


if __name__ == "__main__":
    from simulation.site import SimulatedSite

    site_file, endpoint_file = map(Path, sys.argv[1:])
    serve_site(lambda: SimulatedSite.load(site_file).open(), endpoint_file)
