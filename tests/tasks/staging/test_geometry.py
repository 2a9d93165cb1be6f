from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from corneafed.data.cases import Case
from corneafed.data.exports.images import ImageFile
from corneafed.tasks.staging.finder import DetectionStatus, choose
from corneafed.tasks.staging.jitter import GREY, Jitter
from corneafed.tasks.staging.photos import IMAGE, BoxedPhoto, Photo, overlap
from corneafed.tasks.staging.pyramid import (
    EYE,
    Level,
    detection_targets,
    eyes_among,
    levels,
    proposals,
    window,
)

LEFT, RIGHT = (100, 80, 140, 100), (190, 82, 230, 102)


@pytest.fixture(scope="module")
def photo(tmp_path_factory):
    path = tmp_path_factory.mktemp("photo") / "a.png"
    image = Image.new("RGB", (400, 300))
    image.paste("white", LEFT)
    image.save(path)
    return Photo(ImageFile(path, "row 2"))


def test_overlap_by_hand():
    assert overlap((0, 0, 2, 2), (1, 0, 3, 2)) == pytest.approx(1 / 3)
    assert overlap((0, 0, 2, 2), (5, 5, 6, 6)) == 0


@given(width=st.floats(20, 110), x=st.floats(0, 1), y=st.floats(0, 1), both=st.booleans())
def test_decoding_the_training_targets_gives_the_boxes_back(photo, width, x, y, both):
    x, y = x * (400 - 3.2 * width), y * (300 - width / 2)
    boxes = [(at, y, at + width, y + width / 2) for at in (x, x + 2.2 * width)[: 1 + both]]
    proposed_by_level = [
        proposals(level, detection_targets(level, boxes).outputs) for level in levels(photo, 400)
    ]
    assert np.allclose(eyes_among(np.concatenate(proposed_by_level), photo.size), boxes, atol=0.51)


def test_an_unboxed_fellow_eye_does_not_count_as_background():
    level = Level(np.zeros((192, 320, 3), np.uint8), scale=EYE / 40)
    fellow = np.linalg.norm(level.centres - np.array([210, 92]) * level.scale, axis=1) < 10
    assert not detection_targets(level, [LEFT]).weights[fellow].any()
    assert detection_targets(level, [LEFT, RIGHT]).weights[fellow].all()


@pytest.mark.parametrize(
    ("proposed", "eyes"),
    [
        ([], []),
        ([(0.4, *LEFT), (0.4, *RIGHT)], []),
        ([(0.9, *RIGHT), (0.4, *LEFT)], [LEFT, RIGHT]),
        ([(0.9, *LEFT), (0.8, 110, 180, 150, 200)], [LEFT]),  # a mouth is not beside an eye
        ([(0.9, *LEFT), (0.8, 205, 88, 215, 94)], [LEFT]),
    ],
)
def test_only_a_confident_eye_and_its_fellow_are_kept(proposed, eyes):
    assert eyes_among(np.reshape(proposed, (-1, 5)), (400, 300)) == eyes


@pytest.mark.parametrize(
    ("eye", "eyes", "width", "outcome", "box"),
    [
        ("OD", [LEFT, RIGHT], 400, DetectionStatus.FOUND, LEFT),
        ("OS", [LEFT, RIGHT], 400, DetectionStatus.FOUND, RIGHT),
        (None, [LEFT, RIGHT], 400, DetectionStatus.UNNAMED, None),
        ("OD", [], 400, DetectionStatus.NO_EYE, None),
        (None, [LEFT], 400, DetectionStatus.FOUND, LEFT),
        ("OS", [LEFT], 180, DetectionStatus.FOUND, LEFT),
        ("OS", [LEFT], 400, DetectionStatus.ONE_OF_TWO, None),
        ("OD", [RIGHT], 260, DetectionStatus.ONE_OF_TWO, None),
    ],
)
def test_the_fellow_eye_is_never_taken_for_the_named_one(eye, eyes, width, outcome, box):
    case = Case("c", "p", "row 2", {IMAGE: SimpleNamespace(size=(width, 300))}, eye=eye)
    detection = choose(case, eyes)
    assert (detection.outcome, detection.box) == (outcome, box)


@given(seed=st.integers(0, 10**6))
def test_a_box_follows_its_eye_through_the_window_and_any_jitter(photo, seed):
    pixels, boxes = window(BoxedPhoto(photo, (LEFT, RIGHT)), 256)
    jitter = Jitter.drawn(np.random.default_rng(seed), 256, octaves=1)
    rows, columns = np.nonzero(jitter.pixels(pixels)[..., 0] > GREY + 45)
    bright_box = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    assert overlap(jitter.boxes(boxes)[0], bright_box) > 0.55
