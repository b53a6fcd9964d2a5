"""Draw detections into a picture."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vx._data.pictures import Picture, as_pixels
from vx.vision._detector import Detection

_MASK_OPACITY = 110
_VISIBLE = 0.5


def draw(picture: Picture, detections: Sequence[Detection]) -> Image.Image:
    """A copy of `picture` with each detection's box, caption, mask and visible keypoints."""
    image = Image.fromarray(as_pixels(picture)).copy()
    pen, unit = ImageDraw.Draw(image), max(1, min(image.size) // 200)
    font = ImageFont.load_default(8 + 5 * unit)
    for found in reversed(detections):  # the best ends up on top
        colour = f"hsl({found.index * 47 % 360}, 90%, 65%)"
        if found.mask is not None:
            image.paste(colour, mask=Image.fromarray(found.mask * np.uint8(_MASK_OPACITY)))
        left, right = sorted(found.box[::2])
        top, bottom = sorted(found.box[1::2])
        pen.rectangle((left, top, right, bottom), outline=colour, width=unit + 1)
        for x, y, score in () if found.keypoints is None else found.keypoints:
            if score >= _VISIBLE:
                pen.ellipse(
                    (x - 2 * unit, y - 2 * unit, x + 2 * unit, y + 2 * unit), colour, "black"
                )
        corner = (left + 2 * unit, top + unit)
        caption = f"{found.label or f'class {found.index}'} {found.score:.0%}"
        *_, end, base = pen.textbbox(corner, caption, font)
        pen.rectangle((left, top, end + 2 * unit, base + 2 * unit), fill=colour)
        pen.text(corner, caption, "black", font)
    return image
