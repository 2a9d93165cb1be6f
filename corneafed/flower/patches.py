"""Every change that corneafed makes to Flower's internals, and the reason for each.

The replacements live in the modules that use them, and all are applied through `apply_patch`.
This module imports nothing from Flower, so a process loads only the parts that it patches.
"""

from collections.abc import Callable
from typing import Any

from corneafed.common.errors import CorneafedError

_SENDER = "A new `Message` reads its sender from this global, which Flower's own launcher sets."
_LOCAL_CLIENT = (
    "Flower's constructor builds an HTTP client that obeys proxy variables even on loopback, and "
    "cannot send our secret. `LocalClient` skips it, and sets its fields itself."
)

# A target is the class, module or function in Flower, a dot, and the name that is replaced.
PATCHES: dict[str, str] = {
    # superlink.py
    "app.state.enable_supernode_auth": "Without it, an unknown node may register itself.",
    "node_auth.SYSTEM_TIME_TOLERANCE": "Flower refuses a site whose clock is over 5 s fast.",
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
    # supernode.py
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
    "start_client_internal.time": "An idle SuperNode always sleeps 3 s. This makes it back off.",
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
