"""Flower's SuperLink, with only the Fleet API and the join route on its public socket.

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
from starlette.requests import Request
from starlette.types import ASGIApp

from corneafed.common.activity import Step
from corneafed.federation.enrolment import Register
from corneafed.flower.fleet_auth import CLOCK_TOLERANCE, FleetAuth, node_key
from corneafed.flower.join_route import JOIN, JoinRoute, ReceiveRequest
from corneafed.flower.lean_requests import make_lean, run_at_once
from corneafed.flower.long_polls import ANSWERED, PULL_MESSAGES, LongPolls
from corneafed.flower.patches import apply_patch
from corneafed.flower.serving import serve, serve_locally


def run_superlink(
    public: socket.socket,
    tls: ssl.SSLContext,
    endpoint_file: Path,
    *,
    register: Callable[[], Register],
    steps: Callable[[], tuple[Step, ...]],
    receive: ReceiveRequest,
) -> None:
    """Serve the sites on the register's roster, until the process is told to end."""
    app = create_app()
    apply_patch("app.state.enable_supernode_auth", app.state, True)
    apply_patch("node_auth.SYSTEM_TIME_TOLERANCE", node_auth, CLOCK_TOLERANCE)
    apply_patch("node_auth.run_in_threadpool", node_auth, run_at_once)
    make_lean(app)
    state = app.state.linkstate_factory.state()
    _register_trees_atomically(state.object_store)
    _readmit_at_once(state)
    _report_losses(state)

    def register_node(key: bytes) -> None:
        if state.get_node_id_by_public_key(key) is None:
            state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key, HEARTBEAT_DEFAULT_INTERVAL)

    def busy_since(key: bytes) -> int | None:
        unanswered = _unanswered(state, state.get_node_id_by_public_key(key))
        return (
            int(datetime.fromisoformat(unanswered[0].metadata.delivered_at).timestamp())
            if unanswered
            else None
        )

    auth = FleetAuth(register, steps, register_node, busy_since)
    join = JoinRoute(register, receive)
    polls = LongPolls(state)

    def intercept(request: Request) -> ASGIApp | None:
        path = request.scope["path"]
        if (request.method, path) == ("POST", JOIN):
            return join
        if response := auth.public(request):
            return response
        return polls.for_node(node_key(request), app) if path == PULL_MESSAGES else None

    def intercept_locally(request: Request) -> ASGIApp | None:
        return polls.for_server_app if request.scope["path"] == ANSWERED else auth.local(request)

    serve_locally(app, endpoint_file, intercept_locally)
    serve(app, public, intercept, tls)


def _register_trees_atomically(store: InMemoryObjectStore) -> None:
    def preregister(run_id: int, object_tree: ObjectTree) -> list[str]:
        with store.lock_store:
            return stock(run_id, object_tree)

    stock = apply_patch("InMemoryObjectStore.preregister", store, preregister)


def _readmit_at_once(state: InMemoryLinkState) -> None:
    def activate_node(node_id: int, heartbeat_interval: float) -> bool:
        state.deactivate_node(node_id)
        return stock(node_id, heartbeat_interval)

    stock = apply_patch("InMemoryLinkState.activate_node", state, activate_node)


def _report_losses(state: InMemoryLinkState) -> None:
    """A node handles one message at a time, so on its next poll any unanswered one is lost.

    Deleting that message gives the ServerApp an error instead of an endless wait.
    """
    uploads: dict[int, list[str]] = {}  # by node; each retry of a reply has its own session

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
            for lost in (message.metadata.message_id for message in _unanswered(state, node_id)):
                if lost not in state._object_push_session_by_root:  # the ServerApp has sent it all
                    state.delete_messages({lost})
                    state.object_store.delete(lost)
        return stock_next(node_id, limit, run_id=run_id)

    stock_store = apply_patch("InMemoryLinkState.store_message_and_object_tree", state, store)
    stock_next = apply_patch("InMemoryLinkState.get_message_ins", state, next_messages)


def _unanswered(state: InMemoryLinkState, node_id: int | None) -> list[Message]:
    """Return the requests that were delivered to a node and have no reply."""
    with state.lock:
        return [
            message
            for message_id, message in state.message_ins_store.items()
            if message.metadata.dst_node_id == node_id
            and message.metadata.delivered_at
            and message_id not in state.message_ins_id_to_message_res_id
        ]
