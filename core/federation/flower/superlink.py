"""Flower's SuperLink, with the Fleet API alone on its public socket.

The stock command serves the Fleet, Control and Runtime APIs on one port, and runs the code in
submitted bundles. This one starts no SuperExec: `runs.open_run` supplies the ServerApp.
"""

import socket
from collections.abc import Iterable
from pathlib import Path

from flwr.common.constant import HEARTBEAT_DEFAULT_INTERVAL, NOOP_ACCOUNT_NAME, NOOP_FLWR_AID
from flwr.proto.message_pb2 import ObjectTree
from flwr.supercore.object_store.in_memory_object_store import InMemoryObjectStore
from flwr.superlink.main import create_app
from starlette.requests import Request

from core.federation.flower.serving import serve, serve_locally


def run_superlink(
    public: socket.socket,
    certificate: Path,
    key: Path,
    admitted: Iterable[bytes],
    endpoint_file: Path,
) -> None:
    """Serve the nodes whose public keys are `admitted`, until the process ends."""
    app = create_app()
    app.state.enable_supernode_auth = True  # otherwise a node may register itself
    state = app.state.linkstate_factory.state()
    _register_trees_atomically(state.object_store)
    for node_key in admitted:
        state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, node_key, HEARTBEAT_DEFAULT_INTERVAL)
    serve_locally(app, endpoint_file)
    serve(app, public, _is_for_fleet, certificate, key)


def _is_for_fleet(request: Request) -> bool:
    return request.scope["path"].startswith("/v1/fleet/")


def _register_trees_atomically(store: InMemoryObjectStore) -> None:
    """Equal replies share objects, so deleting one while registering the next would lose it."""
    stock = store.preregister

    def preregister(run_id: int, object_tree: ObjectTree) -> list[str]:
        with store.lock_store:
            return stock(run_id, object_tree)

    store.preregister = preregister  # type: ignore[method-assign]
