"""Sends a site's join request and heartbeats to the server, and explains any failure."""

import secrets
import socket
import ssl
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

import httpx
from flwr.proto.node_pb2 import Node
from flwr.supercore.primitives.asymmetric import bytes_to_private_key
from flwr.supercore.protobuf.client import ProtobufRequestContext
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from corneafed.common.errors import CorneafedError, InputError
from corneafed.common.spec import Spec
from corneafed.common.version import VERSION
from corneafed.federation.enrolment import (
    JoinReceipt,
    JoinRefusal,
    JoinRefusedError,
    JoinRequest,
    ServerStatus,
)
from corneafed.flower.fleet_auth import (
    DETAIL_HEADER,
    HEARTBEAT,
    REFUSAL_HEADER,
    RejectionReason,
    describe_skew,
)
from corneafed.flower.join_route import JOIN, JOIN_REFUSAL_HEADER, TICKET_HEADER

S = TypeVar("S", bound=Spec)

# OpenSSL's X509_V_ERR codes.
_NOT_YET_VALID, _EXPIRED, _OTHER_NAME = 9, 10, (62, 64)


@dataclass(frozen=True)
class Route:
    """What a site needs to connect to its server."""

    address: str  # host:port
    trust: str  # the only certificates that may vouch for the server, as PEM
    key: str  # the site's private node key, as PEM


class NoContactError(CorneafedError):
    """The server could not be reached."""


class RejectedError(NoContactError):
    """The server was reached, and refused this site."""


class StatusClient:
    """A site's own requests. Like Flower's own client, it uses the system's proxy."""

    def __init__(self, route: Route, *, timeout: float = 15) -> None:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(cadata=route.trust)
        key = bytes_to_private_key(route.key.encode())
        self._address = route.address
        # httpx reads the proxy from Windows' settings, but not the hosts that bypass it.
        self.bypasses_proxy = bool(urllib.request.proxy_bypass(route.address))
        self._signer = NodeAuthHttpInterceptor(key, key.public_key())
        try:
            self._client = httpx.Client(
                verify=tls, timeout=timeout, trust_env=not self.bypasses_proxy
            )
        except (ValueError, ImportError, httpx.InvalidURL) as error:
            raise InputError(
                "A proxy variable cannot be used. Give https_proxy as http://HOST:PORT."
            ) from error
        self._start = secrets.token_hex(8)

    def heartbeat(self, *, roster: int) -> ServerStatus:
        """Report the confirmed roster's number. Return the status, or raise `NoContactError`."""
        parameters = {"version": VERSION, "start": self._start, "roster": str(roster)}
        request = self._client.build_request(
            "POST", f"https://{self._address}{HEARTBEAT}", params=parameters
        )
        response = self._signer.intercept(
            ProtobufRequestContext("heartbeat", Node(), request),
            lambda signed: self._send(signed.request),
        )
        if response.headers.get(REFUSAL_HEADER) in tuple(RejectionReason):
            reason = RejectionReason(response.headers[REFUSAL_HEADER])
            raise RejectedError(_rejection_message(reason, response.headers[DETAIL_HEADER]))
        return self._parse(ServerStatus, response)

    def join(self, secret: str, joining: JoinRequest) -> JoinReceipt:
        """Send a join request with an invitation's secret, or raise `CorneafedError`."""
        request = self._client.build_request(
            "POST",
            f"https://{self._address}{JOIN}",
            headers={TICKET_HEADER: secret},
            content=joining.model_dump_json(),
        )
        response = self._send(request)
        if refusal := JoinRefusal.__members__.get(response.headers.get(JOIN_REFUSAL_HEADER, "")):
            raise JoinRefusedError(refusal)
        return self._parse(JoinReceipt, response)

    def _send(self, request: httpx.Request) -> httpx.Response:
        try:
            return self._client.send(request)
        except httpx.HTTPError as error:
            raise NoContactError(_connection_message(error, self._address)) from error

    def _parse(self, cls: type[S], response: httpx.Response) -> S:
        try:
            return cls.model_validate_json(response.content)
        except (ValueError, InputError) as error:
            raise NoContactError(
                f"{self._address} answered with HTTP {response.status_code}, and not as a "
                "corneafed server does. A proxy or firewall may be blocking it."
            ) from error


def _rejection_message(reason: RejectionReason, detail: str) -> str:
    match reason:
        case RejectionReason.UNKNOWN:
            return "This site has not been admitted yet. Phone the coordinator."
        case RejectionReason.REJECTED:
            return JoinRefusal.REJECTED
        case RejectionReason.REVOKED:
            return "The coordinator has revoked this site. Ask them why."
        case RejectionReason.CLOCK:
            return (
                f"This machine's clock is {describe_skew(float(detail))} the server's, and may "
                "differ by 5 at most. Correct whichever is wrong, and check its time zone."
            )
        case RejectionReason.VERSION:
            return (
                f"This site runs corneafed {VERSION}, and the server runs {detail}. Both must run "
                "the same version."
            )
        case RejectionReason.COPY:
            return (
                "Another copy of this site has connected since this one started. Stop one of the "
                "two, and start the other again."
            )


def _connection_message(error: httpx.HTTPError, address: str) -> str:
    proxied = "https" in urllib.request.getproxies() and not urllib.request.proxy_bypass(address)
    # Not the proxy's URL, which may hold a password.
    peer = "the proxy in https_proxy" if proxied else address
    for cause in _causes(error):
        match cause:
            case ssl.SSLCertVerificationError():
                return _certificate_message(cause.verify_code, address)
            case httpx.ProxyError():
                return (
                    f"The proxy would not connect to {address}: {cause}. Ask for it to be allowed."
                )
            case socket.gaierror():
                return f"The host name of {peer} was not found. Check its spelling, and DNS."
            case ConnectionRefusedError():
                return f"The port of {peer} is closed: nothing is listening there."
            case httpx.TimeoutException():
                return (
                    f"No answer came from {peer}. The server may be down, or a firewall may "
                    "drop the connection; if this network needs a proxy, set https_proxy."
                )
    return f"The connection to {address} failed: {error}"


def _certificate_message(code: int, address: str) -> str:
    today = f"this machine's clock, which says {time.strftime('%Y-%m-%d %H:%M')}"
    if code == _EXPIRED:
        return (
            f"The certificate of {address} has expired, by {today}. If that is right, the "
            "coordinator renews it by starting the server again."
        )
    if code == _NOT_YET_VALID:
        return f"The certificate of {address} is not valid yet, by {today}. Check the clock."
    if code in _OTHER_NAME:
        return (
            f"The certificate of {address} is for another host name. If the server has moved, "
            "ask the coordinator for a new invitation, and join again."
        )
    return (
        f"The certificate of {address} is not from this federation. If the hospital's proxy "
        "inspects TLS, give its certificate with --proxy-ca. Otherwise this is another server."
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
