"""A hospital's side of every exchange. Whatever goes wrong, only a fixed refusal leaves."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field

from client.identity import Identity
from client.site_file import SiteFile
from core.errors import InputError
from core.federation.gate import Gate
from core.federation.messages import Envelope, Offer, Refusal, RefusedError, Reply, Request
from core.federation.site import Site
from core.learning.flow import Exclusions
from core.learning.workbench import Workbench
from core.spec import pack, unpack
from tasks.catalogue import task_named, vocabulary
from tasks.exports.export import Export
from tasks.exports.settings import ExportSettings
from tasks.study import Close, Open, RollCall, Study
from tasks.training import UNLABELLED


def read_export(settings: ExportSettings, study: Study) -> Export:
    task = task_named(study.task)
    return task.read(settings, targets=study.targets, rules=study.rules, training=True).sound()


@dataclass
class Hospital:
    file: SiteFile
    identity: Identity
    bench: Workbench
    on_error: Callable[[Exception], None]  # tells the site's own staff the details
    read: Callable[[ExportSettings, Study], Export] = read_export
    _gates: dict[str, Gate] = field(default_factory=dict, init=False)

    def handle(self, payload: bytes) -> bytes:
        try:
            return pack(self._reply(payload))
        except RefusedError as error:
            refusal = error.refusal
        except Exception as error:
            self.on_error(error)
            refusal = Refusal.EXPORT if isinstance(error, InputError) else Refusal.FAILED
        return pack(Reply(site=self.file.name, refusal=refusal))

    def _reply(self, payload: bytes) -> Reply:
        try:
            message = unpack(Envelope, payload, vocabulary()).message
        except ValueError as error:
            self.on_error(error)
            raise RefusedError(Refusal.UNREADABLE) from error
        match message:
            case RollCall():
                offer = Offer(tasks=tuple(self.file.exports), **dict(self.file.policy))
                return Reply(site=self.file.name, offer=offer)
            case Open():
                self._gates.clear()  # one run at a time; an abandoned one must not hold memory
                self._gates[message.run] = self._open(message)
            case Request():
                if message.run not in self._gates:
                    raise RefusedError(Refusal.UNKNOWN_RUN)
                digest = hashlib.sha256(payload).digest()
                share = self._gates[message.run].release(message, digest=digest)
                return Reply(site=self.file.name, share=share)
            case Close():
                self._gates.pop(message.run, None)
        return Reply(site=self.file.name)

    def _open(self, opening: Open) -> Gate:
        study, policy, cohort = opening.study, self.file.policy, set(opening.cohort)
        if study.task not in self.file.exports:
            raise RefusedError(Refusal.TASK)
        if opening.minimum < policy.minimum_patients:
            raise RefusedError(Refusal.MINIMUM)
        known = self.file.name in cohort and cohort <= self.identity.roster.keys()
        if not known or len(cohort) < policy.minimum_sites:
            raise RefusedError(Refusal.COHORT)
        export = self.read(self.file.exports[study.task], study)
        site = Site(
            [case for case in export.cases if case.labels],
            study.targets,
            folding=study.folding,
            fold_key=bytes.fromhex(self.identity.fold_key),
            minimum=opening.minimum,
        )
        left_out = [(each.patient, each.reason) for each in export.left_out]
        left_out += [(case.patient, UNLABELLED) for case in export.cases if not case.labels]
        site.keep(Exclusions((site.number(patient), reason) for patient, reason in left_out))
        site.keep(self.bench)
        peers = [bytes.fromhex(self.identity.roster[name]) for name in cohort - {self.file.name}]
        return Gate(site, key=self.identity.private_key(), peers=peers)
