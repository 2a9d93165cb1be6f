"""From the export onward, one patient moves no query's sum by more than its declared bound.

Each recipe of each task is run privately, at a small size. The coordinator's messages are then
replayed to the same site with and without one more patient, and with the noise taken away.
"""

import csv
import importlib
import itertools
import json
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from corneafed import api
from corneafed.client.handler import SiteHandler
from corneafed.client.policy import Policy
from corneafed.client.site_file import SiteFile
from corneafed.client.state import SiteState
from corneafed.common.resources import Resources
from corneafed.common.spec import unpack
from corneafed.federation import secure_aggregation
from corneafed.federation.dp.accounting import BudgetAllocation, NoisePlan
from corneafed.federation.dp.release_cache import ReleaseCache
from corneafed.federation.dp.training_step import DPStep
from corneafed.federation.messages import Envelope, Refusal, RefusedError, Reply, Request
from corneafed.federation.query import Notice, Query, Statistic
from corneafed.federation.release_policy import DPPolicy
from corneafed.federation.run_state import RunState
from corneafed.learners.gradient.architecture import Architecture
from corneafed.server.coordinator import run_job
from corneafed.server.job import parse_job
from corneafed.server.run_folder import RunFolder
from corneafed.simulation.simulate import identities
from corneafed.studies.registry import FOLDER, installed, registry, task_named
from tests.tiny_models import small

RECIPES = [
    (task, file.stem) for task in installed() for file in sorted(FOLDER.glob(f"{task}/*.yaml"))
]
JOBS = RECIPES + [(task, kind) for task in installed() for kind in ("evaluate", "describe")]
# Between them these ask every query that has a bound. The slow tests replay all the jobs.
QUICK = [("keratoconus", "fast"), ("esi", "fast"), ("progression", "paper"), ("ulcer", "evaluate")]
MOSTLY_SLOW = [pytest.param(job, marks=() if job in QUICK else pytest.mark.slow) for job in JOBS]

# A new query goes in one of these. One with a bound must also be asked by some recipe below.
BOUNDED = {
    *("count", "sum_offsets", "sum_gradients", "count_taught", "private_round"),
    *("tabulate", "sum_errors"),
}
EXACT_ONLY = {
    *("check", "class_spreads", "count_cases", "count_outcomes", "count_overlap"),
    *("count_sides", "error_influence", "flow", "fusion_losses", "ilfs", "influence"),
    *("judge_detector", "moments", "penalty_losses", "relief", "scale"),
    *("score_subsets", "sum_cells", "svm_hinge", "svm_hits", "svm_losses", "train_round"),
    *("validation_loss", "count_mix", "count_concern", "count_grid", "own_figures"),
    *(
        "count_groups",
        "check_groups",
        "sum_numbers",
        "sum_first_class",
        "sum_appearance",
        "count_pairs",
    ),
    *("count_cells", "count_differences", "check_differences", "count_mix_ups", "count_files"),
    *("count_case_outcomes", "count_flagged", "refine_calibration", "count_alone", "check_alone"),
    *("paired_influence", "paired_errors"),
    *("count_changes", "check_changes", "count_terms", "count_colours"),
}
PRIVATE_NOTICES = {"redefine", "score_projected", "load_weights", "score_network", "clear_desk"}
PRIVATE_NOTICES |= {"keep_verdicts", "score_finished", "as_inputs", "measure", "crop_eyes"}

EXTREMES = ["", "0", "1", "25", "95", "110", "1200", "-3", "1e308", "nan", "45,5", "1,234", "junk"]
EXTREMES += ["31/12/2020", "12/31/2020", "1900-01-01", "OD", "OS", "white.png", "damaged.png"]
ROW = st.tuples(
    st.integers(0, 1000),  # the row that it copies
    st.integers(0, 1000),  # where it is put
    st.booleans(),  # whether it keeps that row's case id
    st.lists(st.tuples(st.integers(0, 1000), st.sampled_from(EXTREMES)), max_size=2),
)


def kinds(base):
    return {each.kind: each for each in registry() if issubclass(each, base)}


class OneSite:
    """A federation of one site, so that its sums are not masked and can be read."""

    def __init__(self, task, folder):
        self.task, self.folder, self._numbers = task, folder, itertools.count()
        write = importlib.import_module(f"corneafed.simulation.synthetic.{task}").write
        # Of this synthetic hospital, every task's export has a sheet with a `patient` column.
        self.settings = write(folder / "export", hospital=1, patients=10, seed=0)
        Image.new("RGB", (300, 200), "white").save(folder / "export" / "white.png")
        (folder / "export" / "damaged.png").write_bytes(b"\x89PNG\r\n\x1a\n cut short")
        self.sheet = folder / "export" / "cases.csv"
        with self.sheet.open(newline="", encoding="utf-8-sig") as file:
            self.rows = list(csv.DictReader(file))

    def handler(self, rows, name):
        with self.sheet.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(self.rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        export = task_named(self.task).settings(export=self.sheet.parent, **self.settings)
        policy = Policy(require_approval=False, minimum_sites=1)
        state = SiteState.create(self.folder / f"state-{next(self._numbers)}")
        return SiteHandler(
            SiteFile(name, {self.task: export}, policy),
            identities([name], seed=0)[name],
            Resources.default(),
            on_error=print,
            state=state,
        )

    def run(self, recipe):
        """`evaluate` and `describe` stand for those kinds of job, the first on the `fast` model."""
        other = {"evaluate": {"model": str(self.folder / "fast")}, "describe": {}}
        entry = other.get(recipe, {"recipe": recipe})
        kind = recipe if recipe in other else "train"
        data = {"kind": kind, "privacy": 0.5, "tasks": {self.task: entry}}
        job = parse_job(data, source="a test", beside=Path(), seed=0)
        if kind == "train":
            (job_entry,) = job.entries
            job = replace(job, entries=(replace(job_entry, study=small(job_entry.study)),))
        handler, payloads, out = self.handler(self.rows, recipe), [], self.folder / recipe

        def broadcast(payload, nodes):
            payloads.append(payload)
            yield 1, handler.handle(payload)

        run_job(broadcast, job, RunFolder(out, several=False), Resources.default())
        return payloads, out

    def sums(self, payloads, rows):
        (config,) = unpack(Envelope, payloads[1], registry()).message.job.runs(registry())
        handler = self.handler(rows, *config.sites)
        for payload in payloads:
            reply = unpack(Reply, handler.handle(payload))
            assert reply.refusal is None
            if isinstance(message := unpack(Envelope, payload, registry()).message, Request):
                sizes = [sum(map(math.prod, shapes)) for shapes in reply.share.shapes]
                parts = np.split(secure_aggregation.decode(reply.share.words), np.cumsum(sizes))
                for query, part in zip(message.queries, parts, strict=False):
                    yield query, part[:-1] if isinstance(query, DPStep) else part  # its weight

    def with_a_patient(self, changes):
        rows = list(self.rows)
        for number, (source, place, same_id, cells) in enumerate(changes):
            row = dict(self.rows[source % len(self.rows)])
            for column, value in cells:
                row[list(row)[column % len(row)]] = value
            row |= {"patient": "one more"} | ({} if same_id else {"case": f"more {number}"})
            rows.insert(place % len(rows), row)
        return rows


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    sites = {task: OneSite(task, tmp_path_factory.mktemp(task)) for task in installed()}
    with pytest.MonkeyPatch.context() as patch:
        for task in installed().values():
            patch.setattr(task, "reference", partial(list, task.reference()[:9]))
        yield {(task, recipe): (sites[task], *sites[task].run(recipe)) for task, recipe in JOBS}


@pytest.fixture(scope="module")
def without_randomness(runs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("corneafed.federation.dp.noise.gaussian", np.zeros)
        patch.setattr("corneafed.federation.dp.dp_sgd.gaussian", np.zeros)
        for architecture in kinds(Architecture).values():
            patch.setattr(architecture, "augment", lambda self, example, rng: example)
        yield


def limit(query):
    return query.bound().norm * (query.rate * 1.001 if isinstance(query, DPStep) else 1)


def check(runs, recipe, examples):
    site, payloads, _ = runs[recipe]
    before = [(query, sums) for query, sums in site.sums(payloads, site.rows) if not query.empty]

    def moves(changes):
        after = (
            s for query, s in site.sums(payloads, site.with_a_patient(changes)) if not query.empty
        )
        return [np.linalg.norm(a - b) / limit(q) for (q, b), a in zip(before, after, strict=True)]

    # Every row again, twice over, as one patient: far past the bounds if nothing clipped it.
    assert 0.9 < max(moves([(row, row, row % 2, []) for row in range(2 * len(site.rows))])) <= 1

    @settings(max_examples=examples, phases=["generate"])
    @given(st.lists(ROW, min_size=6, max_size=12))
    def holds(changes):
        assert max(moves(changes)) <= 1

    holds()


@pytest.mark.parametrize("recipe", QUICK, ids="-".join)
def test_one_patient_moves_no_sum_past_its_bound(runs, without_randomness, recipe):
    check(runs, recipe, examples=2)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", JOBS, ids="-".join)
def test_no_patient_of_many_moves_a_sum_past_its_bound(runs, without_randomness, recipe):
    check(runs, recipe, examples=12)


@pytest.mark.parametrize("recipe", MOSTLY_SLOW, ids="-".join)
def test_a_site_with_no_patient_answers_everything(runs, without_randomness, recipe):
    site, payloads, _ = runs[recipe]
    assert {float(np.abs(sums).max(initial=0)) for _, sums in site.sums(payloads, [])} == {0}


def test_one_patient_cannot_change_how_the_dates_of_others_are_read(runs, without_randomness):
    site, payloads, _ = runs["progression", "fast"]
    rows = [row | {"date": "/".join(row["date"].split("-")[::-1])} for row in site.rows]
    other_way = rows[0] | {"patient": "one more", "case": "more", "date": "12/31/2020"}
    pairs = zip(site.sums(payloads, rows), site.sums(payloads, [*rows, other_way]), strict=True)
    assert all(np.linalg.norm(a - b) <= limit(query) for (query, a), (_, b) in pairs)


def test_every_query_is_either_tested_here_or_known_to_be_exact(runs):
    messages = [unpack(Envelope, p, registry()).message for job in QUICK for p in runs[job][1]]
    asked = {q.kind for m in messages if isinstance(m, Request) for q in m.queries if not q.empty}
    assert asked == BOUNDED
    assert {kind for kind, each in kinds(Query).items() if not each.empty} == BOUNDED | EXACT_ONLY
    assert {kind for kind, each in kinds(Notice).items() if each.dp_safe} == PRIVATE_NOTICES


def test_a_query_without_a_bound_and_any_other_notice_are_refused():
    plan = NoisePlan(allocations={"metrics": BudgetAllocation(noise=1)})
    policy = DPPolicy(SimpleNamespace(state=RunState()), plan, ReleaseCache(), sites=1)
    refused = [(policy.answer, kinds(Query)[kind]) for kind in EXACT_ONLY]
    refused += [(policy.apply, each) for each in kinds(Notice).values() if not each.dp_safe]
    for submit, kind in refused:
        assert getattr(kind, "bound", Statistic.bound) is Statistic.bound
        with pytest.raises(RefusedError) as caught:
            submit(kind.model_construct())
        assert caught.value.refusal is Refusal.UNBOUNDED


@pytest.mark.parametrize("recipe", RECIPES, ids="-".join)
def test_every_private_model_predicts_and_its_report_says_what_was_replaced(runs, recipe, tmp_path):
    site, _, out = runs[recipe]
    exports = site.handler(site.rows, "site").file.exports
    described = {
        "name": "site",
        "exports": {t: e.model_dump(mode="json") for t, e in exports.items()},
    }
    (tmp_path / "site.yaml").write_text(json.dumps(described))
    assert any(None not in row.values() for row in api.predict(out, tmp_path / "site.yaml").rows)
    report = (out / "report.html").read_text("utf-8")
    assert "ε = 0.5, δ = 1e-05" in report
    assert "That replaced" in report
