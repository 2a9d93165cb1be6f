"""The end of `check`: a draft of the site file, if headers or words were not understood."""

from pathlib import Path

from corneafed.api.locations import SITE_FILE_SUFFIXES
from corneafed.cli.terminal import console
from corneafed.client.site_draft import draft
from corneafed.inference.check.inspection import Inspection
from corneafed.inference.check.page import write_private


def offer_draft(inspection: Inspection, given: Path, out: Path | None) -> None:
    """Print and save a draft. `given` is the export or site file that was checked."""
    if not inspection.guesses.unsettled:
        return
    task = inspection.task.name
    site_file = given if given.suffix.lower() in SITE_FILE_SUFFIXES else None
    text = draft(task, inspection.guesses, export=given, site_file=site_file)
    console.print("\nA site file, with guesses that have not been used", style="bold")
    console.out(text)
    path = write_private(text, out, f"site-{task}", ".yaml")
    console.print(f"Draft: {path}\nConfirm it, keep it as your site file, and check that.")
