import numpy as np
import pytest

from corneafed.common.errors import CorneafedError
from corneafed.common.spec import pack, unpack
from corneafed.features.scaler import Scaler
from corneafed.federation.messages import Envelope, Refusal, RefusedError, Reply, Request
from corneafed.federation.minimum.coordinator import suppress_small_cells
from corneafed.federation.minimum.site import CountPatients, SuppressCell
from corneafed.federation.secure_aggregation import decode
from corneafed.federation.site_context import PATIENTS
from corneafed.learners.closed_form.moments import SumForScaler, SumMoments
from corneafed.studies.registry import registry
from tests.support import TARGET, Federation, blobs, columns, deal, make_cases

COUNT = CountPatients(targets=(TARGET.name,), of=(PATIENTS,))


@pytest.fixture
def federation():
    rng = np.random.default_rng(0)
    return Federation(deal(make_cases(*blobs(rng, patients=200)), 3, rng), minimum=10)


def cleared_aggregator(federation, width=6):
    suppress_small_cells(federation.aggregator, [TARGET], columns(width).inputs(), minimum=10)
    return federation.aggregator


def refusal(action):
    with pytest.raises(RefusedError) as caught:
        action()
    return caught.value.refusal


def moments(std=1e3):
    scaler = Scaler(mean=np.zeros(6), spread=np.full(6, std))
    return SumMoments(encoder=columns(6), scaler=scaler, targets=(TARGET.name,))


def test_no_feature_is_summed_before_the_counts_are_accepted(federation):
    assert (
        refusal(lambda: federation.aggregator.sum(SumForScaler(encoder=columns(6))))
        is Refusal.MINIMUM
    )


def test_an_input_that_was_not_counted_cannot_be_summed(federation):
    aggregator = cleared_aggregator(federation, width=5)
    assert refusal(lambda: aggregator.sum(SumForScaler(encoder=columns(6)))) is Refusal.MINIMUM


def test_a_second_gram_matrix_of_one_member_is_refused(federation):
    aggregator = cleared_aggregator(federation)
    aggregator.sum(moments())
    assert refusal(lambda: aggregator.sum(moments(std=2e3))) is Refusal.REPEATED


def test_patients_cannot_be_withdrawn_between_two_sums(federation):
    aggregator = cleared_aggregator(federation)
    aggregator.sum(SumForScaler(encoder=columns(6)))
    aggregator.notify(SuppressCell(target=TARGET.name, position=0, of=PATIENTS))
    assert refusal(lambda: aggregator.sum(COUNT)) is Refusal.REPEATED


def test_overflow_is_an_error_and_not_a_total(federation):
    aggregator = cleared_aggregator(federation)
    assert refusal(lambda: aggregator.sum(moments(std=1e-3))) is Refusal.OVERFLOW


def test_a_retry_gives_the_same_total_under_fresh_masks_and_a_replay_is_refused(federation):
    cleared_aggregator(federation)
    keys = unpack(Envelope, federation.payloads[-1], registry()).message.keys

    def replies(attempt):
        request = Request(
            run="run",
            step=99,
            attempt=attempt,
            keys=keys,
            earlier=(),
            notices=(),
            queries=(moments(),),
        )
        return [
            unpack(Reply, h.handle(pack(Envelope(message=request)))) for h in federation.hospitals
        ]

    first, second = (np.array([r.share.words for r in replies(each)]) for each in ("one", "two"))
    assert not np.any(first == second)
    assert np.array_equal(first.sum(axis=0), second.sum(axis=0))
    assert decode(first.sum(axis=0))[-1] == 3
    assert np.array_equal([reply.share.words for reply in replies("two")], second)
    assert {reply.refusal for reply in replies("one")} == {Refusal.REPEATED}


def test_a_missing_site_gives_an_error_and_not_a_total(federation):
    federation.aggregator.sum(COUNT)
    federation.hospitals.pop()
    with pytest.raises(CorneafedError, match="did not cancel"):
        federation.aggregator.sum(COUNT)
