"""The Python API. The top-level package re-exports these functions lazily."""

from corneafed.api.functions import (
    check,
    compare,
    evaluate,
    load,
    predict,
    simulate,
    simulate_job,
)
from corneafed.api.locations import export_settings
from corneafed.simulation.simulate import SITES, SKEW

__all__ = [
    "SITES",
    "SKEW",
    "check",
    "compare",
    "evaluate",
    "export_settings",
    "load",
    "predict",
    "simulate",
    "simulate_job",
]
