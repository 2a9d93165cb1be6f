"""Payloads as Flower messages."""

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

# Flower's default of 12 hours would drop a slow site. Heartbeats detect one that is gone.
_TTL_SECONDS = 30 * 24 * 3600.0
_SMALL = 4_000_000


def send_as_server(run_id: int, task_id: int) -> None:
    """Flower reads a new message's sender from globals, so a process has one run at a time."""
    TaskIdentity.run_id = run_id
    TaskIdentity.task_id = task_id
    TaskIdentity.node_id = SUPERLINK_NODE_ID


def requests(payload: bytes, node_ids: Iterable[int]) -> list[Message]:
    content = _content(payload)  # shared, so that it is hashed once
    return [Message(content, node, MessageType.QUERY, ttl=_TTL_SECONDS) for node in node_ids]


def reply(payload: bytes, to: Message) -> Message:
    return Message(_content(payload), reply_to=to)


def failure(to: Message) -> Message:
    """A reply that has no room for a cause, since a cause may name a patient."""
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
    """Whether this is Flower's word that the request, the site or its reply went missing."""
    return reply.has_error() and reply.error.code != ErrorCode.CLIENT_APP_RAISED_EXCEPTION


def empty_context(run_id: int, node_id: int) -> Context:
    return Context(run_id, node_id, node_config={}, state=RecordDict(), run_config={})


def _content(payload: bytes) -> RecordDict:
    if len(payload) <= _SMALL:  # two objects fewer, each of which costs a request at every hop
        return RecordDict({"payload": ConfigRecord({"bytes": payload})})
    # An Array travels in chunks of a few megabytes, which proxies and timeouts tolerate.
    array = Array(dtype="uint8", shape=(len(payload),), stype="bytes", data=payload)
    return RecordDict({"payload": ArrayRecord({"bytes": array})})
