"""The rules of an invitation: it takes one join request, and only until it expires."""

import secrets

from corneafed.common.stored import now
from corneafed.federation.enrolment import (
    Invitation,
    IssuedInvitation,
    JoinRefusal,
    JoinRefusedError,
    JoinRequest,
    Roster,
    Ticket,
)
from corneafed.federation.join_code import commitment_to


def issue(invitation: Invitation, *, days: float) -> IssuedInvitation:
    """Give the invitation a new ticket."""
    nonce = secrets.token_hex(32)
    ticket = Ticket(
        secret=secrets.token_hex(32), expires=now(days_later=days), commitment=commitment_to(nonce)
    )
    return IssuedInvitation(
        invitation=invitation.model_copy(update={"ticket": ticket}), nonce=nonce
    )


def answered(issued: IssuedInvitation, request: JoinRequest, roster: Roster) -> IssuedInvitation:
    """Bind the invitation to `request`, or raise `JoinRefusedError`."""
    invitation, member = issued.invitation, request.member
    if issued.rejected:
        raise JoinRefusedError(JoinRefusal.REJECTED)
    if issued.request == request:  # the site did not get the first answer
        return issued
    if issued.request:
        raise JoinRefusedError(JoinRefusal.USED)
    if invitation.expired:
        raise JoinRefusedError(JoinRefusal.EXPIRED)
    if (member.name, member.federation) != (invitation.name, invitation.federation):
        raise JoinRefusedError(JoinRefusal.UNREADABLE)
    if roster.by_name().get(member.name, member) != member:
        raise JoinRefusedError(JoinRefusal.OTHER_KEYS)
    return issued.model_copy(update={"request": request, "received": now()})
