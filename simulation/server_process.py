"""The server of a simulated network, on a port of the system's choosing."""

from pathlib import Path

from corneafed.common.files import write_atomic
from corneafed.server.service import serve
from corneafed.server.state import ServerState


def main(folder: Path) -> None:
    serve(ServerState(folder), None, lambda at: write_atomic(folder / "address", str(at).encode()))
