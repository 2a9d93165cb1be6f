"""A long-lived worker: one ClientApp that answers every message of its SuperNode."""

import time
from typing import NoReturn

from flwr.clientapp import ClientApp
from flwr.common.constant import SubStatus
from flwr.proto.runtime_pb2 import PushTaskOutputRequest
from flwr.supercore.constant import TaskType
from flwr.supernode.runtime.run_clientapp import pull_task_input, push_message

from corneafed.flower.endpoint import Endpoint
from corneafed.flower.polling import SHORTEST_WAIT
from corneafed.flower.task_client import LocalClient, holding_task


def run_worker(app: ClientApp, supernode: Endpoint) -> NoReturn:
    with LocalClient(supernode) as client:
        while True:
            # The SuperNode holds this request open while it has no message.
            if token := client.acquire(TaskType.CLIENT_APP):
                _answer(app, supernode, token)
            time.sleep(SHORTEST_WAIT)


def _answer(app: ClientApp, supernode: Endpoint, token: str) -> None:
    with holding_task(supernode, token) as client:
        message, context, _run, _bundle_that_is_never_opened = pull_task_input(client)
        push_message(client, app(message, context), context)
        client.PushTaskOutput(PushTaskOutputRequest(sub_status=SubStatus.COMPLETED))
