"""The previews that `check` shows for a staging case."""

import numpy as np
from PIL import ImageDraw, ImageOps

from corneafed.common.arrays import Pixels
from corneafed.data.cases import Case
from corneafed.tasks.staging.finder import choose
from corneafed.tasks.staging.photos import EyeCrop, boxed_photo_of, photo_of

_CASE_COLOUR, _OTHER_COLOUR = (0, 255, 0), (255, 255, 255)


def preview(case: Case, size: int) -> dict[str, Pixels]:
    """The photo with the site's boxes drawn on it, and the crop of the case's eye, by caption."""
    photo, boxed_photo = photo_of(case), boxed_photo_of(case)
    image = ImageOps.contain(photo.open(size / photo.size[1]), (3 * size, size))
    caption = "photo, mirrored back" if photo.mirrored else "photo"
    if boxed_photo is None:
        return {caption: np.array(image)}
    case_box = (
        boxed_photo.boxes[0] if len(boxed_photo.boxes) == 1 else choose(case, boxed_photo.boxes).box
    )
    for box in boxed_photo.boxes:
        corners = [value * image.width / photo.size[0] for value in box]
        ImageDraw.Draw(image).rectangle(
            corners, outline=_CASE_COLOUR if box == case_box else _OTHER_COLOUR, width=2
        )
    crop = {"eye": EyeCrop(photo, case_box).pixels(size)} if case_box else {}
    return {caption: np.array(image), **crop}
