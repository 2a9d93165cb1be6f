"""A Grid whose nodes are ClientApps in this process."""

from collections.abc import Iterable, Iterator, Mapping
from uuid import uuid4

from flwr.app import Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid
from flwr.supercore.run import Run

from corneafed.flower.messages import empty_context, send_as_server
from corneafed.flower.patches import apply_patch


class LocalGrid(Grid):
    """Runs a node only when its reply is pulled, so one reply is in memory at a time."""

    def __init__(self, apps: Mapping[int, ClientApp]) -> None:
        self._apps = apps
        self._waiting: dict[str, Message] = {}
        self.set_run(Run.create_empty(run_id=1))

    def set_run(self, run: Run) -> None:
        self._run = run
        send_as_server(run.run_id, task_id=1)

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> list[int]:
        return list(self._apps)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        pushed = {uuid4().hex: message for message in messages}
        for message_id, message in pushed.items():
            apply_patch("Metadata._message_id", message.metadata, message_id)
        self._waiting |= pushed
        return list(pushed)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        for message_id in message_ids:
            message = self._waiting.pop(message_id)
            node_id = message.metadata.dst_node_id
            yield self._apps[node_id](message, empty_context(self._run.run_id, node_id))

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        return list(self.pull_messages(self.push_messages(messages)))
