import hashlib
import json

import numpy as np
import pytest

from corneafed.common.errors import CorneafedError
from corneafed.common.progress import silent
from corneafed.common.spec import pack, unpack
from corneafed.federation import file_transfer
from corneafed.federation.aggregator import exchange
from corneafed.federation.file_transfer import FileChunk, FileManifest, FileRef
from corneafed.federation.messages import Envelope, Refusal, RefusedError, Reply
from corneafed.server.file_sender import FileSender
from corneafed.server.run_folder import RunFolder
from tests.client.consortium import KilledError

NODES = [0, 1, 2]


@pytest.fixture
def sites(consortium):
    """A consortium after one run, whose id is in `.finished`."""
    made = consortium(require_approval=False)
    job = made.job()
    made.run(job)
    made.finished, made.sender = f"{job.id}-keratoconus", FileSender(made.broadcast, silent)
    return made


@pytest.fixture
def file(tmp_path):
    (tmp_path / "sent").write_bytes(np.random.default_rng(0).bytes(10_000))
    return tmp_path / "sent"


def file_ref(data):
    return FileRef(sha256=hashlib.sha256(data).hexdigest(), size=len(data))


def received(state):
    return {each.name: each.read_bytes() for each in state.results.rglob("*.*")}


def test_a_file_travels_in_bounded_chunks_and_only_once(sites, file, monkeypatch):
    monkeypatch.setattr(file_transfer, "CHUNK_BYTES", 3000)
    sizes = []

    def measured(payload, nodes):
        sizes.append(len(payload))
        return sites.broadcast(payload, nodes)

    sender = FileSender(measured, silent)
    sender.send_weights(sites.finished, NODES, [file])
    assert (len(sizes), max(sizes) < 3500) == (6, True)
    sender.send_results(sites.finished, NODES[:2], {"model/backbones/a.safetensors": file})
    assert len(sizes) == 7
    copy = {"a.safetensors": file.read_bytes()}
    assert [received(state) for state in sites.states] == [copy, copy, {}]


def test_content_that_fails_its_hash_is_not_kept(sites, file):
    def corrupting(payload, nodes):
        return sites.broadcast(payload.replace(file.read_bytes()[:8], bytes(8)), nodes)

    with pytest.raises(CorneafedError, match="did not reach site 0 intact"):
        FileSender(corrupting, silent).send_weights(sites.finished, NODES, [file])
    assert not list(sites.resources.weights.glob("*"))


def test_an_interrupted_delivery_is_made_again(sites, file):
    sites.kill_after(1)
    with pytest.raises(KilledError):
        sites.sender.send_results(sites.finished, NODES, {"report.html": file})
    sites.sender.send_results(sites.finished, NODES, {"report.html": file})
    assert received(sites.states[2]) == {"report.html": file.read_bytes()}
    assert not (sites.states[2].folder / "incoming").exists()


def test_a_run_that_never_began_here_can_send_nothing(sites, file):
    with pytest.raises(RefusedError) as caught:
        sites.sender.send_results("another", NODES, {"report.html": file})
    assert caught.value.refusal is Refusal.UNKNOWN_RUN


@pytest.mark.parametrize(
    "name",
    [
        "../../ledger.json",
        "{folder}/outside.json",
        "a/../../../outside.json",
        "..\\..\\ledger.json",
        "C:ledger.json",
        "a.json:stream",
        "NUL.json",
        "com1/a.json",
        "run.exe",
        "a.json\n",
    ],
)
def test_a_name_that_could_leave_the_results_folder_is_refused(sites, name):
    results = {name.format(folder=sites.folder): file_ref(b"")}
    payload = pack(
        Envelope.model_construct(
            message=FileManifest.model_construct(run=sites.finished, weights=(), results=results)
        )
    )
    before = set(sites.folder.rglob("*"))
    assert unpack(Reply, sites.handlers[0].handle(payload)).refusal is Refusal.UNREADABLE
    assert set(sites.folder.rglob("*")) == before


@pytest.mark.parametrize(("announced", "offset"), [(b"abcd", 1), (b"other", 0)])
def test_a_chunk_must_lie_within_a_file_that_was_announced(sites, announced, offset):
    list(
        exchange(
            sites.broadcast, FileManifest(run=sites.finished, weights=(file_ref(announced),)), [0]
        )
    )
    data = np.frombuffer(b"abcd", np.uint8)
    chunk = FileChunk(sha256=file_ref(b"abcd").sha256, offset=offset, content=data)
    with pytest.raises(RefusedError):
        list(exchange(sites.broadcast, chunk, [0]))


def test_what_a_person_left_in_the_run_folder_is_not_sent(sites):
    (sites.out / "predictions.json").write_text(json.dumps({"patient": 4711}))
    names = set(RunFolder(sites.out, several=False).files("keratoconus"))
    assert {"report.html", "metrics.json", "model/model.json"} <= names
    assert "predictions.json" not in names
