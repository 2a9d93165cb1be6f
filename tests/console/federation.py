"""State folders that have joined one another and run real jobs, with no process or network."""

from html import unescape
from re import sub

import numpy as np

from corneafed.client.membership import accept
from corneafed.federation.enrolment import Address
from corneafed.server.coordinator import run_job
from corneafed.server.job import parse_job
from corneafed.server.job_store import JobStore
from corneafed.server.state import ServerState
from tests.client.consortium import Consortium

MARKUP = "<script>alert(1)</script>"
DETAILS = {key: f"{key} {MARKUP}" for key in ("title", "purpose", "contact", "ethics")}


def text_of(page):
    """What a person reads on a page."""
    main = page.partition("<main")[2].partition(">")[2]
    return " ".join(unescape(sub(r"<[^>]*>", "", sub(r"</(p|dt|h\d|li)>", " ", main))).split())


class Federation(Consortium):
    def __init__(self, folder):
        super().__init__(folder, np.random.default_rng(0))
        self.server = ServerState.create(folder / "server", Address.parse("127.0.0.1:9"))
        invitations = [self.server.invite(name) for name in self.names]
        joined = [accept(s.folder, i) for s, i in zip(self.states, invitations, strict=True)]
        for each in joined:
            roster = self.server.admit(each.member)
        for state, each in zip(self.states, joined, strict=True):
            each.confirming(roster).keep(state.folder)

    def titled_job(self, privacy="none", kind="train"):
        entry = {"classes": {"diagnosis": dict.fromkeys("abc", MARKUP)}}
        entry |= {"recipe": "recipe.yaml"} if kind == "train" else {}
        data = DETAILS | {"kind": kind, "privacy": privacy, "tasks": {"keratoconus": entry}}
        return parse_job(data, source="a test", beside=self.folder, seed=0)

    def finish(self, job):
        store = JobStore(self.server)
        stored = store.add(job, None)
        run_job(self.broadcast, job, stored.folder, self.resources, send_files=True)
        store.save(stored.model_copy(update={"finished": True}))
        return stored
