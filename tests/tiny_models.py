"""Any shipped recipe, trained in a moment on a few synthetic patients at one site."""

import csv
import importlib
import json
from dataclasses import dataclass, replace
from pathlib import Path

import corneafed
from corneafed.client.policy import Policy
from corneafed.client.site_file import load_site_file
from corneafed.common.spec import rewrite
from corneafed.data.form import Files
from corneafed.features.backbone import Backbone
from corneafed.features.encoders import ImageEncoder
from corneafed.learners.gradient.architecture import Architecture
from corneafed.learners.gradient.settings import DPTraining, Training
from corneafed.server.job import parse_job
from corneafed.simulation.simulate import simulate_sites
from corneafed.studies.registry import task_named

_TINY = Backbone(name="test_efficientnet", weights="random")


@dataclass(frozen=True)
class Tiny:
    """A trained run, and a site file whose export has been cut down to one exam."""

    task: str
    run: Path
    site: Path

    def load(self):
        return corneafed.load(self.run, site=self.site)

    def exam(self):
        """Return that exam as `examine` takes it: the columns that the task's form has."""
        export = self.site.parent / "export"
        with (export / "cases.csv").open(encoding="utf-8-sig") as sheet:
            row = next(csv.DictReader(sheet))
        row["sex"] = {"F": "female", "M": "male"}[row["sex"]]
        exam = {}
        for field in task_named(self.task).form:
            if cell := row.get(field.column):
                is_file = isinstance(field, Files)
                exam[field.column] = sorted(export.glob(f"{cell[:-3]}*")) if is_file else cell
        return exam


def train(task, folder, *, recipe="fast", privacy="none", patients=16):
    write = importlib.import_module(f"corneafed.simulation.synthetic.{task}").write
    settings = write(folder / "export", hospital=1, patients=patients, seed=0)
    # A random network finds no eyes.
    settings |= {"export": "export"} | ({"cropped": True} if task == "staging" else {})
    (folder / "site.yaml").write_text(json.dumps({"name": "site", "exports": {task: settings}}))
    policy = Policy(minimum_patients=1, minimum_sites=1)
    site = replace(load_site_file(folder / "site.yaml"), policy=policy)
    entry = {"privacy": privacy, "tasks": {task: {"recipe": recipe}}}
    job = parse_job(entry, source="a test", beside=Path(), seed=0)
    (job_entry,) = job.entries
    shrunk = replace(job_entry, study=small(job_entry.study))
    simulate_sites(replace(job, entries=(shrunk,), synthetic=True), [site], folder / "run")
    sheet = folder / "export" / "cases.csv"
    sheet.write_bytes(b"".join(sheet.read_bytes().splitlines(keepends=True)[:2]))
    return Tiny(task, folder / "run", folder / "site.yaml")


def small(study):
    """Return the study with a tiny random backbone, small images and one training round."""

    def shrunk(spec):
        return spec.model_copy(update={"size": 64} if hasattr(spec, "size") else {})

    study = rewrite(rewrite(study, ImageEncoder, shrunk), Architecture, shrunk)
    study = rewrite(study, Training, lambda spec: spec.model_copy(update={"rounds": 1}))
    one_step = DPTraining(rounds=1, steps=1, sampling=1)
    return rewrite(rewrite(study, Backbone, lambda _: _TINY), DPTraining, lambda _: one_step)
