"""The server of a simulated network, on a port of the system's choosing.

python -m simulation.relay STATE_FOLDER
"""

import sys
from pathlib import Path

from core.files import write_whole
from core.processes import end_with_parent
from server.service import serve
from server.state import ServerState

if __name__ == "__main__":
    end_with_parent()
    folder = Path(sys.argv[1])
    serve(ServerState(folder), None, lambda at: write_whole(folder / "address", str(at).encode()))
