"""Every change that corneafed makes to Flower's internals, and the reason for each.

The replacements live in the modules that use them, and all are applied through `apply_patch`.
This module imports nothing from Flower, so a process loads only the parts that it patches.
"""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from corneafed.common.errors import CorneafedError

_SENDER = "A new `Message` reads its sender from this global, which Flower's own launcher sets."
_LOCAL_CLIENT = (
    "Flower's constructor builds an HTTP client that obeys proxy variables even on loopback, and "
    "cannot send our secret. `LocalClient` skips it, and sets its fields itself."
)
_THREAD = (
    "Each check, dependency and handler of a request is handed to a thread. With the state in "
    "memory none of them waits for anything, and the handing over takes longer than they do."
)

# Flower imports its SQL stores even to keep its state in memory. With SQLAlchemy and Alembic, they
# are a third of the time that a process takes to start. Each is given here with its one class.
_SQL_STORES = {
    "flwr.server.superlink.linkstate.sql_linkstate": "SqlLinkState",
    "flwr.supercore.object_store.sql_object_store": "SqlObjectStore",
}

# A target is the class, module or function in Flower, a dot, and the name that is replaced.
PATCHES: dict[str, str] = {
    # superlink.py
    "app.state.enable_supernode_auth": "Without it, an unknown node may register itself.",
    "node_auth.SYSTEM_TIME_TOLERANCE": "Flower refuses a site whose clock is over 5 s fast.",
    "node_auth.run_in_threadpool": _THREAD,
    "InMemoryObjectStore.preregister": (
        "Equal replies share objects, so deleting one while the next is being registered would "
        "lose it. The replacement holds the store's lock throughout."
    ),
    "InMemoryLinkState.activate_node": (
        "Flower refuses a node that was killed until its last heartbeat is a minute old."
    ),
    "InMemoryLinkState.store_message_and_object_tree": (
        "It records each reply's upload session, so that an unfinished upload can be discarded."
    ),
    "InMemoryLinkState.get_message_ins": (
        "A SuperNode only logs a message that it failed to receive or to answer, so the ServerApp "
        "would wait for ever. The replacement deletes such a message, which reports it as lost."
    ),
    # long_polls.py
    "InMemoryLinkState.store_object": "It releases the polls that wait for the message it ends.",
    # lean_requests.py
    "app.user_middleware": "Each of up to eight layers gives every request a task and a stream.",
    "routing.run_in_threadpool": _THREAD,
    "dependencies.run_in_threadpool": _THREAD,
    # supernode.py
    "runtime_handlers.push_task_output": "It announces the end of a task, which Flower polls for.",
    "runtime_handlers.acquire_task": (
        "A task is visible before its message has arrived. The replacement holds the worker's "
        "request open until the message is complete."
    ),
    "start_client_internal._push_messages": (
        "Flower polls for a reply every 0.5 s, and can delete one that the worker is still "
        "uploading. The replacement sends it as soon as its task has finished, and no sooner."
    ),
    "start_client_internal._pull_and_store_message": (
        "If a run stops while its request is arriving, Flower keeps the half that came, and the "
        "worker waits two hours for the rest. It also keeps every finished task, and scans them "
        "at each poll. The replacement first empties the node's state."
    ),
    "start_client_internal.time": "An idle SuperNode sleeps 3 s. Here the server holds its poll.",
    # polling.py
    "pull_objects.initial_backoff": (
        "A message is announced before its content arrives, and Flower then waits a full second."
    ),
    # runs.py
    "HttpGrid._client": "The grid's own client would obey proxy variables, and retry for ever.",
    "RuntimeHttpClient.PullObject": (
        "If a node dies in mid-upload, Flower asks for the rest for three minutes. The replacement "
        "lets the caller abort that wait."
    ),
    # task_client.py
    "ProtobufClient._base_url": _LOCAL_CLIENT,
    "ProtobufClient._interceptors": _LOCAL_CLIENT,
    "ProtobufClient._retry_invoker": _LOCAL_CLIENT,
    "ProtobufClient._client": _LOCAL_CLIENT,
    # messages.py
    "TaskIdentity._run_id": _SENDER,
    "TaskIdentity._task_id": _SENDER,
    "TaskIdentity._node_id": _SENDER,
    # in_process_grid.py
    "Metadata._message_id": "A grid assigns each message's id, and Flower has no setter for it.",
}


class PatchError(CorneafedError):
    """A patch is not listed in `PATCHES`, or Flower lacks its target."""


def leave_out_sql_stores() -> None:
    """Put a placeholder in the place of each SQL store, unless Flower has already imported it."""

    def refuse(*arguments: object, **options: object) -> None:
        raise PatchError("corneafed keeps Flower's state in memory. Unset FLWR_DATABASE.")

    for module, store in _SQL_STORES.items():
        placeholder = ModuleType(module)
        setattr(placeholder, store, type(store, (), {"__init__": refuse}))
        sys.modules.setdefault(module, placeholder)


def apply_patch(
    target: str, owner: object, replacement: object, *, set_by: Callable[..., None] | None = None
) -> Any:
    """Replace the attribute of `owner` that `target` ends with, and return its previous value.

    If `owner` is a dictionary, its entry is replaced instead. `set_by` is a constructor of Flower's
    that the caller skips: the attribute cannot exist yet, so that constructor must name it.
    """
    if target not in PATCHES:
        raise PatchError(f"The patch of Flower's {target} is not listed in {__name__}.PATCHES.")
    name = target.rpartition(".")[2]
    if set_by is not None:
        exists = name in set_by.__code__.co_names
    else:
        exists = name in owner if isinstance(owner, dict) else hasattr(owner, name)
    if not exists:
        raise PatchError(
            f"The installed Flower has no {target}, which corneafed replaces. Install corneafed "
            "again, to get the exact version of flwr that it requires."
        )
    if isinstance(owner, dict):
        previous, owner[name] = owner[name], replacement
    else:
        previous = getattr(owner, name, None)
        setattr(owner, name, replacement)
    return previous
