"""The network as the rest of the product sees it: send bytes, and receive bytes."""

from collections.abc import Callable, Collection, Iterator

from corneafed.common.errors import CorneafedError

Handler = Callable[[bytes], bytes]
"""A site's message handler. If it raises, the coordinator learns only that the site failed."""

Broadcast = Callable[[bytes, Collection[int] | None], Iterator[tuple[int, bytes]]]
"""Sends a payload to the given sites (None: all), and yields (site, reply) for each, in any order.

Sites are numbered from 1, in the order of the run's list of sites. A slow or absent site is waited
for, and a lost request is sent again, so a site may get the same payload twice in a row. If a site
fails, `CorneafedError` is raised. Replies left unread are awaited and dropped by the next call.
"""


class SuperLinkLostError(CorneafedError):
    """The coordinator's own server has stopped. The work can be started again when it is back."""
