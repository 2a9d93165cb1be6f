"""What the adapter assumes about Flower's internals. Run these first after an upgrade."""

import inspect
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from corneafed.common.errors import CorneafedError
from corneafed.flower import messages, polling, superlink, supernode, task_client
from corneafed.flower.endpoint import Endpoint

# isort: split
import flwr
from flwr.common import constant
from flwr.supercore.inflatable import inflatable_utils
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree
from flwr.supercore.object_store.in_memory_object_store import InMemoryObjectStore
from flwr.supercore.protobuf.client import ProtobufClient
from flwr.superlink.grid import HttpGrid
from flwr.supernode.main import create_app

from corneafed.client.app import client_app


def request(payload):
    messages.send_as_server(run_id=7, task_id=8)
    return messages.requests(payload, [9])[0]


def test_flower_is_the_version_that_the_adapter_was_written_against():
    assert flwr.__version__ == "1.42.0"


def test_importing_either_app_turns_telemetry_off_whatever_the_environment():
    environment = {**os.environ, "FLWR_TELEMETRY_ENABLED": "1", "FLWR_DISABLE_UPDATE_CHECK": "0"}
    environment["PYTHONPATH"] = str(Path(__file__).parents[2])
    for app in ("corneafed.client.app", "corneafed.server.app"):
        script = (
            f"import os, {app}; from flwr.supercore import telemetry, update_check;"
            "print(telemetry.FLWR_TELEMETRY_ENABLED,"
            " os.environ[update_check.FLWR_DISABLE_UPDATE_CHECK])"
        )
        switches = subprocess.check_output([sys.executable, "-P", "-c", script], env=environment)
        assert switches.split() == [b"0", b"1"]


def test_no_role_imports_the_sql_libraries():
    script = (
        "import sys, corneafed.flower.superlink, corneafed.flower.supernode, corneafed.flower.runs;"
        "print({'sqlalchemy', 'alembic'} & set(sys.modules))"
    )
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    loaded = subprocess.check_output([sys.executable, "-P", "-c", script], env=environment)
    assert loaded.strip() == b"set()"


def test_a_message_takes_its_sender_from_the_task_identity():
    metadata = request(b"").metadata
    assert (metadata.run_id, metadata.src_node_id) == (7, constant.SUPERLINK_NODE_ID)


def test_a_message_without_our_payload_is_refused_with_a_clear_error():
    message = request(b"")
    del message.content["payload"]
    with pytest.raises(CorneafedError, match="did not write"):
        messages.payload_of(message)


def test_a_large_payload_travels_in_chunks():
    parts = get_all_nested_objects(request(bytes(20_000_000))).values()
    assert max(len(part.deflate()) for part in parts) < 6_000_000


def test_the_reply_of_a_handler_that_raises_holds_none_of_its_text():
    def broken(payload):
        raise ValueError("patient 4711")

    reply = client_app(broken)(request(b""), messages.empty_context(7, 9))
    assert reply.has_error()
    assert b"patient" not in reply.deflate()
    assert b"ValueError" not in reply.deflate()


def test_an_object_that_is_not_there_yet_is_asked_for_again_promptly():
    asked_at = []

    def pull(object_id):
        asked_at.append(time.monotonic())
        if len(asked_at) == 1:
            raise inflatable_utils.ObjectUnavailableError(object_id)
        return b"content"

    polling.shorten_object_waits()
    assert inflatable_utils.pull_objects(["id"], pull) == {"id": b"content"}
    assert asked_at[1] - asked_at[0] < 0.7  # Flower's own wait is at least 0.8 s


def test_the_node_loop_uses_time_only_to_sleep():
    source = inspect.getsource(supernode.node_loop)
    assert re.findall(r"\btime\.(\w+)", source) == ["sleep"] * 3


def test_the_node_loop_pushes_replies_through_the_function_that_we_replace():
    loop = supernode.node_loop
    assert "_push_messages" in loop.start_client_internal.__code__.co_names
    parameters = inspect.signature(loop._push_messages).parameters
    assert list(parameters) == ["state", "object_store", "send", "push_object"]


def test_the_node_api_acquires_tasks_through_the_function_that_we_replace():
    assert create_app().state.runtime_handlers is supernode.runtime_handlers
    parameters = inspect.signature(supernode.runtime_handlers.acquire_task).parameters
    assert list(parameters) == ["request", "state"]


def test_nothing_is_deleted_from_the_store_while_a_tree_is_being_registered():
    locked_out = []

    class Store(InMemoryObjectStore):
        def preregister(self, run_id, object_tree):
            deleting = threading.Thread(target=self.delete, args=("anything",))
            deleting.start()
            deleting.join(0.05)
            locked_out.append(deleting.is_alive())
            return super().preregister(run_id, object_tree)

    store, message = Store(), request(b"")
    superlink._register_trees_atomically(store)
    assert message.object_id in store.preregister(7, get_object_tree(message))
    assert locked_out == [True]


def test_the_local_client_sets_every_field_of_flowers_own():
    with (
        ProtobufClient("http://127.0.0.1") as stock,
        task_client.LocalClient(Endpoint(1, "")) as ours,
    ):
        assert vars(ours).keys() == vars(stock).keys()


def test_a_grid_keeps_the_client_that_it_is_given():
    grid = HttpGrid(token="token")
    grid._client = client = object()
    assert grid._runtime_client is client


def test_a_lease_outlasts_several_heartbeats():
    lease = constant.HEARTBEAT_PATIENCE * constant.HEARTBEAT_DEFAULT_INTERVAL
    assert lease >= 4 * task_client._HEARTBEAT_SECONDS
