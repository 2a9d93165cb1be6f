"""Resent messages never make a site use one mask for two answers."""

import pytest

from corneafed.common.spec import unpack
from corneafed.federation.messages import Refusal, Reply
from tests.client.consortium import KilledError


@pytest.mark.parametrize("privacy", ["none", 3])
def test_every_message_can_arrive_twice(consortium, privacy):
    sites = consortium(require_approval=False)
    once = sites.broadcast

    def twice(payload, nodes):
        first, again = list(once(payload, nodes)), list(once(payload, nodes))
        assert again == first
        return iter(again)

    sites.broadcast = twice
    assert sites.run(sites.job(privacy)).targets
    assert [len(state.ledger().entries) for state in sites.states] == [1, 1, 1]


def test_a_restarted_site_does_not_answer_an_old_request_under_its_old_mask(consortium):
    sites, sent = consortium(require_approval=False), []
    once = sites.broadcast
    sites.broadcast = lambda payload, nodes: sent.append(payload) or once(payload, nodes)
    sites.kill_after(5)
    with pytest.raises(KilledError):
        sites.run(sites.job())
    _, _, opening, _, request, _ = sent
    refusals = [
        unpack(Reply, sites.handlers[0].handle(each)).refusal
        for each in (request, opening, request)
    ]
    assert refusals == [Refusal.UNKNOWN_RUN, None, Refusal.UNKNOWN_RUN]
