"""The console's own files in a state folder, and which role that folder has."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from corneafed.common.errors import InputError
from corneafed.common.folders import make_private, pages_folder
from corneafed.common.stored import Stored

Role = Literal["hospital", "coordinator"]

_OWN = "console"
_MARKS: dict[str, Role] = {
    "register.json": "coordinator",
    "ledger.json": "hospital",
    "audit.jsonl": "hospital",
}


class ServiceSettings(Stored):
    """The options with which the console starts the client or the server."""

    stopped: bool = False  # by a person, so it is not started again
    listen: str | None = None
    proxy: str | None = None
    threads: int | None = Field(None, ge=1, le=1024)


@dataclass(frozen=True)
class ConsoleFolder:
    """A state folder, as the console sees it."""

    state: Path

    @classmethod
    def create(cls, state: Path) -> Self:
        """Open a state folder of either role, or one that is new or empty."""
        folder = cls(state.absolute())
        used = state.exists() and (state.is_file() or any(state.iterdir()))
        if used and not (folder.role or folder.own.is_dir()):
            raise InputError(f"{state} holds other files. Name a new folder for the state.")
        make_private(folder.state)
        folder.own.mkdir(exist_ok=True)
        return folder

    @property
    def role(self) -> Role | None:
        return next((role for name, role in _MARKS.items() if (self.state / name).exists()), None)

    @property
    def own(self) -> Path:
        return self.state / _OWN

    @property
    def site_file(self) -> Path:
        return self.state / "site.yaml"

    @property
    def proxy_certificate(self) -> Path | None:
        """The certificate of a proxy that inspects TLS, if one was given."""
        return self.proxy_certificate_file if self.proxy_certificate_file.exists() else None

    @property
    def proxy_certificate_file(self) -> Path:
        return self.own / "proxy.pem"

    @property
    def scratch(self) -> Path:
        """For the results of background work. They may name patients, so a withdrawal clears it."""
        return pages_folder() / f"console-{hashlib.sha256(bytes(self.state)).hexdigest()[:16]}"

    def settings(self) -> ServiceSettings:
        file = self.own / "settings.json"
        return ServiceSettings.load(file) if file.exists() else ServiceSettings()

    def change_settings(self, **changes: object) -> None:
        ServiceSettings(**dict(self.settings()) | changes).save(self.own / "settings.json")
