"""The stock ClientApp: one local epoch for each round."""

from pathlib import Path

from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from . import task

app = ClientApp()


@app.train()
def train(message: Message, context: Context) -> Message:
    problem = task.StockProblem.load(context.run_config["problem"])
    members = task.networks(problem)
    members.load_state_dict(message.content["arrays"].to_torch_state_dict())
    config, folder = message.content["config"], Path(context.node_config["export"])
    exams = task.train(members, problem, folder, config["lr"], seed=config["server-round"])
    content = {
        "arrays": ArrayRecord(members.state_dict()),
        "metrics": MetricRecord({"num-examples": exams}),
    }
    return Message(RecordDict(content), reply_to=message)
