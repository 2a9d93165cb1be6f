"""A simulated site, which can be opened in this process or in its own."""

import hashlib
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from corneafed.client.export_loading import AbsentPartsError, read_export
from corneafed.client.handler import SiteHandler
from corneafed.client.identity import Identity
from corneafed.client.local_records import LocalRecords
from corneafed.client.site_file import SiteFile, parse_site_file
from corneafed.client.state import SiteState
from corneafed.common.arrays import Floats
from corneafed.common.errors import CorneafedError, InputError
from corneafed.common.files import write_atomic
from corneafed.common.progress import Progress, silent
from corneafed.common.resources import Resources
from corneafed.common.spec import Spec, pack, unpack
from corneafed.common.stored import temporary_state
from corneafed.data.cases import Case
from corneafed.data.exports.export import Export
from corneafed.data.exports.settings import ExportSettings
from corneafed.evaluation.ensemble import ENSEMBLE_PREDICTIONS
from corneafed.federation.site_context import SiteContext
from corneafed.federation.transport import Handler
from corneafed.studies.protocol import RunConfig, Study

Reader = Callable[[ExportSettings, Study], Export]


class ScoredCases(Spec):
    """The cases that a simulated site used, and the federated model's predictions for them."""

    ids: tuple[tuple[str, str], ...]  # of each case's patient, and its own
    labels: tuple[dict[str, str], ...]  # after any merge
    predictions: dict[str, Floats]  # by target, `(cases, outputs)`; NaN if it was not scored

    @classmethod
    def of(cls, site: SiteContext) -> Self:
        scored = site.within(site.folding.scored)[:, None]
        return cls(
            ids=tuple((case.patient, case.id) for case in site.cases),
            labels=tuple(dict(case.labels) for case in site.cases),
            predictions={
                target: np.where(scored, outputs, np.nan)
                for target, outputs in site.state[ENSEMBLE_PREDICTIONS].items()
            },
        )


class _ObservedHandler(SiteHandler):
    """Shows the simulation an exact run's cases, which no message could."""

    observed: SiteContext | None = None

    def _site(self, config: RunConfig, export: Export, cases: Sequence[Case]) -> SiteContext:
        site = super()._site(config, export, cases)
        self.observed = None if config.study.privacy else site
        return site


class SimulatedSite(Spec):
    """Everything that is needed to start a simulated site, in a form that can be saved."""

    settings: dict[str, Any]  # as in a site file
    identity: Identity
    patients: frozenset[str] | None  # its share of an export that all sites read
    records: LocalRecords = LocalRecords()
    error_file: Path  # its temporary state folder is beside this

    @staticmethod
    def describe(file: SiteFile) -> dict[str, Any]:
        """Convert a site file to `settings`, with absolute export paths."""
        exports = {
            task: each.model_copy(update={"export": each.export.absolute()}).model_dump(mode="json")
            for task, each in file.exports.items()
        }
        return {"name": file.name, "exports": exports, "policy": file.policy.model_dump()}

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())

    def save(self, path: Path) -> Path:
        write_atomic(path, self.model_dump_json().encode(), mode=0o600)
        return path

    def file(self) -> SiteFile:
        return parse_site_file(self.settings, source="a simulated site", beside=Path())

    def open(self, progress: Progress = silent, read: Reader = read_export) -> Handler:
        """Return the function that handles this site's messages, as a deployed site would."""
        file = self.file()

        def own_share(settings: ExportSettings, study: Study) -> Export:
            export = read(settings, study)
            if self.patients is None:
                return export
            return replace(
                export,
                cases=tuple(each for each in export.cases if each.patient in self.patients),
                left_out=tuple(each for each in export.left_out if each.patient in self.patients),
            )

        resources = Resources.default(lambda what, total: progress(f"{file.name}: {what}", total))
        with temporary_state():
            state = SiteState.create(self.error_file.with_suffix(".state"))
        handler = _ObservedHandler(
            file, self.identity, resources, self._record, own_share, state, self.records
        )

        @temporary_state()
        def approving(payload: bytes) -> bytes:
            """Whoever simulates a job has approved it."""
            reply = handler.handle(payload)
            if waiting := state.approvals.waiting():
                state.decide(waiting[0], "approved")
                reply = handler.handle(payload)
            if (site := handler.observed) and ENSEMBLE_PREDICTIONS in site.state:
                write_atomic(self.error_file.with_suffix(".scored"), pack(ScoredCases.of(site)))
                handler.observed = None
            return reply

        return approving

    def scored(self) -> ScoredCases:
        """Return what the site scored in its last exact run."""
        return unpack(ScoredCases, self.error_file.with_suffix(".scored").read_bytes())

    def _record(self, error: Exception) -> None:
        """Save an error in full: in a simulation, the coordinator's user owns every site too."""
        expected = isinstance(error, CorneafedError)
        text = str(error) if expected else "".join(traceback.format_exception(error))
        if isinstance(error, AbsentPartsError):
            digest = hashlib.sha256(text.encode()).hexdigest()[:16]
            write_atomic(self.error_file.with_suffix(f".{digest}.absent"), text.encode())
        else:
            write_atomic(self.error_file, text.encode())

    def absent_parts(self) -> list[str]:
        """Return the listings of what private runs have counted as absent."""
        files = self.error_file.parent.glob(f"{self.error_file.stem}.*.absent")
        return [file.read_text("utf-8") for file in sorted(files)]

    def explain(self, *, bad_input: bool) -> CorneafedError | None:
        """Return the site's last error, if any, as an `InputError` if `bad_input`."""
        if not self.error_file.exists():
            return None
        return (InputError if bad_input else CorneafedError)(self.error_file.read_text("utf-8"))
