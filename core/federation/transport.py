"""What the rest of the product sees of the network: bytes out, bytes back."""

from collections.abc import Callable, Iterator

Handler = Callable[[bytes], bytes]
"""A site. If it raises, the coordinator learns that it failed and nothing more."""

Broadcast = Callable[[bytes], Iterator[bytes]]
"""Sends a payload to every site of the run, and yields one reply per site, in any order.

A missing or failed reply raises `CorneafedError`. Replies left unread are dropped by the next
call, after every site has handled the earlier payload.
"""
