"""What a person at a site does to join: answer the invitation, then confirm the other sites."""

from pathlib import Path

from corneafed.client.membership import Contact, Membership, accept
from corneafed.client.state import SiteState
from corneafed.common.errors import InputError
from corneafed.federation.enrolment import Invitation, JoinRequest, Roster
from corneafed.federation.join_code import join_code


def join(
    state: SiteState,
    invitation: Invitation,
    *,
    proxy_ca: Path | None = None,
    new_keys: bool = False,
) -> str | None:
    """Ask the server to admit this site, and return the code to read to the coordinator.

    There is no code if the site is admitted already, as when the server has moved. The same call
    can be made again, and gives the same code.
    """
    from corneafed.flower.status_client import StatusClient

    if invitation.ticket is None:
        raise InputError(
            "That invitation is from corneafed 0.3 or earlier, and is answered with a file. Ask "
            "for a new one."
        )
    membership = accept(state.folder, invitation, new_keys=new_keys)
    if membership.code:
        return membership.code
    request = JoinRequest(member=membership.member, nonce=membership.nonce)
    receipt = StatusClient(membership.route(proxy_ca)).join(invitation.ticket.secret, request)
    code = join_code(invitation, request, receipt.nonce)
    # Only a server that this site trusted before can spare it the phone call.
    if receipt.admitted and membership.roster.members:
        return None
    membership.model_copy(update={"code": code}).keep(state.folder)
    return code


def confirm_roster(state: SiteState, fingerprint: str) -> Roster:
    """Share masks with the sites of the roster that a person has read, and return that roster."""
    membership = Membership.of(state.folder)
    if membership.roster.has_fingerprint(fingerprint):
        return membership.roster
    roster = Contact.of(state.folder).new_roster(state.folder)
    if roster is None or not roster.has_fingerprint(fingerprint):
        raise InputError("No roster with that fingerprint is waiting. Read the one that is.")
    confirmed = membership.confirming(roster)
    state.log_act(f"confirmed roster {roster.fingerprint}")
    confirmed.keep(state.folder)
    return roster
