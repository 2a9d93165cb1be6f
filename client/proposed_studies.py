"""The study that was last proposed for each task, so that a person can fit the export to it."""

from pathlib import Path

from safetensors import SafetensorError

from corneafed.common.plugin_loading import PluginError
from corneafed.common.spec import Spec, pack, unpack
from corneafed.common.stored import write_state
from corneafed.studies.protocol import Study
from corneafed.studies.registry import registry


class _Proposed(Spec):
    study: Study


def keep_proposed(state: Path, study: Study) -> None:
    write_state(_file(state, study.task), pack(_Proposed(study=study)))


def last_proposed(state: Path, task: str) -> Study | None:
    """Return the task's last study, or None if there is none that this release can read."""
    try:
        return unpack(_Proposed, _file(state, task).read_bytes(), registry()).study
    except (FileNotFoundError, ValueError, KeyError, SafetensorError, PluginError):
        return None


def _file(state: Path, task: str) -> Path:
    return state / "proposed" / f"{task}.study"
