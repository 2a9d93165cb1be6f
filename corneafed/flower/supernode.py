"""Flower's SuperNode in process isolation: it relays messages, and `worker` answers them.

Its fixed sleeps are replaced for the whole process (see `patches`), so a process can hold only one
SuperNode.
"""

import gc
import json
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from flwr.common.constant import ISOLATION_MODE_PROCESS, Status
from flwr.proto.runtime_pb2 import AcquireTaskRequest, AcquireTaskResponse, PushTaskOutputResponse
from flwr.supercore.object_store import ObjectStore, ObjectStoreFactory
from flwr.supercore.primitives.asymmetric import bytes_to_private_key
from flwr.supernode import start_client_internal as node_loop
from flwr.supernode.main import create_app
from flwr.supernode.nodestate import NodeState, NodeStateFactory
from flwr.supernode.nodestate.in_memory_nodestate import InMemoryNodeState
from flwr.supernode.servicer.runtime import runtime_handlers
from starlette.concurrency import run_in_threadpool

from corneafed.flower.endpoint import read_when_published
from corneafed.flower.lean_requests import make_lean
from corneafed.flower.patches import apply_patch
from corneafed.flower.polling import SHORTEST_WAIT, shorten_object_waits
from corneafed.flower.serving import serve_locally

_HOLD_SECONDS = 10  # well inside the worker's timeout
_LEASE_CHECK_SECONDS = 1.0  # a task also ends, unannounced, when its lease does


def run_supernode(route_file: Path, endpoint_file: Path) -> None:
    """Serve the worker's local API, and connect once `route_file` holds a `Route`."""
    _replace_sleeps()
    _forget_between_messages()
    states = NodeStateFactory(objectstore_factory=ObjectStoreFactory())
    states.state()  # made on first use, which two threads would race for
    app = create_app(states)
    make_lean(app)
    serve_locally(app, endpoint_file)
    gc.freeze()  # keeps the collection after each message cheap
    route = json.loads(read_when_published(route_file))
    private_key = bytes_to_private_key(route["key"].encode())
    node_loop.start_client_internal(
        state_factory=states,
        server_address=route["address"],
        node_config={},
        root_certificates=route["trust"].encode(),
        insecure=False,
        authentication_keys=(private_key, private_key.public_key()),
        isolation=ISOLATION_MODE_PROCESS,
        runtime_dependency_install=False,
    )


def _replace_sleeps() -> None:
    message_arrived, task_ended = threading.Event(), threading.Event()

    async def acquire_task(request: AcquireTaskRequest, state: NodeState) -> AcquireTaskResponse:
        if await run_in_threadpool(message_arrived.wait, _HOLD_SECONDS):
            return stock_acquire(request, state)
        return AcquireTaskResponse()

    def push_task_output(*arguments: Any) -> PushTaskOutputResponse:
        try:
            return stock_output(*arguments)
        finally:
            task_ended.set()

    def push_messages(
        state: NodeState, object_store: ObjectStore, send: Any, push_object: Any
    ) -> None:
        message_arrived.set()
        while state.get_tasks(statuses=[Status.PENDING, Status.STARTING, Status.RUNNING]):
            task_ended.wait(_LEASE_CHECK_SECONDS)
            task_ended.clear()
        message_arrived.clear()
        stock_push(state, object_store, send, push_object)
        gc.collect()  # httpx leaves each chunk that it carried in a reference cycle

    stock_acquire = apply_patch("runtime_handlers.acquire_task", runtime_handlers, acquire_task)
    stock_output = apply_patch(
        "runtime_handlers.push_task_output", runtime_handlers, push_task_output
    )
    stock_push = apply_patch("start_client_internal._push_messages", node_loop, push_messages)
    clock = SimpleNamespace(sleep=lambda _: time.sleep(SHORTEST_WAIT))
    apply_patch("start_client_internal.time", node_loop, clock)
    shorten_object_waits()


def _forget_between_messages() -> None:
    def pull_message(*, state: InMemoryNodeState, **options: Any) -> int | None:
        forget_messages(state)
        return stock(state=state, **options)

    stock = apply_patch("start_client_internal._pull_and_store_message", node_loop, pull_message)


def forget_messages(state: InMemoryNodeState) -> None:
    """Empty the state of all but the latest run. Between messages, none of it is in use."""
    state.delete_messages()
    state.object_store.clear()
    with state.lock_task_store, state._lock_object_push_sessions, state.lock_time_store:
        for store in (
            state.task_store,
            state.task_token_store,
            state.task_token_to_task_id,
            state._object_push_sessions,
            state._object_push_session_by_root,
            state.time_store,
        ):
            store.clear()
    with state.lock_run_store, state.lock_run_series_context_store:
        for run in list(state.run_store.values())[:-1]:
            state.run_store.pop(run.run_id)
            state.run_series_context_store.pop(run.series_id, None)
