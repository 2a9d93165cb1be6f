"""Authenticates requests to the SuperLink's public port, and tracks which sites are online.

Flower rejects every node with the same 401, after it has read the whole request. `FleetAuth`
decides from the headers alone, and gives the reason. It also adds one request to the Fleet API: an
admitted site sends a heartbeat, and receives the `ServerStatus`.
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
HEARTBEAT, PRESENCE = _FLEET + "hello", "/presence"  # "hello" is fixed by the protocol
REFUSAL_HEADER, DETAIL_HEADER = "x-corneafed-refusal", "x-corneafed-detail"
CLOCK_TOLERANCE = 300  # seconds, either way
_OFFLINE_SECONDS = 20  # several missed heartbeats


class RejectionReason(StrEnum):
    """Why the server rejected a site. It is sent in `REFUSAL_HEADER`."""

    UNKNOWN = "unknown"
    REJECTED = "rejected"
    REVOKED = "revoked"
    CLOCK = "clock"
    VERSION = "version"
    COPY = "copy"


@dataclass
class _NodeStatus:
    last_seen: int | None = None  # seconds since 1970
    rejection: str = ""  # why its last request was rejected
    accepted: bool = False  # whether a heartbeat has passed the version check
    roster: int = 0  # the number of the last roster that the site confirmed
    starts: list[str] = field(default_factory=list)  # the id of each client process, oldest first


@dataclass
class FleetAuth:
    """Intercepts requests to the SuperLink before Flower sees them."""

    register: Callable[[], Register]  # read for each request, so that a change applies at once
    steps: Callable[[], tuple[Step, ...]]  # of the running job
    register_node: Callable[[bytes], None]  # makes a key known to Flower
    busy_since: Callable[[bytes], int | None]  # when a node received its unanswered request
    _nodes: dict[bytes, _NodeStatus] = field(default_factory=lambda: defaultdict(_NodeStatus))
    _session: str = field(default_factory=lambda: secrets.token_hex(8))

    def public(self, request: Request) -> Response | None:
        """Answer or reject a request on the public port, or return None to pass it to Flower."""
        path = request.scope["path"]
        if not re.fullmatch(_FLEET + "[a-z-]+", path):
            return Response(status_code=404)
        key, register = node_key(request), self.register()
        if key not in (site.node_key.encode() for site in register.roster.members):
            return _reject(_why_not_admitted(key, register))
        if (ahead := _clock_skew(request, key)) is None:
            return Response(status_code=401)
        node = self._nodes[key]
        node.last_seen = int(time.time())
        if abs(ahead) > CLOCK_TOLERANCE:
            node.rejection = f"its clock is {describe_skew(ahead)} this server's"
            return _reject(RejectionReason.CLOCK, str(round(ahead)))
        if path == HEARTBEAT:
            return self._answer_heartbeat(key, request, register.roster)
        return None if node.accepted else Response(status_code=401)

    def local(self, request: Request) -> Response | None:
        """Answer a local request for the sites' presence, or return None to pass it to Flower."""
        if request.scope["path"] != PRESENCE:
            return None
        sites = self._presence(self.register().roster)
        return Response(Presences(version=VERSION, sites=sites).model_dump_json())

    def _answer_heartbeat(self, key: bytes, request: Request, roster: Roster) -> Response:
        node, parameters = self._nodes[key], request.query_params
        if (version := parameters.get("version", "")[:20]) != VERSION:
            node.accepted = False
            node.rejection = f"it runs corneafed {version!r}, and this server runs {VERSION!r}"
            return _reject(RejectionReason.VERSION, VERSION)
        # Two copies of one state folder would each answer half of a run, from separate ledgers.
        if (start := parameters.get("start", "")[:32]) not in node.starts:
            node.starts.append(start)
        if start != node.starts[-1]:
            return _reject(RejectionReason.COPY)
        confirmed = parameters.get("roster", "")[:9]
        node.roster = int(confirmed) if confirmed.isdecimal() else 0
        node.accepted, node.rejection = True, ""
        self.register_node(key)
        status = ServerStatus(
            session=self._session, roster=roster, sites=self._presence(roster), steps=self.steps()
        )
        return Response(status.model_dump_json(), media_type="application/json")

    def _presence(self, roster: Roster) -> dict[str, Presence]:
        return {site.name: self._presence_of(site.node_key.encode()) for site in roster.members}

    def _presence_of(self, key: bytes) -> Presence:
        node = self._nodes.get(key, _NodeStatus())
        if node.last_seen is None:
            return Presence()
        if time.time() - node.last_seen > _OFFLINE_SECONDS:
            return Presence(state="offline", since=node.last_seen, roster=node.roster)
        if not node.accepted or node.rejection:
            return Presence(state="refused", why=node.rejection) if node.rejection else Presence()
        since = self.busy_since(key)
        return Presence(state="working" if since else "idle", since=since, roster=node.roster)


def node_key(request: Request) -> bytes:
    """Return the public key that a request claims. `FleetAuth.public` checks its signature."""
    return _decoded(request, FLEET_HTTP_PUBLIC_KEY_HEADER)


def describe_skew(ahead: float) -> str:
    """Put a clock difference of `ahead` seconds into words, such as "20 minutes behind"."""
    return f"{abs(ahead) / 60:.0f} minutes {'ahead of' if ahead > 0 else 'behind'}"


def _why_not_admitted(key: bytes, register: Register) -> RejectionReason:
    if key in (site.node_key.encode() for site in register.rejected()):
        return RejectionReason.REJECTED
    revoked = key in (site.node_key.encode() for site in register.revoked)
    return RejectionReason.REVOKED if revoked else RejectionReason.UNKNOWN


def _decoded(request: Request, header: str) -> bytes:
    try:
        return b64decode(request.headers.get(header, ""))
    except ValueError:
        return b""


def _clock_skew(request: Request, key: bytes) -> float | None:
    """Return how many seconds the sender's clock is ahead, or None if `key` did not sign."""
    signature = _decoded(request, FLEET_HTTP_SIGNATURE_HEADER)
    stamp = request.headers.get(TIMESTAMP_HEADER, "")
    if not verify_signature(bytes_to_public_key(key), stamp.encode(), signature):
        return None
    return datetime.fromisoformat(stamp).timestamp() - time.time()


def _reject(reason: RejectionReason, detail: str = "") -> Response:
    return Response(status_code=401, headers={REFUSAL_HEADER: reason, DETAIL_HEADER: detail})
