"""The coordinator's Flower app."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from corneafed.common.errors import CorneafedError
from corneafed.federation.transport import Broadcast, SuperLinkLostError
from corneafed.flower import Context, Grid, Message, ServerApp, messages
from corneafed.flower.polling import SHORTEST_WAIT

T = TypeVar("T")

Waiting = Callable[[Collection[str]], None]
"""Called between polls with the sites that are awaited. It may raise, to end the run."""

_MOST_LOSSES = 10  # how often one request to one site may be lost before the run fails


def coordinate(
    work: Callable[[Broadcast], T],
    grid: Grid,
    site_names: Mapping[int, str],
    while_waiting: Waiting = lambda awaited: None,
) -> T:
    """Run `work` as a ServerApp, and return its result. `site_names` is by Flower node id."""
    app = ServerApp()
    results: list[T] = []

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        results.append(work(_Exchanges(grid, site_names, while_waiting).broadcast))

    app(grid, messages.empty_context(grid.run.run_id, node_id=0))
    return results[0]


@dataclass
class _Exchange:
    payload: bytes = b""
    sent: dict[str, int] = field(default_factory=dict)  # the site of each unanswered message
    lost: set[int] = field(default_factory=set)  # sites to ask again, once they are online
    losses: Counter[int] = field(default_factory=Counter)


class _Exchanges:
    """Implements `Broadcast` over a Grid, and sends lost requests again."""

    def __init__(self, grid: Grid, site_names: Mapping[int, str], while_waiting: Waiting) -> None:
        self._grid = grid
        # Flower's node ids are random, so the work sees site numbers instead.
        self._node_ids = dict(enumerate(site_names, start=1))
        self._names = dict(enumerate(site_names.values(), start=1))
        self._while_waiting = while_waiting
        self._last = _Exchange()

    def broadcast(
        self, payload: bytes, sites: Collection[int] | None
    ) -> Iterator[tuple[int, bytes]]:
        # Finishing an abandoned exchange keeps the sites in step, whatever the Grid.
        for _ in self._arrivals(self._last):
            pass
        asked = sorted(self._node_ids if sites is None else sites)
        self._last = _Exchange(payload)
        self._send(self._last, asked)
        return self._replies(self._last, expected=len(asked))

    def _send(self, exchange: _Exchange, sites: list[int]) -> None:
        requests = messages.requests(exchange.payload, [self._node_ids[site] for site in sites])
        ids = [message_id for message_id in self._grid.push_messages(requests) if message_id]
        if len(ids) != len(sites):
            raise SuperLinkLostError("The request could not be sent to every site.")
        exchange.sent.update(zip(ids, sites, strict=True))
        exchange.lost.difference_update(sites)

    def _replies(self, exchange: _Exchange, expected: int) -> Iterator[tuple[int, bytes]]:
        for site, reply in self._arrivals(exchange):
            if reply.has_error():
                name = self._names[site]
                raise CorneafedError(f"{name} could not answer; the cause is in its own log.")
            expected -= 1
            yield site, messages.payload_of(reply)
        if expected:
            raise CorneafedError("These replies were dropped when a later request was sent.")

    def _arrivals(self, exchange: _Exchange) -> Iterator[tuple[int, Message]]:
        """Yield each site's reply as it arrives. There is no deadline."""
        while exchange.sent or exchange.lost:
            if exchange.lost:
                online = set(self._grid.get_node_ids())
                self._send(exchange, [s for s in exchange.lost if self._node_ids[s] in online])
            if (arrival := self._pull_one(exchange.sent)) is None:
                awaited = (*exchange.sent.values(), *exchange.lost)
                self._while_waiting([self._names[site] for site in awaited])
                time.sleep(SHORTEST_WAIT)  # the Grid has done the waiting
            elif messages.was_lost(arrival[1]):
                self._note_loss(exchange, arrival[0])
            else:
                yield arrival
        exchange.payload = b""

    def _note_loss(self, exchange: _Exchange, site: int) -> None:
        exchange.lost.add(site)
        exchange.losses[site] += 1
        if exchange.losses[site] >= _MOST_LOSSES:
            raise CorneafedError(
                f"One exchange with {self._names[site]} was lost {_MOST_LOSSES} times. The site "
                "may be running out of memory, or its proxy may refuse requests of 6 MB."
            )

    def _pull_one(self, sent: dict[str, int]) -> tuple[int, Message] | None:
        # Both Grids fetch a reply only when it is read, so one is in memory at a time.
        for reply in self._grid.pull_messages(list(sent)):
            return sent.pop(reply.metadata.reply_to_message_id), reply
        return None
