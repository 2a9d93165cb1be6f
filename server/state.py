"""The coordinator's state folder: its authority, its certificate and its register of sites."""

import secrets
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from corneafed.common.errors import InputError
from corneafed.common.files import OWNER_ONLY, write_atomic
from corneafed.common.folders import exclusive_lock, make_private
from corneafed.common.stored import Stored
from corneafed.common.text import quote, suggestion
from corneafed.federation.enrolment import (
    Address,
    EnrolledSite,
    Invitation,
    Register,
    Roster,
    plain_name,
)
from corneafed.flower import credentials

_AUTHORITY_LIFETIME = timedelta(days=20 * 365)
_LIFETIME, _RENEW_WITH = timedelta(days=90), timedelta(days=30)


class _Authority(Stored):
    certificate: str
    key: str


@dataclass(frozen=True)
class ServerState:
    """The files in a coordinator's state folder, and the changes to its register."""

    folder: Path

    @classmethod
    def create(cls, folder: Path, address: Address) -> Self:
        """Set up a new folder. A used one keeps its authority and sites, and takes `address`."""
        state = cls(folder)
        if not state.exists and folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise InputError(f"{folder} holds other files. Name a new folder for the state.")
        make_private(folder)
        with state._editing():
            if state.exists:
                state._save(state.register().model_copy(update={"address": address}))
            else:
                created = credentials.new_authority(_AUTHORITY_LIFETIME)
                authority = _Authority(
                    certificate=created.certificate.decode(), key=created.key.decode()
                )
                authority.save(state._authority_file)
                state._save(Register(address=address, fold_key=secrets.token_hex(32)))
            state.renew_certificate()
        return state

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not cls(folder).exists:
            raise InputError(f"{folder} is not a server's state folder. `server init` makes one.")
        return cls(folder)

    @property
    def exists(self) -> bool:
        return self._register_file.exists()

    def register(self) -> Register:
        return Register.load(self._register_file)

    def invite(self, name: str) -> Invitation:
        """Add `name` to the invited sites, and return its invitation."""
        with self._editing():
            register = self.register()
            if plain_name(name) not in register.invited:
                self._save(register.model_copy(update={"invited": (*register.invited, name)}))
        return self._invitation(name)

    def admit(self, member: EnrolledSite) -> Roster:
        """Add an invited site's join request to the roster, and return the roster."""
        with self._editing():
            register = self.register()
            others = register.roster.by_name()
            if member.federation != self._invitation(member.name).federation:
                raise InputError("That request answers the invitation of another federation.")
            if member.name not in register.invited:
                raise InputError(f"{quote(member.name)} has not been invited.")
            if others.get(member.name) == member:
                return register.roster
            if member.name in others:
                raise InputError(
                    f"{quote(member.name)} is already admitted, with other keys. Revoke it first."
                )
            for other in others.values():
                if member.node_key == other.node_key or member.mask_key == other.mask_key:
                    raise InputError(f"That request has a key of {quote(other.name)}.")
            return self._change_roster(register, [*others.values(), member])

    def revoke(self, name: str) -> Roster:
        """Remove a site from the roster and from the invited sites, and return the roster."""
        with self._editing():
            register = self.register()
            members = register.roster.by_name()
            if name not in members:
                raise InputError(
                    f"No admitted site is called {quote(name)}{suggestion(name, list(members))}"
                )
            change = {
                "revoked": (*register.revoked, members.pop(name)),
                "invited": tuple(each for each in register.invited if each != name),
            }
            return self._change_roster(register.model_copy(update=change), list(members.values()))

    @property
    def certificate_file(self) -> Path:
        """The server's certificate and key, in one file so that they are replaced together."""
        return self.folder / "server.pem"

    def certificate_expiry(self) -> datetime:
        return credentials.expiry(self.certificate_file.read_bytes())

    def certificate_is_due(self) -> bool:
        """Whether the certificate is close enough to its expiry to be renewed."""
        return self.certificate_expiry() - datetime.now(UTC) < _RENEW_WITH

    def renew_certificate(self) -> None:
        """Issue a new server certificate. Sites trust the authority, so they need no change."""
        stored = _Authority.load(self._authority_file)
        authority = credentials.CertifiedKey(stored.certificate.encode(), stored.key.encode())
        issued = credentials.new_server_identity(authority, self.register().address.host, _LIFETIME)
        write_atomic(self.certificate_file, issued.certificate + issued.key, mode=OWNER_ONLY)

    @property
    def endpoint_file(self) -> Path:
        return self.folder / "endpoint.json"

    @property
    def server_lock(self) -> Path:
        return self.folder / "server.lock"

    @property
    def job_lock(self) -> Path:
        return self.folder / "job.lock"

    @property
    def activity_file(self) -> Path:
        return self.folder / "activity.json"

    def _invitation(self, name: str) -> Invitation:
        register, authority = self.register(), _Authority.load(self._authority_file).certificate
        return Invitation(
            name=name, address=register.address, authority=authority, fold_key=register.fold_key
        )

    def _change_roster(self, register: Register, members: list[EnrolledSite]) -> Roster:
        ordered = tuple(sorted(members, key=lambda member: member.name))
        roster = Roster(number=register.roster.number + 1, members=ordered)
        self._save(register.model_copy(update={"roster": roster}))
        return roster

    def _editing(self) -> AbstractContextManager[None]:
        busy = "Another command is changing the register. Try again."
        return exclusive_lock(self.folder / "register.lock", otherwise=busy)

    def _save(self, register: Register) -> None:
        register.save(self._register_file)

    @property
    def _register_file(self) -> Path:
        return self.folder / "register.json"

    @property
    def _authority_file(self) -> Path:
        return self.folder / "authority.json"
