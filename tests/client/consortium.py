"""Real sites with state folders, and a coordinator, over cases that a test makes in memory."""

import itertools
from dataclasses import replace
from pathlib import Path

from corneafed.client.handler import SiteHandler
from corneafed.client.policy import Policy
from corneafed.client.site_file import SiteFile
from corneafed.client.state import SiteState
from corneafed.common.cache import Cache
from corneafed.common.resources import Resources
from corneafed.common.spec import unpack
from corneafed.data.exports.export import Export
from corneafed.data.exports.settings import ExportSettings
from corneafed.federation.messages import Reply
from corneafed.server.coordinator import run_job
from corneafed.server.job import parse_job
from corneafed.server.run_folder import RunFolder
from corneafed.simulation.simulate import identities
from tests.support import blobs, make_cases

RECIPE = "learner: {kind: closed_form, members: {all: {kind: columns, columns: [k1, k2, kmax]}}}"


def patients(rng, count, prefix):
    features, labels, owners = blobs(rng, patients=count, width=3)
    cases = make_cases(features, [{"diagnosis": str(each)} for each in labels], owners)
    return [
        replace(
            case,
            patient=f"{prefix}-{case.patient.split()[-1]}",
            numbers=dict(zip(("k1", "k2", "kmax"), case.numbers.values(), strict=True)),
        )
        for case in cases
    ]


class KilledError(Exception):
    pass


class Consortium:
    def __init__(self, folder, rng, *, sites=3, **policy):
        self.folder = folder
        self.names = [f"site {number}" for number in range(sites)]
        self.cases = [patients(rng, 80, f"s{number}") for number in range(sites)]
        self.states = [SiteState.create(folder / name) for name in self.names]
        self.keys = identities(self.names, seed=0)
        self.policy = Policy(**policy)
        self.resources = Resources(folder / "weights", Cache(folder / "features.sqlite"))
        self.replies, self.errors = [], []
        self.before_exchange = lambda: None
        self._outs = (folder / f"run-{number}" for number in itertools.count())
        (folder / "recipe.yaml").write_text(RECIPE)
        self.restart()

    def restart(self):
        """Recreate every handler from its state folder, as after a crash."""
        exports = {"keratoconus": ExportSettings(export=Path())}
        self.handlers = [
            SiteHandler(
                SiteFile(name, exports, self.policy),
                self.keys[name],
                self.resources,
                self.errors.append,
                lambda *_, node=node: Export(Path(), tuple(self.cases[node]), reviewed=True),
                self.states[node],
            )
            for node, name in enumerate(self.names)
        ]

    def job(self, privacy="none", **entry):
        classes = {"diagnosis": dict.fromkeys("abc", "")}
        tasks = {"keratoconus": {"recipe": "recipe.yaml", "classes": classes, **entry}}
        data = {"privacy": privacy, "tasks": tasks}
        return parse_job(data, source="a test", beside=self.folder, seed=0)

    def broadcast(self, payload, nodes):
        self.before_exchange()
        for node in range(len(self.names)) if nodes is None else sorted(nodes):
            self.replies.append(self.handlers[node].handle(payload))
            yield node, self.replies[-1]

    def run(self, job):
        self.out = next(self._outs)
        return run_job(
            self.broadcast, job, RunFolder(self.out, several=False), self.resources
        ).results[0]

    def kill_after(self, exchanges):
        """Restart the sites and raise `KilledError` after this many exchanges."""
        count = itertools.count()

        def kill():
            if next(count) == exchanges:
                self.restart()
                raise KilledError

        self.before_exchange = kill

    def shares(self):
        return [reply.share for each in self.replies if (reply := unpack(Reply, each)).share]

    def approve(self):
        """Approve every waiting request, and return them."""
        waiting = [(state, each) for state in self.states for each in state.approvals.waiting()]
        for state, request in waiting:
            state.decide(request, "approved")
        return [request for _, request in waiting]
