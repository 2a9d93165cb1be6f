"""The short form in which people see a job's or a model's hash."""

_DIGITS = 12


def short_id(digest: str) -> str:
    return digest[:_DIGITS]
