"""Membership of a federation: the enrolment files, the roster and the server's status.

Nothing here is secret from the sites. A fingerprint, read out by phone, shows that a file arrived
unchanged.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from corneafed.common.activity import Step
from corneafed.common.errors import InputError
from corneafed.common.files import OWNER_ONLY, write_atomic
from corneafed.common.spec import Spec
from corneafed.common.stored import Stored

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


Name = Annotated[str, AfterValidator(plain_name)]
Hex32 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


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
        digits = hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:20]
        return "-".join(re.findall("....", digits))

    def has_fingerprint(self, typed: str) -> bool:
        """Compare a typed fingerprint with this one, ignoring case and punctuation."""
        return re.sub(r"[\W_]", "", typed.lower()) == self.fingerprint.replace("-", "")


class EnrolmentFile(Fingerprinted):
    """A file that the coordinator and a site exchange outside the protocol, to enrol the site."""

    kind: str

    def write(self, path: Path) -> None:
        """Write the file, refusing to overwrite one with different content."""
        content = self.model_dump_json(indent=1).encode()
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise InputError(f"{path} already exists. Name a new file.")
        write_atomic(path, content, mode=OWNER_ONLY)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the file, raising `InputError` if it is damaged, too new or of another kind."""
        wanted = cls.model_fields["kind"].default
        try:
            with path.open("rb") as file:
                fields = json.loads(file.read(_LARGEST_FILE))
            if fields["format"] > cls.current_format():
                raise InputError(f"{path} was written by a later corneafed: upgrade to read it.")
            if fields["kind"] != wanted:
                raise InputError(
                    f"{path} is a {fields['kind']!r}; this command takes a {wanted!r}."
                )
            return cls.model_validate(fields)
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(
                f"{path} is damaged, or is not a {wanted}. Ask for it again."
            ) from error

    def verify(self, typed: str) -> None:
        """Raise `InputError` unless `typed` is this file's fingerprint."""
        if not self.has_fingerprint(typed):
            raise InputError(
                f"That is not the fingerprint of this {self.kind}. Check the 20 characters with "
                "its sender. If you typed them rightly, the file was changed on its way: do not "
                "use it."
            )


class Invitation(EnrolmentFile):
    """The coordinator's invitation to one site: where to connect, and whom to trust."""

    kind: str = "corneafed invitation"

    name: Name
    address: Address
    authority: str  # the CA certificate that signs the server's certificate, as PEM
    fold_key: Hex32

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


class Register(Stored):
    """The coordinator's record of its federation."""

    address: Address
    fold_key: Hex32
    invited: tuple[str, ...] = ()
    roster: Roster = Roster()
    revoked: tuple[EnrolledSite, ...] = ()


class Presence(Spec):
    """A site's connection state at the server. None of it derives from patient data."""

    state: Literal["unheard", "offline", "refused", "idle", "working"] = "unheard"
    since: int | None = None  # seconds since 1970
    why: str = ""  # the reason, if the site is refused
    roster: int = 0  # the number of the last roster that a person at the site confirmed

    @property
    def online(self) -> bool:
        return self.state in ("idle", "working")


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
