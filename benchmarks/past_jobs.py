"""A federation with a long past. One job is really run, and its records are repeated."""

import hashlib
import itertools
import shutil
from pathlib import Path

from corneafed.client.policy import Policy
from corneafed.client.state import SiteState
from corneafed.common.short_id import short_id
from corneafed.common.stored import temporary_state
from corneafed.server.job_store import JobStore
from tests.console.federation import Federation


def after_one_job(folder: Path) -> Federation:
    """Three sites that have joined a server, and trained one model."""
    folder.mkdir()
    federation = Federation(folder)
    federation.policy = Policy(require_approval=False)
    federation.restart()
    federation.finish(federation.titled_job())
    return federation


@temporary_state()
def repeat_at_site(site: SiteState, *, jobs: int, messages: int) -> None:
    """Give a site the ledger, approvals and results of `jobs`, and a log of `messages` records."""
    ledger, (request,) = site.ledger(), site.approvals.all()
    (results,) = site.result_folders().values()
    hashes = [hashlib.sha256(f"{number}".encode()).hexdigest() for number in range(1, jobs)]
    for job in hashes:
        site.approvals.decide(request.model_copy(update={"job": job}), "approved")
        results.with_name(f"repeat-{short_id(job)}").symlink_to(results)
    anchor, records = ledger.audit, [each for each in site.audit.read() if each]
    more = messages - len(records)
    for number, record in zip(range(more), itertools.cycle(records), strict=False):
        job = record.job and hashes[number * len(hashes) // more]
        anchor = site.audit.append(record.model_copy(update={"job": job}), anchor)
    entries = (ledger.entries[0].model_copy(update={"job": job, "run": job}) for job in hashes)
    ledger.extended(*entries, audit=anchor).save(site.ledger_file)


@temporary_state()
def repeat_at_server(store: JobStore, *, jobs: int) -> None:
    (job,) = store.all()
    for number in range(1, jobs):
        out = shutil.copytree(job.out, job.out.with_name(f"repeat-{number}"))
        store.save(job.model_copy(update={"id": f"{number:016x}", "out": out}))
