"""A federation of real site handlers, gates and masks, over cases that a test makes in memory."""

from pathlib import Path

import numpy as np

from corneafed.client.handler import SiteHandler
from corneafed.client.policy import Policy
from corneafed.client.site_file import SiteFile
from corneafed.common.resources import Resources
from corneafed.common.spec import unpack
from corneafed.data.cases import Case, Target
from corneafed.data.exports.export import Export
from corneafed.data.exports.settings import ExportSettings
from corneafed.features.encoders import Columns
from corneafed.federation.aggregator import FederatedAggregator, exchange
from corneafed.federation.dp.accounting import Budget
from corneafed.federation.messages import Envelope, Request
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.simulation.simulate import identities
from corneafed.studies.protocol import OpenRun, PackedJob, Recipe, RunConfig, TrainingStudy
from corneafed.studies.registry import registry
from corneafed.studies.run_context import RunContext, plan_noise
from corneafed.studies.training import train
from corneafed.tasks.base import TaskRules

CLASSES = ("a", "b", "c")
TARGET = Target(name="kind", classes=dict.fromkeys(CLASSES, ""), contrasts=(("a", "b"),))


def columns(width, start=0):
    return Columns(columns=tuple(f"x{i}" for i in range(start, start + width)))


def make_cases(features, labels, patients=None):
    """Make a case from each row of `features`, which is `(cases, features)`. NaN is missing.

    `labels` holds a class of `TARGET`, or a mapping from targets to classes, for each row.
    """
    patients = range(len(labels)) if patients is None else patients
    return [
        Case(
            id=f"case {index}",
            patient=f"patient {patient}",
            origin=f"row {index}",
            numbers={f"x{i}": float(x) for i, x in enumerate(row) if not np.isnan(x)},
            labels=label if isinstance(label, dict) else {TARGET.name: str(label)},
        )
        for index, (row, label, patient) in enumerate(zip(features, labels, patients, strict=True))
    ]


def blobs(rng, patients=90, width=6, separation=1.0):
    """Return clustered features `(cases, width)`, labels `(cases,)` and patients `(cases,)`.

    The features have very different scales, and many patients have two eyes.
    """
    owner = np.repeat(np.arange(patients), rng.integers(1, 3, patients))
    kind = rng.choice(3, patients, p=[0.5, 0.3, 0.2])[owner]
    features = separation * rng.normal(size=(3, width))[kind]
    features += rng.normal(size=(patients, width))[owner] + 0.3 * rng.normal(size=features.shape)
    return (features + 2) * np.logspace(-2, 3, width), np.array(CLASSES)[kind], owner


def deal(cases, sites, rng):
    """Split cases unevenly into `sites` lists, keeping each patient at one site."""
    patients = sorted({case.patient for case in cases})
    shares = rng.dirichlet([0.5] * sites)
    home = dict(zip(patients, rng.choice(sites, len(patients), p=shares), strict=True))
    return [[case for case in cases if home[case.patient] == site] for site in range(sites)]


def opening(config):
    """Return the message that opens `config` as a job of one run."""
    return OpenRun(job=PackedJob.of([config]), run=config.run)


class Federation:
    """An open training run, with one site for each list of cases in `shares`."""

    def __init__(self, shares, learner=None, *, targets=(TARGET,), minimum=1, seed=0, epsilon=None):
        self.names = [f"site {number}" for number in range(len(shares))]
        self.minimum = minimum
        self.resources = Resources.default()
        self.payloads, self.replies = [], []
        self._order = np.random.default_rng(seed)
        self.study = TrainingStudy(
            task="keratoconus",
            targets=targets,
            rules=TaskRules(),
            recipe_name="test",
            recipe=Recipe(learner=learner or ClosedForm(members={"all": columns(6)})),
            seed=seed,
            privacy=epsilon and Budget(epsilon=epsilon),
        )
        self.keys = identities(self.names, seed=0)
        self.hospitals = [self._handler(*each) for each in zip(self.names, shares, strict=True)]
        self.config = RunConfig(
            run="run",
            study=self.study,
            sites=self.names,
            minimum=minimum,
            noise_plan=plan_noise(self.study, shared=False),
        )
        list(exchange(self.broadcast, opening(self.config), None))
        self.aggregator = FederatedAggregator(self.broadcast, run="run", nodes=range(len(shares)))

    def _handler(self, name, cases):
        policy = Policy(minimum_patients=self.minimum, minimum_sites=1)
        file = SiteFile(name, {"keratoconus": ExportSettings(export=Path())}, policy)
        export = Export(Path(), tuple(cases), reviewed=True)
        return SiteHandler(file, self.keys[name], self.resources, _reraise, lambda *_: export)

    def broadcast(self, payload, nodes):
        self.payloads.append(payload)
        for node in self._order.permutation(len(self.hospitals)):
            self.replies.append(self.hospitals[node].handle(payload))
            yield int(node), self.replies[-1]

    def queries(self):
        """Return every query that has been sent, in order."""
        messages = [unpack(Envelope, each, registry()).message for each in self.payloads]
        return [query for each in messages if isinstance(each, Request) for query in each.queries]

    def sites(self):
        """Return each site's `SiteContext`, which no coordinator could see."""
        return [handler._runs["run"].gate._site for handler in self.hospitals]

    def train(self):
        context = RunContext(
            tuple(self.names), self.minimum, synthetic=True, noise=self.config.noise_plan
        )
        return train(self.aggregator, self.study, self.resources, context)


def _reraise(error):
    raise error
