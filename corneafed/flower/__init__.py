"""The one adapter to Flower, written against version 1.42.0 exactly.

Flower reads its telemetry switch once, on import. Everything else takes Flower's names from
this package, so the switch is always set first. `patches` lists every change that
the adapter makes to Flower's internals.
"""

import os

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
os.environ.setdefault("FLWR_LOG_LEVEL", "WARNING")  # or it logs several lines for each message

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from corneafed.flower.patches import leave_out_sql_stores

leave_out_sql_stores()

__all__ = ["ClientApp", "Context", "Grid", "Message", "ServerApp"]
