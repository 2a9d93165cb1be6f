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
from corneafed.federation.enrolment import Bulletin, Presence, Presences, Register, Roster

_FLEET = "/v1/fleet/"
HELLO, PRESENCE = _FLEET + "hello", "/presence"
REFUSAL_HEADER, DETAIL_HEADER = "x-corneafed-refusal", "x-corneafed-detail"
CLOCK_TOLERANCE = 300  # seconds, either way
_SILENT_SECONDS = 20  # several hellos


class Unwelcome(StrEnum):
    UNKNOWN = "unknown"
    REVOKED = "revoked"
    CLOCK = "clock"
    VERSION = "version"
    COPY = "copy"


@dataclass
class _Visitor:
    heard: int | None = None
    why: str = ""  # its last hello was refused
    greeted: bool = False
    roster: int = 0
    starts: list[str] = field(default_factory=list)  # each start of a client has an id


@dataclass
class Door:
    register: Callable[[], Register]  # read for each request, so that a change applies at once
    steps: Callable[[], tuple[Step, ...]]
    welcome: Callable[[bytes], None]  # makes a key known to Flower
    busy_since: Callable[[bytes], int | None]
    _visitors: dict[bytes, _Visitor] = field(default_factory=lambda: defaultdict(_Visitor))
    _session: str = field(default_factory=lambda: secrets.token_hex(8))

    def public(self, request: Request) -> Response | None:
        """None lets the request through to Flower."""
        path = request.scope["path"]
        if not re.fullmatch(_FLEET + "[a-z-]+", path):
            return Response(status_code=404)
        key, register = _decoded(request, FLEET_HTTP_PUBLIC_KEY_HEADER), self.register()
        if key not in (member.node_key.encode() for member in register.roster.members):
            revoked = key in (member.node_key.encode() for member in register.revoked)
            return _refuse(Unwelcome.REVOKED if revoked else Unwelcome.UNKNOWN)
        if (ahead := _signed_ahead(request, key)) is None:
            return Response(status_code=401)
        visitor = self._visitors[key]
        visitor.heard = int(time.time())
        if abs(ahead) > CLOCK_TOLERANCE:
            visitor.why = f"its clock is {describe_skew(ahead)} this server's"
            return _refuse(Unwelcome.CLOCK, str(round(ahead)))
        if path == HELLO:
            return self._greet(key, request, register.roster)
        return None if visitor.greeted else Response(status_code=401)

    def local(self, request: Request) -> Response | None:
        if request.scope["path"] != PRESENCE:
            return None
        sites = self._presence(self.register().roster)
        return Response(Presences(version=VERSION, sites=sites).model_dump_json())

    def _greet(self, key: bytes, request: Request, roster: Roster) -> Response:
        visitor, said = self._visitors[key], request.query_params
        if (version := said.get("version", "")[:20]) != VERSION:
            visitor.greeted = False
            visitor.why = f"it runs corneafed {version!r}, and this server runs {VERSION!r}"
            return _refuse(Unwelcome.VERSION, VERSION)
        # Two copies of one state folder would each answer half of a run, from separate ledgers.
        if (start := said.get("start", "")[:32]) not in visitor.starts:
            visitor.starts.append(start)
        if start != visitor.starts[-1]:
            return _refuse(Unwelcome.COPY)
        confirmed = said.get("roster", "")[:9]
        visitor.roster = int(confirmed) if confirmed.isdecimal() else 0
        visitor.greeted, visitor.why = True, ""
        self.welcome(key)
        bulletin = Bulletin(
            session=self._session, roster=roster, sites=self._presence(roster), steps=self.steps()
        )
        return Response(bulletin.model_dump_json(), media_type="application/json")

    def _presence(self, roster: Roster) -> dict[str, Presence]:
        return {member.name: self._of(member.node_key.encode()) for member in roster.members}

    def _of(self, key: bytes) -> Presence:
        visitor = self._visitors.get(key, _Visitor())
        if visitor.heard is None:
            return Presence()
        if time.time() - visitor.heard > _SILENT_SECONDS:
            return Presence(state="offline", since=visitor.heard, roster=visitor.roster)
        if not visitor.greeted or visitor.why:
            return Presence(state="refused", why=visitor.why) if visitor.why else Presence()
        since = self.busy_since(key)
        return Presence(state="working" if since else "idle", since=since, roster=visitor.roster)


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


def _refuse(why: Unwelcome, detail: str = "") -> Response:
    return Response(status_code=401, headers={REFUSAL_HEADER: why, DETAIL_HEADER: detail})
