"""Federated learning for the cornea.

`check` inspects an export, `simulate` and `simulate_job` train on this machine, `evaluate` scores a
saved model, `predict` and `load` apply one, and `compare` puts runs side by side. Each is imported
on first use, so that `import corneafed` is instant.
"""

import importlib
from typing import TYPE_CHECKING

from corneafed.common.errors import CorneafedError, InputError

if TYPE_CHECKING:
    from corneafed.api import check, compare, evaluate, load, predict, simulate, simulate_job

__all__ = [
    "CorneafedError",
    "InputError",
    "check",
    "compare",
    "evaluate",
    "load",
    "predict",
    "simulate",
    "simulate_job",
]


def __getattr__(name: str) -> object:
    if name in __all__:
        return getattr(importlib.import_module("corneafed.api"), name)
    raise AttributeError(f"module 'corneafed' has no attribute {name!r}")
