"""Two ways to run a whole federation on this machine, with the same ServerApp and ClientApp."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from client.app import client_app
from core.federation.flower.local import LocalGrid
from core.federation.transport import Broadcast, Handler
from server.app import coordinate

T = TypeVar("T")


def in_process(handlers: Sequence[Handler], work: Callable[[Broadcast], T]) -> T:
    """Call the sites one after another, each when its reply is read."""
    apps = {number: client_app(handler) for number, handler in enumerate(handlers, start=1)}
    return coordinate(work, LocalGrid(apps), {number: f"Site {number}" for number in apps})
