"""Flower's SuperLink, with the Fleet API alone on its public socket.

The stock command serves the Fleet, Control and Runtime APIs on one port, and runs the code in
submitted bundles. This one starts no SuperExec: `runs.open_run` supplies the ServerApp.
"""

import socket
import ssl
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from flwr.app import Message
from flwr.common.constant import HEARTBEAT_DEFAULT_INTERVAL, NOOP_ACCOUNT_NAME, NOOP_FLWR_AID
from flwr.proto.message_pb2 import ObjectTree
from flwr.server.superlink.linkstate import InMemoryLinkState
from flwr.supercore.object_store.in_memory_object_store import InMemoryObjectStore
from flwr.superlink.main import create_app
from flwr.superlink.routers.fleet import node_auth

from corneafed.common.activity import Step
from corneafed.federation.enrolment import Register
from corneafed.flower.fleet_auth import CLOCK_TOLERANCE, FleetAuth
from corneafed.flower.serving import serve, serve_locally


def run_superlink(
    public: socket.socket,
    tls: ssl.SSLContext,
    endpoint_file: Path,
    *,
    register: Callable[[], Register],
    steps: Callable[[], tuple[Step, ...]],
) -> None:
    """Serve the sites on the register's roster, until the process is told to end."""
    app = create_app()
    app.state.enable_supernode_auth = True  # otherwise a node may register itself
    node_auth.SYSTEM_TIME_TOLERANCE = CLOCK_TOLERANCE  # Flower allows a clock to be 5 s fast
    state = app.state.linkstate_factory.state()
    _register_trees_atomically(state.object_store)
    _readmit_at_once(state)
    _report_losses(state)

    def welcome(key: bytes) -> None:
        if state.get_node_id_by_public_key(key) is None:
            state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key, HEARTBEAT_DEFAULT_INTERVAL)

    def busy_since(key: bytes) -> int | None:
        owed = _owed(state, state.get_node_id_by_public_key(key))
        return (
            int(datetime.fromisoformat(owed[0].metadata.delivered_at).timestamp()) if owed else None
        )

    auth = FleetAuth(register, steps, welcome, busy_since)
    serve_locally(app, endpoint_file, auth.local)
    serve(app, public, auth.public, tls)


def _register_trees_atomically(store: InMemoryObjectStore) -> None:
    """Equal replies share objects, so deleting one while registering the next would lose it."""
    stock = store.preregister

    def preregister(run_id: int, object_tree: ObjectTree) -> list[str]:
        with store.lock_store:
            return stock(run_id, object_tree)

    store.preregister = preregister  # type: ignore[method-assign]


def _readmit_at_once(state: InMemoryLinkState) -> None:
    """Flower refuses a node that was killed, until its last heartbeat is a minute old."""
    stock = state.activate_node

    def activate_node(node_id: int, heartbeat_interval: float) -> bool:
        state.deactivate_node(node_id)
        return stock(node_id, heartbeat_interval)

    state.activate_node = activate_node  # type: ignore[method-assign]


def _report_losses(state: InMemoryLinkState) -> None:
    """A SuperNode only logs a message that it failed to receive or to answer.

    It handles one at a time, so when it asks for the next, whatever it still owes is lost.
    Deleting that gives the ServerApp an error in place of a wait without end.
    """
    uploads: dict[int, list[str]] = {}  # by node; each retry of a reply has its own session
    stock_store, stock_next = state.store_message_and_object_tree, state.get_message_ins

    def store(message: Message, object_tree: ObjectTree, session_id: str) -> tuple[bool, list[str]]:
        if message.metadata.reply_to_message_id:
            uploads.setdefault(message.metadata.src_node_id, []).append(session_id)
        return stock_store(message, object_tree, session_id)

    def next_messages(
        node_id: int, limit: int | None, *, run_id: int | None = None
    ) -> list[Message]:
        if state.acknowledge_node_heartbeat(node_id, HEARTBEAT_DEFAULT_INTERVAL):
            for session in uploads.pop(node_id, ()):
                upload = state._object_push_sessions.get(session)
                if upload and upload.pending_object_ids:
                    state._cleanup_push_session(session, cleanup_messages=True)
            for lost in (message.metadata.message_id for message in _owed(state, node_id)):
                if lost not in state._object_push_session_by_root:  # the ServerApp has sent it all
                    state.delete_messages({lost})
                    state.object_store.delete(lost)
        return stock_next(node_id, limit, run_id=run_id)

    state.store_message_and_object_tree = store  # type: ignore[method-assign]
    state.get_message_ins = next_messages  # type: ignore[method-assign]


def _owed(state: InMemoryLinkState, node_id: int | None) -> list[Message]:
    """The requests that a node has been handed, and has not answered."""
    with state.lock:
        return [
            message
            for message_id, message in state.message_ins_store.items()
            if message.metadata.dst_node_id == node_id
            and message.metadata.delivered_at
            and message_id not in state.message_ins_id_to_message_res_id
        ]
