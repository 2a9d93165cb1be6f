from dataclasses import dataclass, replace

import numpy as np
import pytest

from corneafed import api
from corneafed.common.cache import MemoryCache
from corneafed.common.resources import Resources
from corneafed.cornea.drawing import DISC, STANDARD, draw
from corneafed.cornea.model import sample_eyes
from corneafed.cornea.topography import Topography
from corneafed.data.cases import Case
from corneafed.features.backbone import Backbone
from corneafed.features.encoders import NetworkEncoder
from corneafed.inference.heat_maps import heat_maps
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.studies.registry import installed, task_named
from corneafed.studies.saved_model import BACKBONES
from tests.support import Federation
from tests.tiny_models import train

CAM, OCCLUSION, TRACED = "Grad-CAM", "occlusion", "traced surfaces"
MAPS = ("sagittal", "thickness", "front_elevation", "back_elevation")
SURFACES = dict.fromkeys(["front", "back", "thickness", "cornea"], (TRACED,))
FAST = {
    "keratoconus": dict.fromkeys(["measurements", *MAPS, "shapes"], (OCCLUSION,)),
    "esi": SURFACES,
    "staging": {"eye crop": (CAM,)},
    "progression": {"image": (CAM,), "measurements": (OCCLUSION,)},
    "ulcer": {"deep": (CAM,), "stain": (CAM,), "handmade": (OCCLUSION,)},
}
FINETUNE = FAST | {"keratoconus": FAST["keratoconus"] | dict.fromkeys(MAPS, (CAM,))}
PAPER = FAST | {
    "keratoconus": dict.fromkeys(MAPS, (CAM,)),
    "progression": {"image": (CAM,), "both": (CAM,)},
    "esi": dict.fromkeys(["resnet18", "densenet121", "efficientnet_b0"], (CAM,)),
    "ulcer": {"deep": (CAM,), "handmade": (OCCLUSION,)},
}


def methods(tiny):
    explained = tiny.load().examine(tiny.exam()).explanations
    for each in (each for explanations in explained.values() for each in explanations):
        assert each.pixels.shape[2] == 3
        assert (each.first_layer is not None) == (each.method == CAM)
        assert bool(each.heat) == (each.method != TRACED)
        for heat in each.heat.values():
            assert heat.shape == each.pixels.shape[:2]
            assert (heat.min(), heat.max()) in ((0, 1), (0, 0))  # a member may see no evidence
        assert not each.heat or any(heat.any() for heat in each.heat.values())
    return {name: tuple({each.method: 0 for each in maps}) for name, maps in explained.items()}


@pytest.mark.parametrize("task", installed())
def test_every_image_member_of_fast_is_explained_by_a_method_that_suits_it(tiny, task):
    assert methods(tiny(task)) == FAST[task]


@pytest.mark.slow
@pytest.mark.parametrize("task", installed())
def test_every_image_member_of_paper_is_explained(task, tmp_path):
    assert methods(train(task, tmp_path, recipe="paper", patients=30)) == PAPER[task]


@pytest.mark.slow
@pytest.mark.parametrize("task", installed())
def test_every_image_member_of_finetune_is_explained(task, tmp_path):
    by_member = methods(train(task, tmp_path, recipe="finetune", patients=30))
    assert task != "esi" or CAM in by_member.pop("with_image")
    assert by_member == FINETUNE[task]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["fast", "finetune", "paper"])
def test_a_private_model_is_explained(recipe, tmp_path):
    by_member = methods(train("progression", tmp_path, recipe=recipe, privacy=3))
    assert set(by_member.values()) == {(CAM,) if recipe == "paper" else (OCCLUSION,)}


def test_captions_name_the_member_and_the_method(tiny):
    loaded = tiny("ulcer").load()
    model, settings = loaded.model, api.export_settings("ulcer", tiny("ulcer").site)
    export = loaded.task.read(settings, targets=model.targets, rules=model.rules, training=False)
    resources, target = Resources(loaded.folder / BACKBONES, MemoryCache()), model.targets[0].name
    images = heat_maps(model, export.cases[0], resources, target, answer="point")
    assert list(images) == [
        "deep: Grad-CAM of image",
        "stain: Grad-CAM of image",
        "handmade: occlusion of image",
    ]
    blank = replace(export.cases[0], images={})
    assert heat_maps(model, blank, resources, target, answer="point") == {}


@dataclass(frozen=True, eq=False)
class Drawn:
    name: str
    values: np.ndarray

    def digest(self):
        return str(hash(self.values.tobytes()))

    def pixels(self, size, crop=None):
        return np.array(draw(self.name, self.values, size=size))


def exam_of(cornea, name, **labels):
    maps = {each: Drawn(each, values) for each, values in Topography.of(cornea).maps().items()}
    return Case(name, name, name, images=maps, labels=labels)


def test_on_a_synthetic_cone_the_heat_map_peaks_at_the_cone():
    """Training cones lie below the centre, as is usual. The test cones lie all around it."""
    rng, resources = np.random.default_rng(7), Resources.default()
    cases = [
        exam_of(
            sample_eyes(rng, right=low + rng.uniform(0, span), left=0)["OD"],
            f"{label} {n}",
            diagnosis=label,
        )
        for label, low, span in [("normal", 0, 0.15), ("keratoconus", 0.4, 1.2)]
        for n in range(40)
    ]
    backbone = Backbone(name="efficientnet_b0.ra_in1k").pinned(resources.weights)
    names = ("sagittal", "front_elevation", "back_elevation")
    learner = ClosedForm(
        members={each: NetworkEncoder(picture=each, backbone=backbone) for each in names}
    )
    model, _ = Federation([cases], learner, targets=task_named("keratoconus").targets).train()
    misses = {name: [] for name in names}
    for angle in np.radians(range(0, 360, 45)):
        cornea, place = sample_eyes(rng, right=1, left=0)["OD"], 1.3 * np.exp(1j * angle)
        cornea = replace(cornea, cone=replace(cornea.cone, x=place.real, y=place.imag))
        explained = model.explain(exam_of(cornea, "new"), resources, {"diagnosis": "keratoconus"})
        for name, (each,) in explained.items():
            heat = each.heat["diagnosis"]
            down, across = (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) / 224 - 0.5
            misses[name].append(abs((across - 1j * down) * STANDARD.diameter / DISC - place))
    radius = 1.4  # mm. A peak that stayed at the centre would miss by 1.3, and fail the median
    on_elevation = misses["front_elevation"] + misses["back_elevation"]
    assert max(on_elevation) < radius
    assert np.median(on_elevation) < radius / 2
    # The sagittal member has learnt "steep below the centre", so it finds only the last three.
    assert max(misses["sagittal"][-3:]) < radius
