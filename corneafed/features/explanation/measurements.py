"""Named measurements, by which an answer is explained in a clinician's terms."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measurement:
    """A quantity that some of an encoder's features express."""

    name: str  # its column in `check --values`
    label: str
    unit: str
    features: tuple[int, ...]  # positions in the encoder's row
    signed: bool = True  # False for a size, which is never below zero
