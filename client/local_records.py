"""What a site keeps of its runs for its own use: who trained each model, and its local reports."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from corneafed.client.local_report import write_local_report
from corneafed.client.state import SiteState
from corneafed.client.training_records import TrainingRecords
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.site_context import SiteContext
from corneafed.studies.evaluation import load_stored_model
from corneafed.studies.protocol import CloseRun, EvaluationStudy, Study
from corneafed.studies.saved_model import Model, load_model


@dataclass(frozen=True)
class LocalRecords:
    """The folders for a site's local records. A record whose folder is None is not kept."""

    reports: Path | None = None
    trained: Path | None = None
    results: Path | None = None  # where the job's models arrive; without it, no mistake is listed
    suffix: str = ""  # added to a report's file name
    synthetic: bool = False

    @classmethod
    def of(cls, state: SiteState, job: str) -> Self:
        return cls(
            state.local_reports, state.trained, state.results_of(job), state.report_suffix(job)
        )

    def begin_training(self, run: str, patients: Iterable[str]) -> None:
        if self.trained:
            TrainingRecords(self.trained).begin(run, patients)

    def finish_training(self, close: CloseRun) -> None:
        if self.trained and close.model:
            TrainingRecords(self.trained).finish(close.run, close.model)

    def who_trained(self, study: EvaluationStudy, *, name: str) -> Container[str]:
        """Return the patients who trained the study's model at the site called `name`.

        A site that took part in the training and has lost its record refuses the run.
        """
        record = TrainingRecords(self.trained).of(study.model.sha256) if self.trained else None
        if record is None and name in study.trained_at:
            raise RefusedError(Refusal.NO_RECORD)
        return record or ()

    def report(self, site: SiteContext, study: Study, *, name: str) -> None:
        """Write the run's local report, if there is a folder for it."""
        if self.reports:
            path = self.reports / f"{study.task}{self.suffix}.html"
            model = self._model(study, site.resources.weights)
            write_local_report(path, site, study, name=name, model=model, synthetic=self.synthetic)

    def _model(self, study: Study, store: Path) -> Model | None:
        if self.results is None:
            return None
        if isinstance(study, EvaluationStudy):
            return load_stored_model(study, store)
        folders = self.results / "model", self.results / study.task / "model"
        return next((load_model(folder) for folder in folders if folder.exists()), None)
