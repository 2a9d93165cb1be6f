"""Checkpoints, which let an interrupted run resume from its last finished round."""

import hashlib
from pathlib import Path
from typing import Literal

from safetensors import SafetensorError

from corneafed.common.arrays import Floats
from corneafed.common.errors import InputError
from corneafed.common.files import write_atomic
from corneafed.common.spec import Spec, pack, unpack
from corneafed.learners.gradient.server import Momenta


class Checkpoint(Spec):
    """The coordinator's state after a round: everything that the next round depends on."""

    format: Literal[1] = 1
    weights: Floats  # (weights,): the global weights
    momenta: Momenta = None
    losses: tuple[float, ...]  # on validation, at the start and after each round
    best_round: int = 0
    best: Floats  # (weights,): those of `best_round`

    @property
    def round(self) -> int:
        return len(self.losses) - 1


def save_checkpoint(checkpoint: Checkpoint, folder: Path | None, member: str) -> None:
    """Replace the member's checkpoint. Without a folder, nothing is saved."""
    if folder is not None:
        write_atomic(_file(folder, member), pack(checkpoint, checksum=True))


def load_checkpoint(folder: Path | None, member: str) -> Checkpoint | None:
    """The member's checkpoint, or None if there is none."""
    if folder is None or not (file := _file(folder, member)).exists():
        return None
    try:
        return unpack(Checkpoint, file.read_bytes())
    except (ValueError, KeyError, SafetensorError) as error:
        raise InputError(
            f"The checkpoint {file} is damaged, or from a newer corneafed. "
            f"Delete it to train {member} from the start."
        ) from error


def _file(folder: Path, member: str) -> Path:
    """The member's name is hashed, since it is user text and may not be a legal file name."""
    return folder / f"{hashlib.sha256(member.encode()).hexdigest()[:16]}.checkpoint"
