from dataclasses import replace

import numpy as np
import pytest

from corneafed.client.policy import Policy
from corneafed.client.site_file import load_site_file
from corneafed.common.errors import InputError
from corneafed.common.spec import pack, unpack
from corneafed.federation.messages import Envelope, Refusal, Reply
from tests.support import Federation, blobs, deal, make_cases, opening


@pytest.fixture
def federation():
    rng = np.random.default_rng(0)
    return Federation(deal(make_cases(*blobs(rng, patients=200)), 3, rng), minimum=10)


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ({}, None),
        ({"minimum": 9}, Refusal.MINIMUM),
        ({"minimum_overlap": 2}, Refusal.MINIMUM),
        ({"sites": ("site 0",)}, Refusal.SITES),
        ({"sites": ("site 0", "site 1")}, Refusal.SITES),
        ({"sites": ("site 0", "site 1", "site 1")}, Refusal.SITES),
        ({"sites": ("site 0", "site 1", "a stranger")}, Refusal.SITES),
    ],
)
def test_no_setting_of_the_coordinator_loosens_the_policy(federation, change, refusal):
    handler = federation.hospitals[0]
    handler.file = replace(handler.file, policy=Policy())
    message = Envelope(message=opening(federation.config.model_copy(update=change)))
    assert unpack(Reply, handler.handle(pack(message))).refusal is refusal


def test_no_id_or_origin_leaves(federation):
    federation.train()
    for marker in (b"patient 1", b"case 1", b"row 1"):
        assert not any(marker in reply for reply in federation.replies)


@pytest.mark.parametrize(
    ("error", "refusal"),
    [(InputError("Doe_Jane.jpg"), Refusal.EXPORT), (KeyError("Doe_Jane"), Refusal.FAILED)],
)
def test_the_text_of_an_error_stays_at_the_site(federation, error, refusal):
    def failing(*_):
        raise error

    reported = []
    handler = replace(federation.hospitals[0], read=failing, on_error=reported.append)
    reply = handler.handle(pack(Envelope(message=opening(federation.config))))
    assert unpack(Reply, reply).refusal is refusal
    assert b"Jane" not in reply
    assert reported == [error]


def test_a_site_file_finds_its_export_beside_itself(tmp_path):
    (tmp_path / "site.yaml").write_text("name: North\nexports:\n  ulcer: {export: photos}\n")
    file = load_site_file(tmp_path / "site.yaml")
    assert file.exports["ulcer"].export == tmp_path / "photos"
    assert file.policy == Policy()


@pytest.mark.parametrize(
    ("text", "near"),
    [
        ("exports: {ulcers: {export: x}}", "ulcer"),
        ("exports: {ulcer: {export: x, colums: {}}}", "columns"),
        ("exports: {ulcer: {export: x}}\npolicy: {minimum_patient: 5}", "minimum_patients"),
    ],
)
def test_an_unknown_key_in_a_site_file_gets_the_near_match(tmp_path, text, near):
    (tmp_path / "site.yaml").write_text(f"name: North\n{text}")
    with pytest.raises(InputError, match=f"did you mean '{near}'"):
        load_site_file(tmp_path / "site.yaml")
