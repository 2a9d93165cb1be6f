"""The Python API. The top-level package re-exports these functions lazily."""

from corneafed.api.checking import check
from corneafed.api.locations import export_settings
from corneafed.api.models import compare, evaluate, load, predict
from corneafed.api.simulating import simulate, simulate_job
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
