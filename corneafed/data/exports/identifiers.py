"""Patient ids, and the ways in which a spreadsheet respells them."""

import re

from corneafed.common.text import fold

_WHOLE_NUMBER = re.compile(r"(\d+)[.,]0+")


def patient_key(identifier: str) -> str:
    """Normalise a patient id as `Case.patient` holds it. Use it to join other tables."""
    return fold(identifier)


def plain_id(patient: str) -> str:
    """Strip an id's leading zeros, since a spreadsheet may have dropped them in some rows.

    Sites store hashes of the result, so it must never change.
    """
    return patient.lstrip("0")


def bare_id(patient: str) -> str:
    """Reduce an id to what all of its spellings share: 007, 7 and 7.0 give 7."""
    whole = _WHOLE_NUMBER.fullmatch(patient)
    return (whole[1] if whole else patient).lstrip("0")


def spellings_of(patient: str) -> set[str]:
    """The `plain_id`s under which a patient may have been stored."""
    bare = bare_id(patient)
    decimals = (".0", ",0", ".00", ",00") if bare.isdigit() or not bare else ()
    return {plain_id(patient), bare, *(bare + each for each in decimals)}
