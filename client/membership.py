"""A site's enrolment in its federation: its keys, and the roster that a person has confirmed."""

import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Self

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from pydantic import Field

from corneafed.client.identity import Identity
from corneafed.common.errors import InputError
from corneafed.common.files import delete_file, write_atomic
from corneafed.common.stored import StateError, Stored
from corneafed.federation.enrolment import (
    EnrolledSite,
    Invitation,
    JoinRefusal,
    Roster,
    ServerStatus,
)

if TYPE_CHECKING:
    from corneafed.flower.status_client import Route

_MEMBERSHIP, _CONTACT = "membership.json", "contact.json"


class Membership(Stored):
    """A site's invitation, keys and confirmed roster, as stored in its state folder."""

    invitation: Invitation
    member: EnrolledSite  # the public halves of the two keys; nothing else leaves the site
    node_key: str  # private, as PEM
    mask_key: str  # private, in hexadecimal
    roster: Roster = Roster()
    nonce: str = Field(default_factory=lambda: secrets.token_hex(32))  # new for each invitation
    code: str | None = None  # from the server's answer until a roster is confirmed

    @classmethod
    def of(cls, folder: Path) -> Self:
        if not (folder / _MEMBERSHIP).exists():
            raise InputError(f"{folder} has not joined a federation. `client join` does that.")
        return cls.load(folder / _MEMBERSHIP)

    def keep(self, folder: Path) -> None:
        self.save(folder / _MEMBERSHIP)

    def identity(self) -> Identity:
        roster = {member.name: member.mask_key for member in self.roster.members}
        return Identity(mask_key=self.mask_key, fold_key=self.invitation.fold_key, roster=roster)

    def route(self, proxy_ca: Path | None = None) -> "Route":
        """Return the way to the server. `proxy_ca` is the certificate of an inspecting proxy."""
        from corneafed.flower.status_client import Route

        trust = self.invitation.authority + (_certificates(proxy_ca) if proxy_ca else "")
        return Route(str(self.invitation.address), trust, self.node_key)

    def confirming(self, roster: Roster) -> Self:
        """Return a copy with `roster` confirmed. The roster must hold this site's own keys."""
        if roster.by_name().get(self.member.name) != self.member:
            raise InputError(
                "That roster does not hold this site's own keys. Tell the coordinator."
            )
        return self.model_copy(update={"roster": roster, "code": None})


class Contact(Stored):
    """The last status that the running client received, and why contact failed if it did."""

    status: ServerStatus | None = None
    fault: str | None = None

    @classmethod
    def of(cls, folder: Path) -> Self:
        try:
            return cls.load(folder / _CONTACT)
        except StateError:
            return cls()

    def keep(self, folder: Path) -> None:
        self.save(folder / _CONTACT)

    def new_roster(self, folder: Path) -> Roster | None:
        """Return the server's roster if it differs from the confirmed one."""
        if self.status and self.status.roster != Membership.of(folder).roster:
            return self.status.roster
        return None


def accept(folder: Path, invitation: Invitation, *, new_keys: bool = False) -> Membership:
    """Accept an invitation, and store the site's membership in `folder`.

    A site that has joined before takes the new address. Unless `new_keys`, it keeps its keys and
    its roster.
    """
    from corneafed.flower import credentials

    try:
        credentials.as_pem(invitation.authority.encode())
    except ValueError as error:
        raise InputError("The invitation holds no certificate. Ask for it again.") from error
    before = Membership.of(folder) if (folder / _MEMBERSHIP).exists() else None
    if before and before.invitation == invitation and not new_keys:
        return before
    if invitation.expired:
        raise InputError(JoinRefusal.EXPIRED)
    if before and not new_keys and _same_site(before.invitation, invitation):
        renewed = {"invitation": invitation, "nonce": secrets.token_hex(32), "code": None}
        membership = before.model_copy(update=renewed)
    elif before and not new_keys:
        raise InputError(
            f"{folder} belongs to {before.member.name}, under another invitation. To leave that "
            "one and keep the ledger, add --new-keys."
        )
    else:
        node_key, mask_key = credentials.new_key(), X25519PrivateKey.generate()
        member = EnrolledSite(
            name=invitation.name,
            federation=invitation.federation,
            node_key=credentials.public_key(node_key).decode(),
            mask_key=mask_key.public_key().public_bytes_raw().hex(),
        )
        membership = Membership(
            invitation=invitation,
            member=member,
            node_key=node_key.decode(),
            mask_key=mask_key.private_bytes_raw().hex(),
        )
    membership.keep(folder)
    write_atomic(folder / "authority.pem", invitation.authority.encode())  # for a proxy to trust
    delete_file(folder / _CONTACT)
    return membership


def _same_site(first: Invitation, second: Invitation) -> bool:
    same = {"name", "authority", "fold_key"}
    return first.model_dump(include=same) == second.model_dump(include=same)


def _certificates(file: Path) -> str:
    from corneafed.flower import credentials

    try:
        return credentials.as_pem(file.read_bytes())
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"{file} is not a certificate in PEM or DER form.") from error
