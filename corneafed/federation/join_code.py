"""The code that a site reads to the coordinator, which shows that each has the other's keys.

It is a short authenticated string (Vaudenay 2005): a hash of the invitation, the site's keys, and
a nonce from each side. The invitation commits the server to its nonce, which is revealed only once
the site's request is stored, and an invitation takes one request. So someone who swaps the
invitation and sits between the two must fix each half of the exchange before learning the nonce
that decides its code. The two codes then match by chance alone, once in 10^8.
"""

import hashlib
import re

from corneafed.common.errors import InputError
from corneafed.federation.enrolment import Invitation, JoinRequest

_DIGITS = 8


def commitment_to(nonce: str) -> str:
    return hashlib.sha256(f"corneafed join nonce {nonce}".encode()).hexdigest()


def join_code(invitation: Invitation, request: JoinRequest, server_nonce: str) -> str:
    """Return a code such as 1234-5678. Raises `InputError` unless the nonce is the promised one."""
    if invitation.ticket is None or commitment_to(server_nonce) != invitation.ticket.commitment:
        raise InputError(
            "The server's answer does not fit the invitation, which may have been changed on its "
            "way. Phone the coordinator for a new one."
        )
    exchange = "\n".join([invitation.model_dump_json(), request.model_dump_json(), server_nonce])
    number = int.from_bytes(hashlib.sha256(exchange.encode()).digest()) % 10**_DIGITS
    return "-".join(re.findall("....", f"{number:0{_DIGITS}}"))
