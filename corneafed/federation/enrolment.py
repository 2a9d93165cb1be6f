"""Membership of a federation: the enrolment files, the roster and the server's status.

Only the register is secret from the sites. A fingerprint, read out by phone, shows that a file
arrived unchanged. A site that joins over the link reads out a shorter code; see `join_code`.
"""

import hashlib
import json
import os
import re
import secrets
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from corneafed.common.activity import Step
from corneafed.common.errors import CorneafedError, InputError
from corneafed.common.files import OWNER_ONLY, write_atomic
from corneafed.common.spec import Spec
from corneafed.common.stored import Stored, now

LONGEST_NAME = 100
_LARGEST_FILE = 100_000
_HTTPS = 443


def plain_name(name: str) -> str:
    """Return `name` if it is a valid site name, and raise `InputError` otherwise."""
    if not (name.isprintable() and name == name.strip() and 0 < len(name) <= LONGEST_NAME):
        raise InputError(
            f"A site's name has 1 to {LONGEST_NAME} printable characters, and no space at either "
            f"end. {name[:LONGEST_NAME]!r} does not."
        )
    return name


def typed_as(typed: str, code: str) -> bool:
    """Compare what a person typed with a code or fingerprint, ignoring case and punctuation."""
    return re.sub(r"[\W_]", "", typed.lower()) == code.replace("-", "")


Name = Annotated[str, AfterValidator(plain_name)]
Hex32 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
RosterChange = Literal["new", "new keys", "removed", ""]


class Address(Spec):
    """The host and port of the coordinator's server."""

    host: str = Field(pattern=r"^[a-z0-9_.:\-]{1,253}$")
    port: int = Field(ge=0, le=65535)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse HOST or HOST:PORT, with or without https://. The default port is 443."""
        try:
            parts = urlsplit("//" + text.strip().removeprefix("https://").removesuffix("/"))
            if parts.path or parts.query or parts.username or parts.port == 0:
                raise ValueError("it is more than a host and a port")
            host = (parts.hostname or "").encode("idna").decode()
            return cls(host=host, port=parts.port or _HTTPS)
        except ValueError as error:
            raise InputError(
                f"{text!r} is not an address. Give HOST or HOST:PORT, such as fl.example.org:443."
            ) from error

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Fingerprinted(Stored):
    """Stored data with a short hash that two people can compare by phone."""

    @property
    def fingerprint(self) -> str:
        # An invitation's ticket plays no part in joining by file.
        content = self.model_dump_json(exclude={"ticket"})
        digits = hashlib.sha256(content.encode()).hexdigest()[:20]
        return "-".join(re.findall("....", digits))

    def has_fingerprint(self, typed: str) -> bool:
        return typed_as(typed, self.fingerprint)


class EnrolmentFile(Fingerprinted):
    """A file that the coordinator and a site exchange outside the protocol, to enrol the site."""

    kind: str

    def write(self, path: Path) -> None:
        self.check_destination(path)
        write_atomic(path, self.model_dump_json(indent=1).encode(), mode=OWNER_ONLY)

    def check_destination(self, path: Path) -> None:
        """Raise `InputError` if `path` is unwritable, or holds a file of another fingerprint."""
        folder = next(each for each in path.absolute().parents if each.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"{path} cannot be written. Name a file in another folder.")
        if path.exists():
            try:
                self.read(path).verify(self.fingerprint)
            except InputError as error:
                raise InputError(f"{path} already exists. Name a new file.") from error

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                return cls.parse(file.read(_LARGEST_FILE), str(path))
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error

    @classmethod
    def parse(cls, content: bytes, source: str) -> Self:
        """Raise `InputError`, naming `source`, if it is damaged, too new or of another kind."""
        wanted = cls.model_fields["kind"].default
        try:
            fields = json.loads(content[:_LARGEST_FILE])
            if fields["format"] > cls.current_format():
                raise InputError(f"{source} was written by a later corneafed: upgrade to read it.")
            if fields["kind"] != wanted:
                raise InputError(
                    f"{source} is a {fields['kind']!r}; this command takes a {wanted!r}."
                )
            return cls.model_validate(fields)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(
                f"{source} is damaged, or is not a {wanted}. Ask for it again."
            ) from error

    def verify(self, typed: str) -> None:
        """Raise `InputError` unless `typed` is this file's fingerprint."""
        if not self.has_fingerprint(typed):
            raise InputError(
                f"That is not the fingerprint of this {self.kind}. Check the 20 characters with "
                "its sender. If you typed them rightly, the file was changed on its way: do not "
                "use it."
            )


class Ticket(Spec):
    """The part of an invitation that lets its site send one join request over the link."""

    secret: Hex32
    expires: str = Field(pattern=r"^[0-9-]{10} [0-9:]{8}Z$")
    commitment: Hex32  # to the server's nonce


class Invitation(EnrolmentFile):
    """The coordinator's invitation to one site: where to connect, and whom to trust."""

    kind: str = "corneafed invitation"

    name: Name
    address: Address
    authority: str  # the CA certificate that signs the server's certificate, as PEM
    fold_key: Hex32
    ticket: Ticket | None = None  # None in an invitation of 0.3 or earlier

    @property
    def expired(self) -> bool:
        return self.ticket is not None and self.ticket.expires < now()

    @property
    def federation(self) -> str:
        """The federation's id, which is the hash of its certificate authority."""
        return hashlib.sha256(self.authority.encode()).hexdigest()


class EnrolledSite(EnrolmentFile):
    """A site's name and public keys: its join request, and then its entry in the roster."""

    kind: str = "corneafed join request"

    name: Name
    federation: Hex32
    node_key: str  # verifies the site's requests to the server, as PEM
    mask_key: Hex32


class Roster(Fingerprinted):
    """The sites that are admitted to the federation."""

    number: int = 0  # goes up with each admission and revocation
    members: tuple[EnrolledSite, ...] = ()

    def by_name(self) -> dict[str, EnrolledSite]:
        return {member.name: member for member in self.members}

    def changes(self, before: "Roster") -> list[tuple[EnrolledSite, RosterChange]]:
        """List the sites of both rosters, each with what has changed since `before`."""
        old, new = before.by_name(), self.by_name()

        def change(name: str) -> RosterChange:
            if name not in new:
                return "removed"
            return "new" if name not in old else "new keys" if new[name] != old[name] else ""

        return [(member, change(name)) for name, member in (old | new).items()]


class JoinRequest(Spec):
    """What an invited site sends over the link."""

    member: EnrolledSite
    nonce: Hex32


class JoinReceipt(Spec):
    """The server's answer, once it has stored a join request."""

    nonce: Hex32
    admitted: bool  # whether these keys are on the roster already


class JoinRefusal(StrEnum):
    """Why a server did not take a join request."""

    UNKNOWN = (
        "This invitation has been used, cancelled or replaced. Ask the coordinator for a new one."
    )
    EXPIRED = "This invitation has expired. Ask the coordinator for a new one."
    USED = (
        "Another machine has used this invitation. If it was not one of yours, phone the "
        "coordinator now, so that they reject its request. Then ask for a new invitation."
    )
    REJECTED = "The coordinator has rejected this site's request. Ask them why."
    OTHER_KEYS = (
        "A site of this name is already admitted, with other keys. The coordinator must revoke "
        "it first, and invite it again."
    )
    UNREADABLE = "The request does not fit the invitation. Ask the coordinator for a new one."
    BUSY = "The server cannot take the request just now. Try again in a minute."


class JoinRefusedError(CorneafedError):
    """The server raises it, and the site raises it again."""

    def __init__(self, refusal: JoinRefusal) -> None:
        super().__init__(refusal)
        self.refusal = refusal


class IssuedInvitation(Spec):
    """The coordinator's record of a site's latest invitation, and of the request that used it."""

    invitation: Invitation
    nonce: Hex32
    request: JoinRequest | None = None
    received: str | None = None
    rejected: bool = False


class Register(Stored):
    """The coordinator's record of its federation."""

    address: Address
    fold_key: Hex32
    invited: tuple[str, ...] = ()
    roster: Roster = Roster()
    revoked: tuple[EnrolledSite, ...] = ()
    issued: dict[str, IssuedInvitation] = {}  # by name

    def issued_with(self, secret: str) -> IssuedInvitation | None:
        for issued in self.issued.values():
            ticket = issued.invitation.ticket
            if ticket and secrets.compare_digest(ticket.secret.encode(), secret.encode()):
                return issued
        return None

    def rejected(self) -> list[EnrolledSite]:
        rejected = (each.request for each in self.issued.values() if each.rejected)
        return [request.member for request in rejected if request]


class Presence(Spec):
    """A site's connection state at the server. None of it derives from patient data."""

    state: Literal["unheard", "offline", "refused", "idle", "working"] = "unheard"
    since: int | None = None  # seconds since 1970
    why: str = ""  # the reason, if the site is refused
    roster: int = 0  # the number of the last roster that a person at the site confirmed

    @property
    def online(self) -> bool:
        return self.state in ("idle", "working")

    def describe(self, roster: Roster) -> str:
        """Put the state into words, and say if the site has yet to confirm `roster`."""
        since = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self.since))
        text = {
            "unheard": "offline",
            "offline": f"offline since {since}",
            "refused": f"refused, because {self.why}",
            "idle": "online, idle",
            "working": f"online, working on a request since {since}",
        }[self.state]
        behind = self.online and self.roster != roster.number
        return f"{text}; has not confirmed this roster" if behind else text


class Presences(Spec):
    """The connection state of every site, by name."""

    version: str  # of the server
    sites: dict[str, Presence]


class ServerStatus(Spec):
    """What the server tells an admitted site every few seconds."""

    session: str  # changes when the server restarts
    roster: Roster
    sites: dict[str, Presence]
    steps: tuple[Step, ...]  # of the job that is running
