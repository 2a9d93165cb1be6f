"""A held poll is released by a whole message, and by nothing less. This uses Flower's own state."""

import asyncio

import pytest

from corneafed.flower import long_polls, messages

# isort: split
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID
from flwr.supercore.constant import NOOP_FEDERATION_ID, TaskType
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree
from flwr.superlink.main import create_app


@pytest.fixture
def state():
    return create_app().state.linkstate_factory.state()


def test_a_poll_is_held_until_the_last_part_of_its_own_request(state, monkeypatch):
    monkeypatch.setattr(long_polls, "_NODE_SECONDS", 600)
    polls, passed = long_polls.LongPolls(state), []
    asked, _ = (state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, k, 30) for k in (b"a", b"b"))
    state.activate_node(asked, 30)
    run = state.create_run(
        "", "", "", {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
    )
    messages.send_as_server(run, task_id=1)
    (request,) = messages.requests(b"payload", [asked])
    request.metadata.__dict__["_message_id"] = request.object_id

    async def flower(scope, receive, send):
        passed.append(scope)

    def poll(key, event="http.request"):
        async def receive():
            return {"type": event}

        return asyncio.create_task(polls.for_node(key, flower)(key, receive, None))

    async def exchange():
        held = [poll(b"a"), poll(b"a", "http.disconnect"), poll(b"b")]
        session = state.start_session(run)
        state.store_message_and_object_tree(request, get_object_tree(request), session)
        for object_id, part in get_all_nested_objects(request).items():
            await asyncio.sleep(0.005)
            assert not passed
            state.store_object(run, session, object_id, part.deflate())
        await asyncio.wait_for(asyncio.gather(*held[:2]), 60)
        await asyncio.sleep(0.005)

    asyncio.run(exchange())
    assert passed == [b"a"]
