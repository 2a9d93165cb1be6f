"""A model's explanations of one case, as captioned pictures."""

from core.arrays import Pixels
from core.federation.cases import Case
from core.learning.workbench import Workbench
from tasks.model import Model


def heat_maps(
    model: Model, case: Case, bench: Workbench, target: str, *, answer: str
) -> dict[str, Pixels]:
    """What speaks for the class `answer`, or for a higher value of a numeric target."""
    explained = model.explain(case, bench, {target: answer})
    return {
        f"{member}: {each.method} of {each.picture}": each.overlay(target)
        for member, explanations in explained.items()
        for each in explanations
    }
