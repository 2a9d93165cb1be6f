"""Who may use the SuperLink's public port, and who has done so lately.

Flower answers every unwelcome node with the same 401, after it has read the whole request. The
door decides from the headers, and says why. It adds one request to the Fleet API: an admitted site
says hello, and gets the bulletin.
"""

import re
import secrets
import time
from base64 import b64decode
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from flwr.common.constant import TIMESTAMP_HEADER
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER
from flwr.supercore.primitives.asymmetric import bytes_to_public_key, verify_signature
from starlette.requests import Request
from starlette.responses import Response

from corneafed.common.activity import Step
from corneafed.common.version import VERSION
from corneafed.federation.enrolment import Presence, Presences, Register, Roster, ServerStatus

_FLEET = "/v1/fleet/"
HEARTBEAT, PRESENCE = _FLEET + "hello", "/presence"
REFUSAL_HEADER, DETAIL_HEADER = "x-corneafed-refusal", "x-corneafed-detail"
CLOCK_TOLERANCE = 300  # seconds, either way
_SILENT_SECONDS = 20  # several hellos


class RejectionReason(StrEnum):
    UNKNOWN = "unknown"
    REVOKED = "revoked"
    CLOCK = "clock"
    VERSION = "version"
    COPY = "copy"


@dataclass
class _NodeStatus:
    heard: int | None = None
    why: str = ""  # its last hello was refused
    greeted: bool = False
    roster: int = 0
    starts: list[str] = field(default_factory=list)  # each start of a client has an id


@dataclass
class FleetAuth:
    register: Callable[[], Register]  # read for each request, so that a change applies at once
    steps: Callable[[], tuple[Step, ...]]
    welcome: Callable[[bytes], None]  # makes a key known to Flower
    busy_since: Callable[[bytes], int | None]
    _nodes: dict[bytes, _NodeStatus] = field(default_factory=lambda: defaultdict(_NodeStatus))
    _session: str = field(default_factory=lambda: secrets.token_hex(8))

    def public(self, request: Request) -> Response | None:
        """None lets the request through to Flower."""
        path = request.scope["path"]
        if not re.fullmatch(_FLEET + "[a-z-]+", path):
            return Response(status_code=404)
        key, register = _decoded(request, FLEET_HTTP_PUBLIC_KEY_HEADER), self.register()
        if key not in (member.node_key.encode() for member in register.roster.members):
            revoked = key in (member.node_key.encode() for member in register.revoked)
            return _refuse(RejectionReason.REVOKED if revoked else RejectionReason.UNKNOWN)
        if (ahead := _signed_ahead(request, key)) is None:
            return Response(status_code=401)
        node = self._nodes[key]
        node.heard = int(time.time())
        if abs(ahead) > CLOCK_TOLERANCE:
            node.why = f"its clock is {describe_skew(ahead)} this server's"
            return _refuse(RejectionReason.CLOCK, str(round(ahead)))
        if path == HEARTBEAT:
            return self._greet(key, request, register.roster)
        return None if node.greeted else Response(status_code=401)

    def local(self, request: Request) -> Response | None:
        if request.scope["path"] != PRESENCE:
            return None
        sites = self._presence(self.register().roster)
        return Response(Presences(version=VERSION, sites=sites).model_dump_json())

    def _greet(self, key: bytes, request: Request, roster: Roster) -> Response:
        node, said = self._nodes[key], request.query_params
        if (version := said.get("version", "")[:20]) != VERSION:
            node.greeted = False
            node.why = f"it runs corneafed {version!r}, and this server runs {VERSION!r}"
            return _refuse(RejectionReason.VERSION, VERSION)
        # Two copies of one state folder would each answer half of a run, from separate ledgers.
        if (start := said.get("start", "")[:32]) not in node.starts:
            node.starts.append(start)
        if start != node.starts[-1]:
            return _refuse(RejectionReason.COPY)
        confirmed = said.get("roster", "")[:9]
        node.roster = int(confirmed) if confirmed.isdecimal() else 0
        node.greeted, node.why = True, ""
        self.welcome(key)
        status = ServerStatus(
            session=self._session, roster=roster, sites=self._presence(roster), steps=self.steps()
        )
        return Response(status.model_dump_json(), media_type="application/json")

    def _presence(self, roster: Roster) -> dict[str, Presence]:
        return {member.name: self._of(member.node_key.encode()) for member in roster.members}

    def _of(self, key: bytes) -> Presence:
        node = self._nodes.get(key, _NodeStatus())
        if node.heard is None:
            return Presence()
        if time.time() - node.heard > _SILENT_SECONDS:
            return Presence(state="offline", since=node.heard, roster=node.roster)
        if not node.greeted or node.why:
            return Presence(state="refused", why=node.why) if node.why else Presence()
        since = self.busy_since(key)
        return Presence(state="working" if since else "idle", since=since, roster=node.roster)


def describe_skew(ahead: float) -> str:
    return f"{abs(ahead) / 60:.0f} minutes {'ahead of' if ahead > 0 else 'behind'}"


def _decoded(request: Request, header: str) -> bytes:
    try:
        return b64decode(request.headers.get(header, ""))
    except ValueError:
        return b""


def _signed_ahead(request: Request, key: bytes) -> float | None:
    """By how many seconds the sender's clock is ahead; None unless `key` signed the request."""
    signature = _decoded(request, FLEET_HTTP_SIGNATURE_HEADER)
    stamp = request.headers.get(TIMESTAMP_HEADER, "")
    if not verify_signature(bytes_to_public_key(key), stamp.encode(), signature):
        return None
    return datetime.fromisoformat(stamp).timestamp() - time.time()


def _refuse(why: RejectionReason, detail: str = "") -> Response:
    return Response(status_code=401, headers={REFUSAL_HEADER: why, DETAIL_HEADER: detail})
