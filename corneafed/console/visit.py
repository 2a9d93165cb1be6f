"""What a page or an action is given, and what it may answer with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlencode

from starlette.datastructures import ImmutableMultiDict

from corneafed.common.errors import InputError
from corneafed.console.background import Background
from corneafed.console.folder import ConsoleFolder
from corneafed.console.service import Service


@dataclass(frozen=True)
class Upload:
    """A small file that was sent with a form."""

    name: str
    content: bytes


@dataclass(frozen=True)
class Visit:
    """One request: the console's parts, and the values of its address and its form."""

    folder: ConsoleFolder
    service: Service
    background: Background
    values: ImmutableMultiDict[str, str]
    uploads: Mapping[str, Upload] = field(default_factory=dict)

    def text(self, name: str) -> str:
        """Return a value without the space around it, or "" if it was not given."""
        return self.values.get(name, "").strip()

    def upload(self, name: str) -> Upload:
        if name not in self.uploads:
            raise InputError("Choose the file first.")
        return self.uploads[name]


class Page:
    """A template to show, with its values."""

    def __init__(self, template: str, /, **values: object) -> None:
        self.template, self.values = template, values


class Go:
    """The page to go to next, with the values of its address and a message to show there."""

    def __init__(self, page: str, /, message: str = "", **query: str) -> None:
        self.address, self.message = address(page, **query), message


def address(page: str, /, **query: object) -> str:
    """Return a page's relative address. All pages lie side by side, below the secret."""
    given = urlencode(
        {name: value for name, value in query.items() if value}, True, errors="replace"
    )
    return f"./{page}?{given}" if given else f"./{page}"
