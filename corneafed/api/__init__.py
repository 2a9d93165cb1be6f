"""The Python API. `corneafed` itself offers its functions, and imports them at first use."""

from corneafed.api.functions import (
    SITES,
    SKEW,
    check,
    evaluate,
    load,
    predict,
    simulate,
    simulate_job,
)
from corneafed.api.locations import export_settings

__all__ = [
    "SITES",
    "SKEW",
    "check",
    "evaluate",
    "export_settings",
    "load",
    "predict",
    "simulate",
    "simulate_job",
]
