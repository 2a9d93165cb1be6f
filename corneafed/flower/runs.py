"""Opens a run on a SuperLink, for a ServerApp in this process."""

import io
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

import httpx
from flwr.app import Message
from flwr.common.constant import Status
from flwr.common.serde import run_from_proto
from flwr.proto.control_pb2 import ListRunsRequest, StartRunRequest, StopRunRequest
from flwr.proto.fab_pb2 import Fab
from flwr.proto.message_pb2 import PullObjectRequest, PullObjectResponse
from flwr.proto.node_pb2 import NodeInfo
from flwr.proto.runtime_pb2 import PullTaskInputRequest
from flwr.serverapp import Grid
from flwr.supercore.constant import TaskType
from flwr.supercore.inflatable.inflatable_utils import ObjectPushError
from flwr.superlink.grid import HttpGrid

from corneafed.federation.enrolment import Presences
from corneafed.federation.transport import SuperLinkLostError
from corneafed.flower.endpoint import Endpoint
from corneafed.flower.fleet_auth import PRESENCE
from corneafed.flower.long_polls import ANSWERED
from corneafed.flower.messages import send_as_server
from corneafed.flower.patches import apply_patch
from corneafed.flower.polling import Backoff, shorten_object_waits
from corneafed.flower.task_client import LocalClient, holding_task

# Flower starts no run without an app bundle. This one holds no code, and nothing loads it.
_MANIFEST = """
[project]
name = "corneafed"
version = "1.0.0"

[tool.flwr.app]
publisher = "corneafed"
components = { serverapp = "unused:app", clientapp = "unused:app" }
"""


@contextmanager
def open_run(superlink: Endpoint, while_waiting: Callable[[], None]) -> Iterator[Grid]:
    """Start a Flower run, and yield its Grid.

    Every earlier run is stopped, so that a late reply to one is dropped. `while_waiting` is called
    while the parts of a reply are awaited, and may raise to abort the wait.
    """
    shorten_object_waits()
    with ExitStack() as stack:
        with _translating_errors():
            control = stack.enter_context(LocalClient(superlink))
            _stop_runs(control)
            stack.callback(_stop_runs, control)
            control.StartRun(StartRunRequest(fab=Fab(content=_empty_bundle())))
            token = control.acquire(TaskType.SERVER_APP)
            client = stack.enter_context(holding_task(superlink, token))
            _call_before_each_pull(client, while_waiting)
            grid = _RunGrid(client, token)
        yield grid


def wait_for_sites(
    grid: Grid, sites: Mapping[bytes, str], while_waiting: Callable[[], None]
) -> dict[int, str]:
    """Given site names by public key, return them by node id once every site is online."""
    backoff = Backoff()
    while True:
        online = {node.public_key: node.node_id for node in grid.get_nodes()}
        if sites.keys() <= online.keys():
            return {online[key]: name for key, name in sites.items()}
        while_waiting()
        backoff.wait()


def presence(superlink: Endpoint) -> Presences:
    """Ask the SuperLink for its version, and for the connection state of each site."""
    with _translating_errors(), LocalClient(superlink) as client:
        return Presences.model_validate_json(client.get(PRESENCE))


def stop_runs(superlink: Endpoint) -> None:
    """Stop what a ServerApp that was killed has left running."""
    with LocalClient(superlink) as control:
        _stop_runs(control)


def _stop_runs(control: LocalClient) -> None:
    """Flower deletes the messages of a run that is stopped, but not of one that finishes."""
    with suppress(httpx.HTTPError):
        for run in control.ListRuns(ListRunsRequest()).run_dict.values():
            if run.status.status != Status.FINISHED:
                control.StopRun(StopRunRequest(run_id=run.run_id))


class _RunGrid(HttpGrid):
    def __init__(self, client: LocalClient, token: str) -> None:
        super().__init__(token=token)
        apply_patch("HttpGrid._client", self, client)
        self._get = client.get
        task = client.PullTaskInput(PullTaskInputRequest())
        self.set_run(run_from_proto(task.run))
        send_as_server(task.run.run_id, task.task_id)

    def get_nodes(self) -> Iterable[NodeInfo]:
        with _translating_errors():
            return super().get_nodes()

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        with _translating_errors():
            return super().push_messages(messages)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        """Wait a moment for a reply, then fetch one at a time, as the caller asks for them."""
        with _translating_errors():
            asked, answered = list(message_ids), json.loads(self._get(ANSWERED))
            # Flower reports a lost message or an offline node only when it is asked about one.
            for message_id in [each for each in asked if each in answered] or asked:
                yield from super().pull_messages([message_id])


def _call_before_each_pull(client: LocalClient, while_waiting: Callable[[], None]) -> None:
    def pull_object(request: PullObjectRequest) -> PullObjectResponse:
        while_waiting()
        return stock(request)

    stock = apply_patch("RuntimeHttpClient.PullObject", client, pull_object)


@contextmanager
def _translating_errors() -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, ObjectPushError) as error:
        raise SuperLinkLostError(f"The SuperLink stopped serving this run: {error}") from error


def _empty_bundle() -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as bundle:
        # With no date of its own it is the same for every run, so Flower stores it once.
        bundle.writestr(zipfile.ZipInfo("pyproject.toml"), _MANIFEST)
    return content.getvalue()
