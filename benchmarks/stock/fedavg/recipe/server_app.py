"""The stock ServerApp: FedAvg, with each round's cost and predictions appended to a file."""

import json
import time
from collections.abc import Iterable
from pathlib import Path

from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from . import task

ROUND_TIMEOUT = 6 * 3600

app = ServerApp()


class MeteredFedAvg(FedAvg):
    """Counts each site's bytes, and stops where FedAvg would go on without a site."""

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        messages = list(super().configure_train(server_round, arrays, config, grid))
        self.received = {each.metadata.dst_node_id: _size(each) for each in messages}
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        replies = list(replies)
        totals = super().aggregate_train(server_round, replies)
        self.sent = {r.metadata.src_node_id: _size(r) for r in replies if r.has_content()}
        if len(self.sent) < len(self.received):
            raise RuntimeError(f"A site did not answer in round {server_round}.")
        return totals


def _size(message: Message) -> int:
    return sum(record.count_bytes() for record in message.content.values())


@app.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    problem = task.StockProblem.load(config["problem"])
    members = task.pretrained_networks(problem)
    strategy = MeteredFedAvg(fraction_evaluate=0.0, min_train_nodes=config["sites"])
    ends = []

    def evaluate(number: int, arrays: ArrayRecord) -> None:
        if number:  # Flower also evaluates the untrained networks
            members.load_state_dict(arrays.to_torch_state_dict())
            probabilities = task.predict(members, problem, Path(config["held-out"]))
            sites = sorted(strategy.sent)
            line = {
                "seconds": time.perf_counter() - ends[-1],
                "sent": [strategy.sent[site] for site in sites],
                "received": [strategy.received[site] for site in sites],
                "probabilities": probabilities,
            }
            with Path(config["record"]).open("a") as record:
                print(json.dumps(line), file=record)
        ends.append(time.perf_counter())

    strategy.start(
        grid,
        ArrayRecord(members.state_dict()),
        num_rounds=config["num-server-rounds"],
        timeout=ROUND_TIMEOUT,
        train_config=ConfigRecord({"lr": config["learning-rate"]}),
        evaluate_fn=evaluate,
    )
