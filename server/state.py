"""The coordinator's state folder: its authority, its certificate and its register of sites."""

import secrets
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from corneafed.common.errors import InputError
from corneafed.common.files import OWNER_ONLY, delete_file, write_atomic
from corneafed.common.folders import exclusive_lock, make_private
from corneafed.common.stored import Stored
from corneafed.common.text import quote, suggestion
from corneafed.federation.enrolment import (
    Address,
    EnrolledSite,
    Invitation,
    IssuedInvitation,
    JoinReceipt,
    JoinRefusal,
    JoinRefusedError,
    JoinRequest,
    Register,
    Roster,
    plain_name,
    typed_as,
)
from corneafed.federation.join_code import join_code
from corneafed.flower import credentials
from corneafed.server import invitations

INVITATION_DAYS, _MOST_DAYS = 7, 90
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
        if not state.exists and _holds_other_files(folder):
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

    def invite(self, name: str, *, days: float = INVITATION_DAYS) -> Invitation:
        """Return a new invitation for the site, in place of any earlier one."""
        if not 0 < days <= _MOST_DAYS:
            raise InputError(f"An invitation lasts for more than 0 days, and at most {_MOST_DAYS}.")
        with self._editing():
            register = self.register()
            issued = invitations.issue(self.plain_invitation(name), days=days)
            invited = tuple(dict.fromkeys([*register.invited, name]))
            self._save_issued(register.model_copy(update={"invited": invited}), issued)
        return issued.invitation

    def open_invitation(self, name: str) -> Invitation | None:
        """Return the site's invitation, unless it has been used or has expired."""
        issued = self.register().issued.get(name)
        usable = issued and not issued.request and not issued.invitation.expired
        return issued.invitation if issued and usable else None

    def receive(self, secret: str, request: JoinRequest) -> JoinReceipt:
        """Store a join request that came over the link. Raises `JoinRefusedError`."""
        with self._editing():
            register = self.register()
            if (issued := register.issued_with(secret)) is None:
                raise JoinRefusedError(JoinRefusal.UNKNOWN)
            self._save_issued(register, invitations.answered(issued, request, register.roster))
        return JoinReceipt(nonce=issued.nonce, admitted=request.member in register.roster.members)

    def pending(self, name: str) -> tuple[IssuedInvitation, JoinRequest]:
        """Return the request that the site has sent over the link, or raise `InputError`."""
        register = self.register()
        if (issued := register.issued.get(name)) is None:
            raise InputError(
                f"{quote(name)} is neither an invited site nor a request file"
                f"{suggestion(name, register.issued)}"
            )
        if issued.request is None or issued.rejected:
            raise InputError(f"No request from {quote(name)} is waiting.")
        return issued, issued.request

    def admit_request(self, name: str, code: str) -> Roster:
        """Admit the site whose request came over the link, given the code that it read out."""
        issued, request = self.pending(name)
        if not typed_as(code, join_code(issued.invitation, request, issued.nonce)):
            raise InputError(
                f"That is not the code of the request from {quote(name)}. Have its 8 digits read "
                "out again. If you typed them rightly, someone else has answered the invitation: "
                "tell the site, reject the request, and send a new invitation by another route."
            )
        return self.admit(request.member)

    def admit(self, member: EnrolledSite) -> Roster:
        """Add an invited site's keys to the roster, and return the roster."""
        with self._editing():
            register = self.register()
            others = register.roster.by_name()
            if member.federation != self.plain_invitation(member.name).federation:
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

    def reject(self, name: str) -> None:
        """Reject the request of a site that is not admitted, or cancel its invitation."""
        with self._editing():
            register = self.register()
            issued, known = register.issued.get(name), [*register.invited, *register.issued]
            if name in register.roster.by_name():
                raise InputError(f"{quote(name)} is admitted. Revoke it instead.")
            if name not in known:
                raise InputError(
                    f"No site called {quote(name)} is invited{suggestion(name, known)}"
                )
            if issued and issued.request:  # kept, so that its site can be told
                rejected = issued.model_copy(update={"rejected": True})
                self._save_issued(_uninvited(register, name), rejected)
            else:
                self._save(_uninvited(register, name))

    def revoke(self, name: str) -> Roster:
        """Remove a site from the roster and from the invited sites, and return the roster."""
        with self._editing():
            register = self.register()
            members = register.roster.by_name()
            if name not in members:
                raise InputError(
                    f"No admitted site is called {quote(name)}{suggestion(name, list(members))}"
                )
            revoked = (*register.revoked, members.pop(name))
            register = _uninvited(register, name).model_copy(update={"revoked": revoked})
            return self._change_roster(register, list(members.values()))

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

    @property
    def awaited_file(self) -> Path:
        return self.folder / "awaited.json"

    def step_log(self, job: str) -> Path:
        """Return the file with a line for each step that the job has begun."""
        return self.folder / "jobs" / f"{job}.log"

    def current_job(self) -> str | None:
        """Return the id of the job that the server is to run. It outlasts a restart."""
        return next((file.name for file in self._current_job_folder.glob("[!.]*")), None)

    def set_current_job(self, job: str | None) -> None:
        """Call it within `JobStore.editing`."""
        if before := self.current_job():
            delete_file(self._current_job_folder / before)
        if job:  # only the name is read, since Windows cannot delete a file that is open
            write_atomic(self._current_job_folder / job, b"")

    @property
    def _current_job_folder(self) -> Path:
        return self.folder / "current-job"

    def plain_invitation(self, name: str) -> Invitation:
        """Return the site's invitation without a ticket, which invites nobody."""
        register, authority = self.register(), _Authority.load(self._authority_file).certificate
        return Invitation(
            name=plain_name(name),
            address=register.address,
            authority=authority,
            fold_key=register.fold_key,
        )

    def _change_roster(self, register: Register, members: list[EnrolledSite]) -> Roster:
        ordered = tuple(sorted(members, key=lambda member: member.name))
        roster = Roster(number=register.roster.number + 1, members=ordered)
        self._save(register.model_copy(update={"roster": roster}))
        return roster

    def _editing(self) -> AbstractContextManager[None]:
        busy = "Another command is changing the register. Try again."
        return exclusive_lock(self.folder / "register.lock", otherwise=busy)

    def _save_issued(self, register: Register, issued: IssuedInvitation) -> None:
        latest = register.issued | {issued.invitation.name: issued}
        self._save(register.model_copy(update={"issued": latest}))

    def _save(self, register: Register) -> None:
        register.save(self._register_file)

    @property
    def _register_file(self) -> Path:
        return self.folder / "register.json"

    @property
    def _authority_file(self) -> Path:
        return self.folder / "authority.json"


def _uninvited(register: Register, name: str) -> Register:
    invited = tuple(each for each in register.invited if each != name)
    issued = {other: each for other, each in register.issued.items() if other != name}
    return register.model_copy(update={"invited": invited, "issued": issued})


def _holds_other_files(folder: Path) -> bool:
    """The console keeps a folder of its own there, from before the federation is founded."""
    return folder.is_file() or any(each.name != "console" for each in folder.glob("*"))
