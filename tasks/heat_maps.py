"""A model's explanations of one case, as captioned pictures."""

import numpy as np

from core.arrays import Pixels
from core.federation.cases import Case
from core.learning.workbench import Workbench
from tasks.model import Model


def heat_maps(model: Model, case: Case, bench: Workbench, target: str) -> dict[str, Pixels]:
    """What spoke for the model's own answer. Empty if it gave none."""
    (output,) = model.fuse(model.votes([case], bench))[target]
    if np.isnan(output[0]):
        return {}
    classes = next(list(each.classes) for each in model.targets if each.name == target)
    explained = model.explain(case, bench, {target: classes[output.argmax()]})
    return {
        f"{member}: {each.method} of {each.picture}": each.overlay(target)
        for member, explanations in explained.items()
        for each in explanations
    }
