"""What the rest of the product sees of the network: bytes out, bytes back."""

from collections.abc import Callable, Collection, Iterator

from corneafed.common.errors import CorneafedError

Handler = Callable[[bytes], bytes]
"""A site. If it raises, the coordinator learns that it failed and nothing more."""

Broadcast = Callable[[bytes, Collection[int] | None], Iterator[tuple[int, bytes]]]
"""Sends a payload to the given sites (None: all), and yields (site, reply) for each, in any order.

Sites are numbered from 1, in the order of the run's cohort. A site that is slow or gone is waited
for, and a lost request is sent again, so a site may get the same payload twice in a row. A site
that fails raises `CorneafedError`. Replies left unread are awaited and dropped by the next call.
"""


class SuperLinkLostError(CorneafedError):
    """The coordinator's own server has stopped. The work can be started again when it is back."""
