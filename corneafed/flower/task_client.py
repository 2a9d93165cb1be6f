"""Stands in for Flower's SuperExec, which starts a process per task and runs the code sent to it.

Here a long-lived process takes the task itself, and runs only the code that it has installed.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx
from flwr.common.constant import HEARTBEAT_DEFAULT_INTERVAL
from flwr.proto.runtime_pb2 import AcquireTaskRequest, SendTaskHeartbeatRequest
from flwr.supercore.constant import TaskType
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient

from corneafed.flower.endpoint import LOOPBACK, SECRET_HEADER, Endpoint
from corneafed.flower.patches import apply_patch

_HEARTBEAT_SECONDS = HEARTBEAT_DEFAULT_INTERVAL / 3


class LocalClient(RuntimeHttpClient, ControlHttpClient):
    """A client for the Runtime and Control APIs on loopback.

    Unlike Flower's own clients, it ignores proxy variables and never retries.
    """

    def __init__(self, endpoint: Endpoint, token: str | None = None) -> None:
        base_url = f"http://{LOOPBACK}:{endpoint.port}"
        interceptors = (RuntimeTokenHttpInterceptor(token),) if token else ()
        client = httpx.Client(
            headers={SECRET_HEADER: endpoint.secret},
            timeout=120,
            trust_env=False,
            verify=False,  # there is no TLS on loopback, and loading certificates is slow
        )
        skipped = super().__init__
        apply_patch("ProtobufClient._base_url", self, base_url, set_by=skipped)
        apply_patch("ProtobufClient._interceptors", self, interceptors, set_by=skipped)
        apply_patch("ProtobufClient._retry_invoker", self, None, set_by=skipped)
        apply_patch("ProtobufClient._client", self, client, set_by=skipped)

    def get(self, path: str) -> bytes:
        return self._client.get(self._base_url + path).raise_for_status().content

    def acquire(self, task_type: TaskType) -> str:
        """Claim a waiting task and return its token, or "" if there is none."""
        return self.AcquireTask(AcquireTaskRequest(supported_task_types=[task_type])).token


@contextmanager
def holding_task(endpoint: Endpoint, token: str) -> Iterator[LocalClient]:
    """Keep a task's lease alive for however long the block takes."""
    finished = threading.Event()
    with LocalClient(endpoint, token) as client:

        def send_heartbeats() -> None:
            while not finished.wait(_HEARTBEAT_SECONDS):
                # If the lease is lost, the task's next request fails and says so.
                with suppress(httpx.HTTPError):
                    client.SendTaskHeartbeat(SendTaskHeartbeatRequest())

        heartbeats = threading.Thread(target=send_heartbeats, daemon=True)
        heartbeats.start()
        try:
            yield client
        finally:
            finished.set()
            heartbeats.join()
