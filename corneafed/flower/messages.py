"""Wraps byte payloads in Flower messages, and unwraps them."""

from collections.abc import Iterable

from flwr.app import (
    Array,
    ArrayRecord,
    ConfigRecord,
    Context,
    Error,
    Message,
    MessageType,
    RecordDict,
)
from flwr.common.constant import SUPERLINK_NODE_ID, ErrorCode
from flwr.supercore.task_identity import TaskIdentity

from corneafed.common.errors import CorneafedError
from corneafed.flower.patches import apply_patch

# Flower's default of 12 hours would drop a slow site. Heartbeats detect one that is gone.
_TTL_SECONDS = 30 * 24 * 3600.0
_INLINE_BYTES = 4_000_000


def send_as_server(run_id: int, task_id: int) -> None:
    """Make the server of this run the sender of every new message.

    Flower reads the sender from globals, so a process can have only one run at a time.
    """
    apply_patch("TaskIdentity._run_id", TaskIdentity, run_id)
    apply_patch("TaskIdentity._task_id", TaskIdentity, task_id)
    apply_patch("TaskIdentity._node_id", TaskIdentity, SUPERLINK_NODE_ID)


def requests(payload: bytes, node_ids: Iterable[int]) -> list[Message]:
    """Build one message for each node, all with the same payload."""
    content = _content(payload)  # shared, so that it is hashed once
    return [Message(content, node, MessageType.QUERY, ttl=_TTL_SECONDS) for node in node_ids]


def reply(payload: bytes, to: Message) -> Message:
    return Message(_content(payload), reply_to=to)


def failure(to: Message) -> Message:
    """Build an error reply with fixed text, since the real cause may name a patient."""
    return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, "The site failed."), reply_to=to)


def payload_of(message: Message) -> bytes:
    # Not `content.array_records`: its reference cycle keeps every payload until a collection.
    record = message.content.get("payload")
    if isinstance(record, ConfigRecord) and isinstance(payload := record.get("bytes"), bytes):
        return payload
    if not isinstance(record, ArrayRecord) or "bytes" not in record:
        raise CorneafedError("A message arrived that corneafed did not write.")
    return record["bytes"].data


def was_lost(reply: Message) -> bool:
    """Whether `reply` is Flower's report that the request, the site or its answer went missing."""
    return reply.has_error() and reply.error.code != ErrorCode.CLIENT_APP_RAISED_EXCEPTION


def empty_context(run_id: int, node_id: int) -> Context:
    return Context(run_id, node_id, node_config={}, state=RecordDict(), run_config={})


def _content(payload: bytes) -> RecordDict:
    if (
        len(payload) <= _INLINE_BYTES
    ):  # two objects fewer, each of which costs a request at every hop
        return RecordDict({"payload": ConfigRecord({"bytes": payload})})
    # An Array travels in chunks of a few megabytes, which proxies and timeouts tolerate.
    array = Array(dtype="uint8", shape=(len(payload),), stype="bytes", data=payload)
    return RecordDict({"payload": ArrayRecord({"bytes": array})})
