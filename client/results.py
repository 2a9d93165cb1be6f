"""The results that a site has received, as a person looks for them: by title and date."""

from dataclasses import dataclass
from pathlib import Path

from corneafed.client.state import SiteState


@dataclass(frozen=True)
class StudyResults:
    """What a site holds of one study. A path is None if there is no such file or folder."""

    job: str
    title: str  # of the job
    task: str
    date: str  # when the study began, in UTC
    folder: Path  # of the whole job
    report: Path | None
    own_report: Path | None  # it may name patients
    model: Path | None


def list_results(state: SiteState, most: int | None = None) -> list[StudyResults]:
    """List each study that has left a report here, newest first, or only the `most` newest."""
    folders, listed = state.result_folders(), []
    for entry in reversed(state.ledger().entries):
        if (folder := folders.get(entry.job)) is None:
            continue
        # A job of several tasks has a folder for each.
        study = folder if (folder / "metrics.json").exists() else folder / entry.task
        results = StudyResults(
            job=entry.job,
            title=state.approvals.title_of(entry.job) or entry.task,
            task=entry.task,
            date=entry.time.split()[0],
            folder=folder,
            report=_existing(study / "report.html"),
            own_report=_existing(state.own_report(entry.job, entry.task)),
            model=_existing(study / "model"),
        )
        if results.report:
            listed.append(results)
        if len(listed) == most:
            break
    return listed


def _existing(path: Path) -> Path | None:
    return path if path.exists() else None
