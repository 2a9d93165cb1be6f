"""The coordinator's Flower app."""

from collections.abc import Callable, Collection, Iterator, Mapping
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
        # Flower's node ids are random, so the work sees site numbers instead.
        self._node_ids = dict(enumerate(cohort, start=1))
        self._names = dict(enumerate(cohort.values(), start=1))
        self._while_waiting = while_waiting
        self._unanswered: dict[str, int] = {}  # message id -> site

    def broadcast(
        self, payload: bytes, sites: Collection[int] | None
    ) -> Iterator[tuple[int, bytes]]:
        # Finishing an abandoned exchange keeps the sites in step, whatever the Grid.
        for _ in self._arrivals(self._unanswered):
            pass
        asked = sorted(self._node_ids if sites is None else sites)
        requests = messages.requests(payload, [self._node_ids[site] for site in asked])
        ids = [message_id for message_id in self._grid.push_messages(requests) if message_id]
        if len(ids) != len(asked):
            raise CorneafedError("The request could not be sent to every site.")
        self._unanswered = dict(zip(ids, asked, strict=True))
        return self._replies(self._unanswered, expected=len(asked))

    def _replies(self, unanswered: dict[str, int], expected: int) -> Iterator[tuple[int, bytes]]:
        for site, reply in self._arrivals(unanswered):
            if reply.has_error():
                raise CorneafedError(f"{self._names[site]} {messages.fault_of(reply)}.")
            expected -= 1
            yield site, messages.payload_of(reply)
        if expected:
            raise CorneafedError("These replies were dropped when a later request was sent.")

    def _arrivals(self, unanswered: dict[str, int]) -> Iterator[tuple[int, Message]]:
        backoff = Backoff()
        while unanswered:
            if arrival := self._pull_one(unanswered):
                yield arrival
                backoff.reset()
            else:
                self._while_waiting()
                backoff.wait()

    def _pull_one(self, unanswered: dict[str, int]) -> tuple[int, Message] | None:
        # Asking for all at once would bring every waiting reply into memory.
        for message_id in unanswered:
            for reply in self._grid.pull_messages([message_id]):
                return unanswered.pop(message_id), reply
        return None
