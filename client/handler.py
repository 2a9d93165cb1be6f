"""A hospital's side of every exchange. Whatever goes wrong, only a fixed refusal leaves."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from corneafed.client.audit import AuditRecord
from corneafed.client.export_loading import read_export, site_of, without, without_unreadable
from corneafed.client.file_receiver import FileReceiver
from corneafed.client.identity import Identity
from corneafed.client.local_records import LocalRecords
from corneafed.client.privacy_ledger import LedgerEntry, Spending
from corneafed.client.run_admission import RunAdmission
from corneafed.client.site_file import SiteFile
from corneafed.client.state import SiteState, Withdrawals
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.common.spec import pack, unpack
from corneafed.common.stored import StateError, now
from corneafed.data.cases import Case
from corneafed.data.exports.export import Export
from corneafed.data.exports.settings import ExportSettings
from corneafed.evaluation.analyses.sites import SitePosition
from corneafed.evaluation.saved_model_scoring import SavedModelRef
from corneafed.federation.dp.release_cache import ReleaseCache
from corneafed.federation.file_transfer import FileChunk, FileManifest
from corneafed.federation.gate import Gate
from corneafed.federation.messages import (
    Envelope,
    Message,
    Refusal,
    RefusedError,
    Reply,
    Request,
    Share,
)
from corneafed.federation.site_context import SiteContext
from corneafed.studies.evaluation import load_stored_model
from corneafed.studies.protocol import (
    CloseRun,
    EvaluationStudy,
    ListCapabilities,
    OpenRun,
    ProposeJob,
    Study,
    TrainingStudy,
)
from corneafed.studies.registry import registry
from corneafed.studies.run_context import TRAINED


@dataclass(frozen=True)
class _Run:
    study: Study
    site: SiteContext
    gate: Gate
    entry: LedgerEntry | None
    withdrawals: Withdrawals


@dataclass
class SiteHandler:
    """Without a `state` it is a simulation: it needs no approval, and keeps no ledger or log."""

    file: SiteFile
    identity: Identity
    resources: Resources
    on_error: Callable[[Exception], None]  # tells the site's own staff the details
    read: Callable[[ExportSettings, Study], Export] = read_export
    state: SiteState | None = None
    records: LocalRecords = field(default_factory=LocalRecords)  # of a simulation
    _runs: dict[str, _Run] = field(default_factory=dict, init=False)

    def handle(self, payload: bytes) -> bytes:
        message = None
        try:
            message = self._understand(payload)
            reply = self._reply(message, payload)
        except RefusedError as error:
            reply = Reply(site=self.file.name, refusal=error.refusal)
        except Exception as error:
            self._runs.clear()  # it may be half changed; the coordinator can open it again
            self.on_error(error)
            reply = Reply(site=self.file.name, refusal=_refusal_for(error))
        packed = pack(reply)
        if self.state:
            self.state.audit.append(self._record(message, reply, packed))
        return packed

    def _understand(self, payload: bytes) -> Message:
        try:
            return unpack(Envelope, payload, registry()).message
        except ValueError as error:
            self.on_error(error)
            raise RefusedError(Refusal.UNREADABLE) from error

    def _reply(self, message: Message, payload: bytes) -> Reply:
        if self.state:
            self.state.ledger()
        match message:
            case ListCapabilities():
                return Reply(
                    site=self.file.name,
                    capabilities=self.file.policy.capabilities(self.file.exports),
                )
            case ProposeJob():
                self._consider(message)
            case OpenRun():
                self._runs.clear()  # one run at a time; an abandoned one must not hold memory
                self._runs[message.run] = self._open(message)
            case Request():
                return Reply(site=self.file.name, share=self._release(message, payload))
            case FileManifest() if self.state:
                lacking = FileReceiver(self.state, self.resources.weights).unpack(message)
                return Reply(site=self.file.name, lacking=lacking)
            case FileChunk() if self.state:
                FileReceiver(self.state, self.resources.weights).add(message)
            case CloseRun():
                self._close(message)
        return Reply(site=self.file.name)

    def _consider(self, job: ProposeJob) -> None:
        policy, own = self.file.policy, [run for run in job.runs if self.file.name in run.cohort]
        for opening in own:
            policy.check(opening, exports=self.file.exports, roster=self.identity.roster)
        if self.state:
            RunAdmission(self.state, policy).propose(job.hash, own, self._export)
        else:
            policy.afford(Spending.of(opening.study.privacy for opening in own))

    def _open(self, opening: OpenRun) -> _Run:
        study, policy, roster = opening.study, self.file.policy, self.identity.roster
        if self.file.name not in opening.cohort:
            raise RefusedError(Refusal.COHORT)
        policy.check(opening, exports=self.file.exports, roster=roster)
        withdrawals, export = self._withdrawals(), self._export(study)
        cases, entry, release_cache = export.labelled, None, ReleaseCache()
        if self.state:
            self.state.note_reading((case.patient for case in export.cases), self.resources.cache)
            entry, cases, release_cache = RunAdmission(self.state, policy).open(opening, cases)
        site = self._site(opening, export, cases)
        peers = [bytes.fromhex(roster[name]) for name in set(opening.cohort) - {self.file.name}]
        key = self.identity.private_key()
        gate = Gate(site, key=key, peers=peers, plan=opening.plan, release_cache=release_cache)
        return _Run(study, site, gate, entry, withdrawals)

    def _site(self, opening: OpenRun, export: Export, cases: Sequence[Case]) -> SiteContext:
        study, records, name = opening.study, self._records(opening.run), self.file.name
        if isinstance(study, TrainingStudy):
            records.begin_training(opening.run, (case.patient for case in cases))
        if isinstance(study, EvaluationStudy):
            # After the snapshot, to which they would otherwise look withdrawn.
            trained = records.who_trained(study, name=name)
            export = without(export, trained, TRAINED)
            cases = [case for case in cases if case.patient not in trained]
        fold_key = bytes.fromhex(self.identity.fold_key)
        site = site_of(
            export, cases, study, self.resources, fold_key=fold_key, minimum=opening.minimum
        )
        if isinstance(study, EvaluationStudy):
            site.keep(SavedModelRef(partial(load_stored_model, study, self.resources.weights)))
        opts_in = self.file.policy.share_own_figures
        site.keep(SitePosition(opening.cohort.index(name), len(opening.cohort), opts_in))
        return site

    def _close(self, message: CloseRun) -> None:
        run, records = self._runs.pop(message.run, None), self._records(message.run)
        records.finish_training(message)
        if self.state:
            self.state.end_run(message.run)
        if run and run.withdrawals == self._withdrawals():
            try:
                records.report(run.site, run.study, name=self.file.name)
            except Exception as error:  # it is the site's own affair, and must not show in a reply
                self.on_error(error)

    def _records(self, run: str) -> LocalRecords:
        if self.state and (entry := self.state.ledger().entry(run)):
            return LocalRecords.of(self.state, entry.job)
        return self.records

    def _release(self, request: Request, payload: bytes) -> Share:
        run = self._runs.get(request.run)
        # A withdrawal applies at once: the run must be opened again, without that patient.
        if run is None or run.withdrawals != self._withdrawals():
            self._runs.pop(request.run, None)
            raise RefusedError(Refusal.UNKNOWN_RUN)
        return run.gate.release(request, digest=hashlib.sha256(payload).digest())

    def _withdrawals(self) -> Withdrawals:
        return self.state.withdrawals() if self.state else Withdrawals()

    def _export(self, study: Study) -> Export:
        settings, withdrawn = self.file.exports[study.task], self._withdrawals()
        # In a simulation one person holds all the data, and wants to hear of bad input.
        if study.privacy is None or self.state is None:
            return without(self.read(settings, study), withdrawn).validated()
        # No patient's row may decide how another's is read.
        export = self.read(settings.model_copy(update={"infer": False}), study)
        export = without_unreadable(without(export, withdrawn), self.resources.cache)
        if export.problems:
            self.on_error(InputError(export.listing("has parts that count as absent")))
        return export

    def _record(self, message: Message | None, reply: Reply, packed: bytes) -> AuditRecord:
        run = self._runs.get(getattr(message, "run", ""))
        entry, epsilon = run.entry if run else None, None
        if entry and reply.share:
            epsilon = entry.budget.epsilon if entry.budget else "unbounded"
        asked = message.queries if isinstance(message, Request) else [message] if message else []
        return AuditRecord(
            time=now(),
            job=message.hash if isinstance(message, ProposeJob) else entry.job if entry else None,
            task=entry.task if entry else None,
            query=tuple(each.kind for each in asked),
            refusal=reply.refusal,
            size=len(packed),
            sha256=hashlib.sha256(packed).hexdigest(),
            epsilon=epsilon,
        )


def _refusal_for(error: Exception) -> Refusal:
    if isinstance(error, StateError):
        return Refusal.LEDGER
    return Refusal.EXPORT if isinstance(error, InputError) else Refusal.FAILED
