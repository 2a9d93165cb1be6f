"""The server of a simulated network, on a port of the system's choosing.

python -m corneafed.simulation.server_process STATE_FOLDER
"""

import sys
from pathlib import Path

from corneafed.common.files import write_atomic
from corneafed.common.processes import end_with_parent
from corneafed.server.service import serve
from corneafed.server.state import ServerState

if __name__ == "__main__":
    end_with_parent()
    folder = Path(sys.argv[1])
    serve(ServerState(folder), None, lambda at: write_atomic(folder / "address", str(at).encode()))
