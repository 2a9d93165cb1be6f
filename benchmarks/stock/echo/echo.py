"""Rounds that carry nothing, to sites whose app imports torch."""

import json
import time
from pathlib import Path

import torch  # noqa: F401
from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

client = ClientApp()
server = ServerApp()


@client.query()
def answer(message: Message, context: Context) -> Message:
    return Message(RecordDict(), reply_to=message)


@server.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    while len(nodes := list(grid.get_node_ids())) < config["sites"]:
        time.sleep(0.1)
    for _ in range(config["num-server-rounds"]):
        start = time.perf_counter()
        replies = grid.send_and_receive([Message(RecordDict(), node, "query") for node in nodes])
        if not all(reply.has_content() for reply in replies):
            raise RuntimeError("A site did not answer.")
        with Path(config["record"]).open("a") as record:
            print(json.dumps({"seconds": time.perf_counter() - start}), file=record)
