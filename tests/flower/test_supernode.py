"""A SuperNode carries nothing from one message to the next. This runs Flower's own functions."""

import pytest

from corneafed.flower import messages, runs, supernode

# isort: split
from flwr.common.constant import SubStatus
from flwr.supercore.fab import Fab
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree
from flwr.supercore.object_store.in_memory_object_store import InMemoryObjectStore
from flwr.supercore.run import Run, RunNotRunningException
from flwr.supernode.nodestate.in_memory_nodestate import InMemoryNodeState


@pytest.fixture
def state(monkeypatch):
    loop = supernode.node_loop
    monkeypatch.setattr(loop, "_pull_and_store_message", loop._pull_and_store_message)  # to undo
    supernode._forget_between_messages()
    made = InMemoryNodeState(InMemoryObjectStore())
    made.set_node_id(2)
    return made


def deliver(state, run_id, payload, *, stopped=False):
    """Have the node pull one request. If `stopped`, its run ends before the content arrives."""
    messages.send_as_server(run_id, task_id=1)
    (request,) = messages.requests(payload, [2])
    request.metadata.__dict__["_message_id"] = request.object_id
    objects, run = get_all_nested_objects(request), Run.create_empty(run_id)
    run.series_id = run_id

    def pull_object(run_id, object_id):
        if stopped:
            raise RunNotRunningException
        return objects[object_id].deflate()

    supernode.node_loop._pull_and_store_message(
        state=state,
        object_store=state.object_store,
        node_config={},
        receive=lambda: (request, get_object_tree(request)),
        get_run=lambda _: run,
        get_fab=lambda *_: Fab("", runs._empty_bundle(), {}),
        pull_object=pull_object,
        confirm_message_received=lambda *_: None,
        trusted_entities=None,
    )


def sizes(state):
    stores = vars(state) | vars(state.object_store)
    return {name: len(each) for name, each in stores.items() if isinstance(each, dict | set | list)}


def test_half_a_request_is_never_given_to_the_worker(state):
    deliver(state, 1, b"half", stopped=True)
    deliver(state, 2, b"whole")
    assert [task.run_id for task in state.get_tasks()] == [2]
    assert [each.metadata.run_id for each in state.get_messages_legacy()] == [2]


def test_a_node_is_no_larger_after_many_messages_and_runs(state):
    for number in range(100):
        deliver(state, 1 + number // 5, str(number).encode())
        (task,) = state.get_tasks()
        state.claim_task(task.task_id)
        state.finish_task(task.task_id, SubStatus.FAILED, "")
        if number == 9:
            early = sizes(state)
    assert sizes(state) == early
