"""What `check` draws: a photo as it will be seen, with the site's boxes, and the case's eye."""

import numpy as np
from PIL import ImageDraw, ImageOps

from corneafed.common.arrays import Pixels
from corneafed.data.cases import Case
from corneafed.tasks.staging.finder import choose
from corneafed.tasks.staging.photos import EyeCrop, boxed_photo_of, photo_of

_OWN, _OTHER = (0, 255, 0), (255, 255, 255)


def preview(case: Case, size: int) -> dict[str, Pixels]:
    photo, boxed_photo = photo_of(case), boxed_photo_of(case)
    image = ImageOps.contain(photo.open(size / photo.size[1]), (3 * size, size))
    caption = "photo, mirrored back" if photo.mirrored else "photo"
    if boxed_photo is None:
        return {caption: np.array(image)}
    own = (
        boxed_photo.boxes[0] if len(boxed_photo.boxes) == 1 else choose(case, boxed_photo.boxes).box
    )
    for box in boxed_photo.boxes:
        corners = [value * image.width / photo.size[0] for value in box]
        ImageDraw.Draw(image).rectangle(corners, outline=_OWN if box == own else _OTHER, width=2)
    crop = {"eye": EyeCrop(photo, own).pixels(size)} if own else {}
    return {caption: np.array(image), **crop}
