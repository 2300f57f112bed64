"""A picture as characters: coloured half blocks, or braille dots where there is no colour."""

import sys
from functools import lru_cache
from itertools import groupby
from typing import cast

from PIL import Image, ImageChops, ImageFilter
from rich.color import Color
from rich.segment import Segment
from rich.style import Style

BLOCK, DOTS = (1, 2), (2, 4)  # The pixels of one cell, across and down.
_LEVELS = [round(value / 17) * 17 for value in range(256)]  # With few shades, runs of one colour are long.
_TINT = [255 * (value < 28) for value in range(256)]
_DOT_BITS = ((0, 0, 1), (0, 1, 2), (0, 2, 4), (1, 0, 8), (1, 1, 16), (1, 2, 32), (0, 3, 64), (1, 3, 128))


def legible(image: Image.Image) -> Image.Image:
    """Print, after it was scaled down. Thin strokes have faded, so ink is darkened, and nearly white becomes white."""
    sharpened = image.filter(ImageFilter.UnsharpMask(1, 60, 0))
    black = min(max(cast(tuple[int, int], sharpened.convert("L").getextrema())[0] - 40, 0), 150)
    return sharpened.point(
        [round(255 * min(max((shade - black) / (240 - black), 0), 1) ** 1.4) for shade in range(256)] * 3
    )


def half_blocks(image: Image.Image) -> list[list[Segment]]:
    """Its height must be even. A faint tint becomes grey, which 256 colours would show as specks."""
    red, green, blue = image.split()
    lightest = ImageChops.lighter(ImageChops.lighter(red, green), blue)
    faint = ImageChops.subtract(lightest, ImageChops.darker(ImageChops.darker(red, green), blue)).point(_TINT)
    plain = Image.composite(image.convert("L").convert("RGB"), image, faint).point(_LEVELS * 3)
    pixels, width = memoryview(plain.tobytes("raw", "RGBX")).cast("I"), image.width
    return [
        [
            Segment((" " if upper == lower else "▀") * len(list(run)), _style(upper, lower))
            for (upper, lower), run in groupby(zip(pixels[at : at + width], pixels[at + width :], strict=False))
        ]
        for at in range(0, len(pixels), 2 * width)
    ]


@lru_cache(4096)
def _style(upper: int, lower: int) -> Style:
    return Style.from_color(*(Color.from_rgb(*each.to_bytes(4, sys.byteorder)[:3]) for each in (upper, lower)))


def braille(image: Image.Image, *, is_paper: bool) -> list[list[Segment]]:
    """A dot is ink. A photograph is dithered."""
    grey = image.convert("L")
    shades, width = (grey if is_paper else grey.convert("1").convert("L")).tobytes(), image.width

    def cell(at: int) -> str:
        return chr(0x2800 + sum(bit for x, y, bit in _DOT_BITS if shades[at + y * width + x] < 156))

    return [[Segment("".join(map(cell, range(at, at + width, 2))))] for at in range(0, len(shades), 4 * width)]
