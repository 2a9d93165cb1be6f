"""A model's explanations of one case, as captioned pictures."""

from corneafed.common.arrays import Pixels
from corneafed.common.resources import Workbench
from corneafed.data.cases import Case
from corneafed.studies.saved_model import Model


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
