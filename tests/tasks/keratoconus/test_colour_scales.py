from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageOps

from benchmarks import colour_scales
from corneafed import api
from corneafed.cornea.drawing import DisplayScale, draw
from corneafed.cornea.reference import SEVERITY
from corneafed.cornea.topography import MAPS
from corneafed.data.exports.images import square_pixels
from corneafed.simulation.synthetic.printing import print_map
from corneafed.simulation.synthetic.records import save_image, write_sheet
from corneafed.simulation.synthetic.screens import print_screen
from corneafed.simulation.synthetic.styles import STYLES
from corneafed.studies.recipes import load_recipe
from corneafed.tasks.keratoconus.shapes import Shape
from corneafed.tasks.keratoconus.task import TASK
from tests.devices.pentacam.device import topography, write_matrices

OTHER = DisplayScale("spectrum", "rainbow", "rainbow", elevation_range=150, numbers=True)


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


@pytest.mark.parametrize("name", ["fast", "finetune"])
def test_only_the_fallback_of_a_default_recipe_reads_a_site_s_own_colours(name):
    recipe = load_recipe(TASK, name)
    members = recipe.learner.members.items()
    assert {name for name, encoder in members if set(encoder.inputs()) & set(MAPS)} == {"shapes"}
    assert (recipe.fusion.always, recipe.fusion.fallback) == (("measurements",), ("shapes",))


def export(folder, exams, write):
    """An export with a row for each (diagnosis, severity, person)."""
    folder.mkdir()
    rows = [
        {"case": number, "patient": number, "diagnosis": diagnosis}
        | write(folder, str(number), severity, person)
        for number, (diagnosis, severity, person) in enumerate(exams)
    ]
    write_sheet(folder, rows)
    return folder


def matrices(folder, stem, severity, person):
    write_matrices(folder, stem, severity, person)
    return {"matrices": f"{stem}_CUR.CSV"}


def crops(style, folder, stem, severity, person):
    return {
        name: save_image(folder, f"{stem}-{name}", print_map(name, values, style))
        for name, values in topography(severity, person).maps().items()
    }


def screen(style, folder, stem, severity, person):
    return {"screen": save_image(folder, stem, print_screen(topography(severity, person), style))}


def test_a_typical_cornea_gets_its_class_on_every_scale(tmp_path):
    rng = np.random.default_rng(0)
    cohort = [(name, rng.triangular(*SEVERITY[name]), n) for name in SEVERITY for n in range(33)]
    run, seen = tmp_path / "run", export(tmp_path / "seen", cohort, matrices)
    api.simulate("keratoconus", seen, run, sites=1)
    # Near a boundary prints can differ: benchmarks/same_cornea.py measures how often.
    unseen = [("normal", 0, 100), ("suspect", 0.25, 100), ("keratoconus", 1.3, 100)]
    ways = [*(partial(crops, style) for style in STYLES[:4]), partial(screen, STYLES[2]), matrices]
    for number, write in enumerate(ways):
        rows = api.predict(run, export(tmp_path / str(number), unseen, write)).rows
        assert [row["diagnosis"] for row in rows] == list(SEVERITY), number


@pytest.mark.slow
def test_a_model_of_one_public_cohort_holds_up_on_the_other(public_data):
    figures = colour_scales.measure("fast", seed=0)
    assert figures["a to b, balanced accuracy"] >= 0.75
    assert figures["a to b, macro AUC"] >= 0.94
    assert figures["whole set, balanced accuracy"] >= 0.8
