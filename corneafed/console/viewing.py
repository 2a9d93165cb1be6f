"""Opens a model in the page of `corneafed view`, which has a process and an address of its own."""

import hashlib
from functools import partial
from pathlib import Path

from corneafed import api
from corneafed.common.errors import InputError
from corneafed.common.stored import Stored
from corneafed.console.background import Workspace
from corneafed.console.visit import Page, Visit

_VIEWER = "viewer-"
_MOST_OPEN = 3  # each holds its networks in memory


class _Viewer(Stored):
    url: str


def open_viewer(visit: Visit, model: Path | None, *, title: str, site: Path | None = None) -> Page:
    """Return a page that goes on to the model's once it is ready."""
    if model is None or not model.is_dir():
        raise InputError("That model is no longer there. It may have been moved or deleted.")
    background, name = visit.background, _VIEWER + hashlib.sha256(bytes(model)).hexdigest()[:16]
    others = [each for each in background.running() if each.startswith(_VIEWER) and each != name]
    for each in others[: 1 - _MOST_OPEN]:
        background.forget(each)
    # A change in the site file's device settings needs a new viewer.
    settings = hashlib.sha256(site.read_bytes()).hexdigest() if site else ""
    poll = partial(background.status, name, _Viewer, _serve, model, site or "", settings)
    if (status := poll()).result and name not in background.running():  # of an earlier console
        background.forget(name)
        status = poll()
    if status.failure:
        background.forget(name)
        raise InputError(status.failure)
    return Page("viewer.html", title=title, status=status)


def _serve(workspace: Workspace, model: str, site: str, _settings: str) -> None:
    with workspace.progress("Loading the model", None):
        viewer = api.load(model, site=site or None).viewer()
    workspace.finish(_Viewer(url=viewer.url))
    viewer.serve_forever()
