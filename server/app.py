"""The coordinator's Flower app."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from core.errors import CorneafedError
from core.federation.flower import Context, Grid, Message, ServerApp, messages
from core.federation.flower.polling import Backoff
from core.federation.transport import Broadcast

T = TypeVar("T")


def coordinate(
    work: Callable[[Broadcast], T],
    grid: Grid,
    cohort: Mapping[int, str],
    while_waiting: Callable[[], None] = lambda: None,
) -> T:
    """Run `work` as a ServerApp over the sites in `cohort`, which names each node id.

    A reply has no deadline. `while_waiting` is called between polls, and may raise to end the run.
    """
    app = ServerApp()
    results: list[T] = []

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        results.append(work(_Exchanges(grid, cohort, while_waiting).broadcast))

    app(grid, messages.empty_context(grid.run.run_id, node_id=0))
    return results[0]


class _Exchanges:
    def __init__(
        self, grid: Grid, cohort: Mapping[int, str], while_waiting: Callable[[], None]
    ) -> None:
        self._grid = grid
        self._cohort = cohort
        self._while_waiting = while_waiting
        self._unanswered: dict[str, str] = {}  # message id -> site name

    def broadcast(self, payload: bytes) -> Iterator[bytes]:
        # Finishing an abandoned exchange keeps the sites in step, whatever the Grid.
        for _ in self._arrivals(self._unanswered):
            pass
        requests = [messages.request(payload, node_id) for node_id in self._cohort]
        ids = [message_id for message_id in self._grid.push_messages(requests) if message_id]
        if len(ids) != len(self._cohort):
            raise CorneafedError("The request could not be sent to every site.")
        self._unanswered = dict(zip(ids, self._cohort.values(), strict=True))
        return self._payloads(self._unanswered)

    def _payloads(self, unanswered: dict[str, str]) -> Iterator[bytes]:
        read = 0
        for site, reply in self._arrivals(unanswered):
            if reply.has_error():
                raise CorneafedError(f"{site} {messages.fault_of(reply)}.")
            read += 1
            yield messages.payload_of(reply)
        if read != len(self._cohort):
            raise CorneafedError("These replies were dropped when a later request was sent.")

    def _arrivals(self, unanswered: dict[str, str]) -> Iterator[tuple[str, Message]]:
        backoff = Backoff()
        while unanswered:
            # One id at a time: a Grid hands a reply over once, and it may be large.
            for message_id in list(unanswered):
                if message_id not in unanswered:
                    continue
                for reply in self._grid.pull_messages([message_id]):
                    yield unanswered.pop(message_id), reply
                    backoff.reset()
            if unanswered:
                self._while_waiting()
                backoff.wait()
