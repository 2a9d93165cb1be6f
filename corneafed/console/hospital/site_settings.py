"""The site file that the console keeps, and the one export that is being set up."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from corneafed.client.membership import Membership
from corneafed.client.proposed_studies import last_proposed
from corneafed.client.site_file import SiteFile, parse_site_file
from corneafed.common.errors import InputError
from corneafed.common.files import delete_file
from corneafed.common.plugin_loading import only_plugins
from corneafed.common.stored import Stored, write_state
from corneafed.common.text import quote
from corneafed.common.validation import validate
from corneafed.common.yaml_file import read_yaml, yaml_text
from corneafed.console.folder import ConsoleFolder
from corneafed.console.visit import Visit
from corneafed.data.cases import Target
from corneafed.data.exports.settings import ExportSettings
from corneafed.federation.enrolment import Invitation
from corneafed.studies.registry import installed, settings_of, task_of
from corneafed.tasks.base import Task, TaskRules


class ExportDraft(Stored):
    """An export's entry for the site file. No job reads it until a person has accepted it."""

    task: str
    entry: dict[str, Any]
    confirmed: bool = False  # its columns and words
    refused: tuple[str, ...] = ()  # the columns whose guessed header a person turned down

    @classmethod
    def of(cls, folder: ConsoleFolder) -> Self | None:
        return cls.load(cls._file(folder)) if cls._file(folder).exists() else None

    @classmethod
    def discard(cls, folder: ConsoleFolder) -> None:
        delete_file(cls._file(folder))

    def keep(self, folder: ConsoleFolder) -> None:
        with under_policy(folder):
            self.settings()
        self.save(self._file(folder))

    def settings(self) -> ExportSettings:
        return validate(settings_of(self.task, self.entry), self.entry, "This choice")

    @staticmethod
    def _file(folder: ConsoleFolder) -> Path:
        return folder.own / "draft.json"


@dataclass(frozen=True)
class Wanted:
    """What an export must fit: the last job of its task or, before any, the task's defaults."""

    task: Task
    targets: tuple[Target, ...]
    rules: TaskRules
    job: str = ""  # the title of that job

    @classmethod
    def of(cls, state: Path, name: str) -> Self | None:
        """Return None for a task that a job will declare, until that job has come."""
        with under_policy(ConsoleFolder(state)):
            study = last_proposed(state, name)
        if study:
            task = task_of(study)
            return cls(task, study.targets, study.rules, study.details.title or task.title)
        built_in = installed().get(name)
        return cls(built_in, built_in.targets, built_in.rules()) if built_in else None

    @classmethod
    def required(cls, state: Path, name: str) -> Self:
        if (wanted := cls.of(state, name)) is None:
            raise InputError(f"No job has come yet that says what {quote(name)} needs.")
        return wanted


def invitation_file(folder: ConsoleFolder) -> Path:
    """Where an invitation lies from when it is opened until it is answered."""
    return folder.own / "invitation.json"


def site_name(folder: ConsoleFolder) -> str:
    if invitation_file(folder).exists():
        return Invitation.read(invitation_file(folder)).name
    return Membership.of(folder.state).member.name


def content(folder: ConsoleFolder) -> dict[str, Any]:
    """Return the site file's data. Keys that the console has no form for are kept as they are."""
    if not folder.site_file.exists():
        return {"name": site_name(folder), "exports": {}}
    data: Any = read_yaml(folder.site_file)
    parsed(folder, data)
    return dict(data)


def parsed(folder: ConsoleFolder, data: object = None) -> SiteFile:
    data = data or content(folder)
    return parse_site_file(data, source=str(folder.site_file), beside=folder.state)


def under_policy(folder: ConsoleFolder) -> AbstractContextManager[None]:
    """Import only the plug-ins that the site's policy names, as its client does."""
    return only_plugins(parsed(folder).policy.plugins)


def save(visit: Visit, **changes: object) -> None:
    """Change the site file's top-level keys, and have a running client take them up."""
    folder = visit.folder
    before = content(folder)
    if (data := before | changes) != before:
        parsed(folder, data)
        write_state(folder.site_file, yaml_text(data).encode())
        visit.service.restart()
