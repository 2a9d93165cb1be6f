"""Holds a poll of the SuperLink open until there is something to fetch.

Flower answers each poll at once, so a prompt exchange would take dozens of them a second.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corneafed.flower.patches import apply_patch

if TYPE_CHECKING:
    from flwr.server.superlink.linkstate import InMemoryLinkState

PULL_MESSAGES, ANSWERED = "/v1/fleet/pull-messages", "/answered"
# Short, since the server waits for open requests before it ends, and the ServerApp shows progress
# and notices lost messages only between polls.
_NODE_SECONDS, _SERVER_APP_SECONDS = 1.0, 0.5


class LongPolls:
    """The polls that are being held, on the event loops of both the public and the local port."""

    def __init__(self, state: "InMemoryLinkState") -> None:
        self._state = state
        self._held: dict[asyncio.Event, tuple[asyncio.AbstractEventLoop, Callable[[], object]]] = {}

        def store_object(run_id: int, session_id: str, *object_: str | bytes) -> bool:
            stored: bool = stock(run_id, session_id, *object_)
            if session_id not in state._object_push_sessions:  # that was its last object
                self._release()
            return stored

        stock = apply_patch("InMemoryLinkState.store_object", state, store_object)

    def for_node(self, key: bytes, flower: ASGIApp) -> ASGIApp:
        """Return an app that passes a node's poll to `flower` once a whole request awaits it."""
        node_id = self._state.get_node_id_by_public_key(key)

        async def respond(scope: Scope, receive: Receive, send: Send) -> None:
            await self._hold(lambda: self._has_request(node_id), _NODE_SECONDS)
            unread = [await receive()]

            async def replay() -> Message:
                return unread.pop() if unread else await receive()

            if unread[0]["type"] != "http.disconnect":  # or the node has ended meanwhile
                await flower(scope, replay, send)

        return respond

    async def for_server_app(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer with the ids of the requests that have a whole reply, once there is one."""
        await self._hold(self._answered, _SERVER_APP_SECONDS)
        await JSONResponse(self._answered())(scope, receive, send)

    def _has_request(self, node_id: int | None) -> bool:
        with self._state.lock:
            return any(
                message.metadata.dst_node_id == node_id
                and message_id not in self._state.message_ins_id_to_message_res_id
                and self._is_whole(message_id)
                for message_id, message in self._state.message_ins_store.items()
            )

    def _answered(self) -> list[str]:
        with self._state.lock:
            replies = self._state.message_ins_id_to_message_res_id
            return [request for request, reply in replies.items() if self._is_whole(reply)]

    def _is_whole(self, message_id: str) -> bool:
        return message_id not in self._state._object_push_session_by_root

    async def _hold(self, ready: Callable[[], object], seconds: float) -> None:
        released = asyncio.Event()
        self._held[released] = asyncio.get_running_loop(), ready
        try:
            if not ready():
                with suppress(TimeoutError):
                    await asyncio.wait_for(released.wait(), seconds)
        finally:
            del self._held[released]

    def _release(self) -> None:
        for released, (loop, ready) in self._held.copy().items():
            if ready():
                loop.call_soon_threadsafe(released.set)
