"""A model's explanations of one case, as captioned images."""

from corneafed.common.arrays import Pixels
from corneafed.common.resources import Resources
from corneafed.data.cases import Case
from corneafed.studies.saved_model import Model


def heat_maps(
    model: Model, case: Case, resources: Resources, target: str, *, answer: str
) -> dict[str, Pixels]:
    """Return overlays of shape `(height, width, 3)`, by caption.

    They show the evidence for the class `answer`, or for a higher value of a numeric target.
    """
    explained = model.explain(case, resources, {target: answer})
    return {
        f"{member}: {each.method} of {each.image}": each.overlay(target)
        for member, explanations in explained.items()
        for each in explanations
    }
