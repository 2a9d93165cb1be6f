import csv
from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image, ImageOps

from benchmarks import colour_scales
from corneafed import api
from corneafed.common.spec import find
from corneafed.cornea.drawing import DisplayScale, draw
from corneafed.cornea.topography import MAPS
from corneafed.data.exports.images import square_pixels
from corneafed.simulation.synthetic import keratoconus
from corneafed.studies.recipes import load_recipe
from corneafed.studies.saved_model import load_model
from corneafed.tasks.keratoconus.shapes import Shape
from corneafed.tasks.keratoconus.task import TASK
from tests.devices.pentacam.device import topography

OTHER = DisplayScale("spectrum", "rainbow", "rainbow", elevation_range=150, numbers=True)
RECIPE = """
learner:
  kind: closed_form
  members:
    sagittal: &map
      {kind: network, picture: sagittal, size: 48, depths: 5,
       backbone: {name: test_efficientnet, weights: random}}
    back_elevation: {<<: *map, picture: back_elevation}
    shapes:
      kind: joined
      parts: [{kind: shape, picture: sagittal}, {kind: shape, picture: back_elevation}]
fusion: {always: [shapes]}
guarded: [sagittal, back_elevation]
"""


@dataclass
class Drawn:
    image: Image.Image

    def pixels(self, size, crop=None):
        return square_pixels(self.image, size, crop)


def shapes(*images):
    return Shape(picture="").extract([Drawn(image) for image in images], None)


@pytest.mark.parametrize("name", ["sagittal", "front_elevation", "back_elevation"])
def test_a_shape_changes_far_more_with_the_disease_than_with_the_scale(name):
    healthy, cone = (topography(severity).maps()[name] for severity in (0, 0.6))
    first, recoloured, other = shapes(
        draw(name, cone), draw(name, cone, OTHER), draw(name, healthy)
    )
    assert np.linalg.norm(first - recoloured) < np.linalg.norm(first - other) / 3


@pytest.mark.parametrize("name", MAPS)
def test_an_eye_and_its_mirror_image_have_one_shape(name):
    image = draw(name, topography(0.6).maps()[name])
    assert np.abs(np.subtract(*shapes(image, ImageOps.mirror(image)))).max() < 0.03


def test_an_image_with_no_colour_has_no_shape():
    assert not shapes(Image.new("RGB", (64, 64)), Image.new("RGB", (9, 9), "white")).any()


def test_the_default_recipe_guards_every_member_that_reads_colours():
    recipe = load_recipe(TASK, "fast")
    assert set(recipe.guarded) == {shape.picture for shape in find(recipe, Shape)} == set(MAPS)
    assert recipe.fusion.always == ("shapes",)


def test_a_site_with_other_palettes_is_unfamiliar_and_classified_by_shape(small_export, tmp_path):
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    run = tmp_path / "run"
    api.simulate("keratoconus", small_export, run, sites=3, skew=5, recipe=tmp_path / "recipe.yaml")
    flagged, right = {}, {}
    for hospital in (5, 4):  # the first has the training hospital's scales
        keratoconus.write(
            folder := tmp_path / str(hospital), hospital=hospital, patients=40, seed=1, size=48
        )
        rows = api.predict(run, folder).rows
        with (folder / "cases.csv").open() as file:
            truth = [row["diagnosis"] for row in csv.DictReader(file)]
        flagged[hospital] = np.mean([bool(row["unfamiliar"]) for row in rows])
        right[hospital] = np.mean(np.equal(truth, [row["diagnosis"] for row in rows]))
    assert flagged[5] < 0.15
    assert flagged[4] > 0.75
    assert right[4] > 0.6
    for member in load_model(run / "model").members.values():
        assert member.scaler.mean.ndim == member.scaler.spread.ndim == 1
        assert member.heads["diagnosis"].weights.shape == (len(member.scaler.mean), 3)


@pytest.mark.slow
def test_a_model_of_one_public_cohort_holds_up_on_the_other(public_data):
    figures = colour_scales.measure("fast", seed=0)
    assert figures["a to b, balanced accuracy"] >= 0.65
    assert figures["whole set, balanced accuracy"] >= 0.81
