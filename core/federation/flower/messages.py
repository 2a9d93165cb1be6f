"""Payloads as Flower messages."""

from flwr.app import Array, ArrayRecord, Context, Error, Message, MessageType, RecordDict
from flwr.common.constant import ErrorCode

# Flower's default of 12 hours would drop a slow site. Heartbeats detect one that is gone.
_TTL_SECONDS = 30 * 24 * 3600.0


def request(payload: bytes, node_id: int) -> Message:
    return Message(_content(payload), node_id, MessageType.QUERY, ttl=_TTL_SECONDS)


def reply(payload: bytes, to: Message) -> Message:
    return Message(_content(payload), reply_to=to)


def failure(to: Message) -> Message:
    """A reply that has no room for a cause, since a cause may name a patient."""
    return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, "The site failed."), reply_to=to)


def payload_of(message: Message) -> bytes:
    return message.content.array_records["payload"]["bytes"].data


def fault_of(message: Message) -> str:
    """What an error reply means, worded to follow a site's name."""
    if message.error.code == ErrorCode.CLIENT_APP_RAISED_EXCEPTION:
        return "could not answer; the cause is in its own log"
    return f"gave no reply (Flower error {message.error.code})"


def empty_context(run_id: int, node_id: int) -> Context:
    return Context(run_id, node_id, node_config={}, state=RecordDict(), run_config={})


def _content(payload: bytes) -> RecordDict:
    # An Array travels in chunks of a few megabytes, which proxies and timeouts tolerate.
    array = Array(dtype="uint8", shape=(len(payload),), stype="bytes", data=payload)
    return RecordDict({"payload": ArrayRecord({"bytes": array})})
