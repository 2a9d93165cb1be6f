"""Each member's losses so far, kept beside its checkpoint so that a running job can be watched."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from corneafed.common.files import write_atomic
from corneafed.common.spec import Spec
from corneafed.evaluation.results import Curves

_SUFFIX = ".losses"


class _Losses(Spec):
    member: str
    losses: tuple[float, ...]


def save_losses(losses: Sequence[float], checkpoints: Path | None, member: str) -> None:
    if checkpoints is not None:
        content = _Losses(member=member, losses=tuple(losses)).model_dump_json()
        name = hashlib.sha256(member.encode()).hexdigest()[:16]  # a member's name is any text
        write_atomic(checkpoints / f"{name}{_SUFFIX}", content.encode())


def curves_so_far(checkpoints: Path) -> Curves | None:
    """Chart the rounds that are saved in a task's folder of checkpoints, if there are any."""
    try:
        files = checkpoints.rglob(f"*{_SUFFIX}")
        saved = [_Losses.model_validate_json(file.read_bytes()) for file in files]
    except (OSError, ValueError):  # the job has just finished, and deleted them
        return None
    if not saved:
        return None
    return Curves(
        title="Validation loss by round",
        caption="Over all sites' validation patients. Round 0 is the start.",
        x_label="Round",
        y_label="Loss",
        lines=dict(sorted((each.member, tuple(enumerate(each.losses))) for each in saved)),
    )
