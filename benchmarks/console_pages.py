"""The time of every page of the console, with 5,000 exams, 100 past jobs and a long audit log.

python -m benchmarks.console_pages

The exams are 20,000 files in one folder: links to the four maps of each of 10 synthetic exams.
Every exam is thus a copy of others, which gives the longest page of findings. Each page is fetched
from a console in this process: once while the exams are read in the background, and four times
after that. A page that redirects is a step of setting up, which this hospital has behind it.
"""

import csv
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from benchmarks.past_jobs import after_one_job, repeat_at_server, repeat_at_site
from corneafed.client.results import list_results
from corneafed.common.yaml_file import yaml_text
from corneafed.console.app import PAGES, local_server
from corneafed.console.background import Background
from corneafed.console.folder import ConsoleFolder
from corneafed.console.hospital.site_settings import ExportDraft
from corneafed.console.routing import Dispatcher
from corneafed.console.service import Service
from corneafed.cornea.topography import MAPS
from corneafed.server.job_store import JobStore
from corneafed.simulation.synthetic import keratoconus
from corneafed.simulation.synthetic.records import write_sheet

EXAMS, JOBS, MESSAGES, TASK = 5_000, 100, 50_000, "keratoconus"
# The pages of `view`, which `benchmarks.single_exam` times, and two small downloads.
LEFT_OUT = ("model", "job-model", "invitation-file", "job.yaml")


def write_exams(folder: Path) -> Path:
    keratoconus.write(folder / "few", hospital=0, patients=10, seed=0, size=112)
    with (folder / "few" / "cases.csv").open(encoding="utf-8-sig") as sheet:
        few = list(csv.DictReader(sheet))[:10]
    (export := folder / "export").mkdir()
    rows = []
    for number in range(EXAMS):
        exam = few[number % len(few)]
        files = {name: f"{number}-{name}{Path(exam[name]).suffix}" for name in MAPS}
        for name, file in files.items():
            os.link(folder / "few" / exam[name], export / file)
        rows.append(
            {"patient": number + 1, "eye": exam["eye"], "diagnosis": exam["diagnosis"]} | files
        )
    write_sheet(export, rows)
    return export


@contextmanager
def console(state: Path) -> Iterator[tuple[httpx.Client, Background]]:
    folder = ConsoleFolder.create(state)
    background = Background(state.with_suffix(".work"))
    with local_server(Dispatcher(folder, Service(folder), background)) as web:
        threading.Thread(target=web.serve_forever).start()
        try:
            with httpx.Client(base_url=web.url, trust_env=False, timeout=60) as client:
                yield client, background
        finally:
            background.end_all()


def time_pages(state: Path, role: str, query: dict[str, str | list[str]]) -> None:
    with console(state) as (client, background):

        def fetch(name: str) -> tuple[float, float, httpx.Response]:
            start, cpu = time.perf_counter(), time.process_time()
            reply = client.get(name, params=query)
            return time.perf_counter() - start, time.process_time() - cpu, reply

        names = [each.name for each in PAGES if role in each.roles and each.name not in LEFT_OUT]
        first = {name: fetch(name) for name in names}
        for name in names:
            while background.running():
                time.sleep(0.2)
            later = [fetch(name) for _ in range(4)]
            seconds, cpu = (max(each[n] for each in (first[name], *later)) for n in (0, 1))
            if (reply := later[-1][2]).is_error:
                sys.exit(f"The page {name} failed: {reply.text.partition('<main')[2]}")
            print(
                f"{role:12}{name:16}{seconds:6.3f} s at worst, {cpu:6.3f} s of CPU"
                f"{len(reply.content) / 1000:8.0f} kB  HTTP {reply.status_code}"
            )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CORNEAFED_CACHE"] = str(Path(scratch, "cache"))
        federation, export = after_one_job(Path(scratch, "federation")), write_exams(Path(scratch))
        site, store = federation.states[0], JobStore(federation.server)
        repeat_at_site(site, jobs=JOBS, messages=MESSAGES)
        repeat_at_server(store, jobs=JOBS)

        folder, entry = ConsoleFolder.create(site.folder), {"export": str(export)}
        settings = {"name": federation.names[0], "exports": {TASK: entry}, "policy": {}}
        folder.site_file.write_text(yaml_text(settings))
        ExportDraft(task=TASK, entry=entry).keep(folder)
        query = {"job": list_results(site)[-1].job, "task": TASK, "path": str(export)}
        time_pages(site.folder, "hospital", {**query})

        job = Path(scratch, "job.yaml")
        job.write_text(yaml_text({"privacy": "none", "tasks": {TASK: {}}}))
        ids = [each.id for each in store.all()[:2]]
        time_pages(federation.server.folder, "coordinator", query | {"id": ids, "file": str(job)})


if __name__ == "__main__":
    main()
