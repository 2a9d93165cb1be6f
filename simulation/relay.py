"""The SuperLink and SuperNode processes of `network`, which lays out their folders.

python -m simulation.relay superlink|supernode FOLDER
"""

import socket
import sys
from pathlib import Path

from core.federation.flower.endpoint import LOOPBACK, publish, read_when_published
from simulation.processes import end_with_parent


def superlink(folder: Path) -> None:
    from core.federation.flower.superlink import run_superlink

    public = socket.create_server((LOOPBACK, 0))
    publish(folder / "address", f"{LOOPBACK}:{public.getsockname()[1]}".encode())
    run_superlink(
        public,
        certificate=folder / "certificate.pem",
        key=folder / "key.pem",
        admitted=[file.read_bytes() for file in folder.glob("*.pub")],
        endpoint_file=folder / "endpoint.json",
    )


def supernode(folder: Path) -> None:
    from core.federation.flower.supernode import run_supernode

    run_supernode(
        read_when_published(folder.parent / "superlink" / "address").decode(),
        authority=(folder.parent / "authority.pem").read_bytes(),
        key=(folder / "key.pem").read_bytes(),
        endpoint_file=folder / "endpoint.json",
    )


if __name__ == "__main__":
    end_with_parent()
    role, folder = sys.argv[1:]
    {"superlink": superlink, "supernode": supernode}[role](Path(folder))
