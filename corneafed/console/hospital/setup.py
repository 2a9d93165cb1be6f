"""The steps from an invitation to a connected hospital, and which of them is next."""

from dataclasses import dataclass

from corneafed.client.membership import Membership
from corneafed.console.folder import ConsoleFolder
from corneafed.console.hospital import site_settings
from corneafed.console.hospital.site_settings import ExportDraft, invitation_file

_STEPS = {
    "invitation": "Invitation",
    "export": "Folder",
    "columns": "Columns",
    "check": "Check",
    "policy": "Rules",
    "join": "Join",
    "confirm": "Hospitals",
}


@dataclass(frozen=True)
class SetupStep:
    """A page's place among the steps."""

    index: int
    labels: tuple[str, ...] = tuple(_STEPS.values())


def has_joined(folder: ConsoleFolder) -> bool:
    return (folder.state / "membership.json").exists()


def is_set_up(folder: ConsoleFolder) -> bool:
    """Whether the hospital has ever confirmed the others, which is the last step."""
    return has_joined(folder) and bool(Membership.of(folder.state).roster.members)


def can_connect(folder: ConsoleFolder) -> bool:
    """Whether the client may start. It never runs under a policy that no person has seen."""
    answered = is_set_up(folder) or not invitation_file(folder).exists()
    return has_joined(folder) and answered and "policy" in site_settings.content(folder)


def step(folder: ConsoleFolder, screen: str) -> SetupStep | None:
    """Return the place of a screen, or None once the steps are behind this hospital."""
    return None if is_set_up(folder) else SetupStep(list(_STEPS).index(screen))


def next_step(folder: ConsoleFolder) -> str:
    """Return the screen of the first step that is not done, or the home page."""
    if is_set_up(folder):
        return "home"
    if not (has_joined(folder) or invitation_file(folder).exists()):
        return "invitation"
    data = site_settings.content(folder)
    if draft := ExportDraft.of(folder):
        return "check" if draft.confirmed else "columns"
    if not data["exports"]:
        return "export"
    if "policy" not in data:
        return "policy"
    return "join" if invitation_file(folder).exists() else "confirm"
