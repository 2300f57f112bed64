"""The pane that shows a case's images and PDFs, a page at a time, with zoom and pan."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from PIL import Image, ImageDraw
from rich.segment import Segment
from textual import events
from textual.app import ComposeResult
from textual.strip import Strip

from evaldocket.review.attachments import PREVIEW, Box, Page, Pages
from evaldocket.rubrics.attachments import short_name
from evaldocket.rubrics.errors import DocketError
from evaldocket.text import wrap
from evaldocket.tui import graphics, pictures
from evaldocket.tui.widgets import Pane

_READABLE = 800  # Pixels along A4's longer side, at which 10-point print can be read.
_SIZES = (100, 200, 400, _READABLE, 1200, 1800, 3000, 4680)  # Of that side, at each step of the zoom.
_PAN = 1 / 4  # Of the pane, for each press of an arrow.
_DESK, _MARK = (102, 102, 102), (255, 102, 0)


class PagePane(Pane):
    """Zooming keeps what is in the middle of the pane, and any place on the page can be brought there."""

    def __init__(
        self, pages: Pages, in_background: Callable[[Callable[[], Any], Callable[[Any], None], str], None]
    ) -> None:
        super().__init__("page")
        self.on_loaded: Callable[[], None] = lambda: None
        self._pages, self._in_background = pages, in_background
        self._files: Mapping[str, str] = {}
        self.file, self._number = "", 0
        self._counts: dict[str, int] = {}  # Of pages, by file, where that is known.
        self._page: Page | None = None
        self._fault = ""
        self._zoom, self._middle = 1.0, (0.5, 0.5)  # 1 shows the whole page. The middle is in shares of the page.
        self._places: list[tuple[str, int, Box]] = []
        self._place, self._aiming = 0, False  # It zooms to that place once it knows its own size and the page's.
        self._aimed = False  # The view is that place's, and not one that the reviewer chose.
        self._finding: object = None
        self._rows: list[list[Segment]] | None = None
        self._picture = graphics.found.widget() if graphics.found else None
        self._pictured: object = None

    def compose(self) -> ComposeResult:
        if self._picture:
            self._picture.set_styles("width: 100%; height: 1fr; margin-top: 1;")
            yield self._picture

    @property
    def is_magnified(self) -> bool:
        return self._zoom > 1

    @property
    def has_others(self) -> bool:
        return len(self._files) > 1 or self._counts.get(self.file, 1) > 1

    def show_files(self, files: Mapping[str, str], *, same: bool) -> None:
        before, self._files = self._files, files
        if not (same and list(before) == list(files)):
            self._places, self._finding, self._counts = [], None, {}
            self._open(next(iter(files), ""), 0)

    def go_to_file(self, names: Iterable[str]) -> None:
        """The first of these that the case shows, if any."""
        if (name := next((each for each in names if each in self._files), self.file)) != self.file:
            self._open(name, 0)

    def zoom(self, step: int) -> None:
        if self._page is None:
            return
        fit = self._longest(1)
        most = max(8 * max(self._page.image.size), 4 * fit)
        zooms = [1, *(each / fit for each in _SIZES if 1.4 * fit < each <= most)]
        ahead = [each for each in zooms[::step] if (each / self._zoom) ** step > 1.1]
        self._zoom = next(iter(ahead), self._zoom if step > 0 else 1)
        self._look_at(*(self._nearest_print() if step > 0 else self._middle) if self.is_magnified else (0.5, 0.5))

    def turn(self, step: int) -> None:
        """To the next page, and from a file's last to the next file, and so round."""
        names = list(self._files)
        if not self.has_others:
            raise DocketError("This case has no other page.")
        if 0 <= self._number + step < self._counts.get(self.file, 1):
            self._open(self.file, self._number + step)
        else:
            name = names[(names.index(self.file) + step) % len(names)]
            self._open(name, 0 if step > 0 else self._counts.get(name, 1) - 1)

    def sideways(self, step: int) -> None:
        self._pan(step * _PAN, 0)

    def move(self, lines: int) -> None:
        """A page that is wholly in view is turned, by the page keys alone."""
        a_screen = abs(lines) >= max(self.size.height - 2, 2)
        if self.is_magnified:
            self._pan(0, math.copysign(0.8 if a_screen else _PAN, lines))
        elif a_screen and self.has_others:
            self.turn(1 if lines > 0 else -1)

    def jump(self, *, end: bool) -> None:
        self._open(self.file, self._counts.get(self.file, 1) - 1 if end else 0)

    def find(self, sought: re.Pattern[str] | None, *, onward: bool = False) -> None:
        """Mark each match in the PDFs' own text, and zoom to the first or the next."""

        def found(places: list[tuple[str, int, Box]]) -> None:
            if self._finding is asked:
                self._places = places
                if self._aimed and not places:  # It must not seem to be where the last value was.
                    self._open(self.file, self._number)
                self._aim(0)

        if onward and self._places:
            self._aim((self._place + 1) % len(self._places))
            return
        self._finding = asked = object()
        if sought and any(name.endswith(".pdf") for name in self._files):
            self._in_background(partial(self._pages.places, list(self._files), sought), found, "find")
        else:
            found([])

    def on_resize(self) -> None:
        self._load()

    def on_click(self, event: events.Click) -> None:
        x, y = event.screen_offset - self.content_region.offset
        if self._page and y:
            (across, down), (left, top, width, height) = self._cell, self._placed()
            self._zoom = max(self._zoom, _READABLE / self._longest(1), 2)
            self._middle = ((x + 0.5) * across - left) / width, ((y - 0.5) * down - top) / height
            self._look_at(*self._nearest_print())

    def render_line(self, y: int) -> Strip:
        if y == 0:
            return self.paint(self._title_line())
        if self._page is None:
            lines = list(wrap([(self._fault, "error") if self._fault else ("Opening…", "dim")], self.size.width))
            return self.paint(lines[y - 1] if y <= len(lines) else [])
        if self._picture:
            return self.paint([])
        if self._rows is None or len(self._rows) != self.size.height - 1:
            view, is_paper = self._view(), self._page.is_paper
            self._rows = pictures.braille(view, is_paper=is_paper) if self.app.no_color else pictures.half_blocks(view)
        strip = Strip(self._rows[y - 1], self.size.width)
        return strip.apply_style(self.rich_style) if self.app.no_color else strip

    def _aim(self, place: int) -> None:
        self._place = place
        if self._places and self._places[place][:2] != (self.file, self._number):
            self._open(*self._places[place][:2])
        self._aiming = bool(self._places)
        self._load()

    def _open(self, name: str, number: int) -> None:
        """The last page goes at once, so that it is never seen beside another case's fields."""
        self.file, self._number, self._page, self._fault = name, number, None, ""
        self._zoom, self._middle, self._aiming, self._aimed = 1, (0.5, 0.5), False, False
        self._load()

    def _load(self) -> None:
        """Show what is ready, and fetch the page or its sharper copy where that is lacking."""
        where = self.file, self._number
        self._page = self._page or self._pages.known_page(*where, sharp=False)
        if self._page and self._aiming and self.size.width:
            self._aiming, self._aimed, box = False, True, self._places[self._place][2]
            self._zoom, self._middle = self._zoom_for(box), ((box.left + box.right) / 2, (box.top + box.bottom) / 2)
        # Scaling down by less than three leaves print blurred.
        sharp = self._page is not None and self._longest(self._zoom) > PREVIEW / (1 if self._picture else 3)
        if sharp and (known := self._pages.known_page(*where, sharp=True)):
            self._page = known
        elif self.file and not self._fault and (sharp or self._page is None):
            self._in_background(partial(self._fetch, *where, sharp), partial(self._fetched, where), "page")
        if self._page:
            self._counts[self.file] = self._page.of
        self._redraw()

    def _fetch(self, name: str, number: int, sharp: bool) -> Page | str:
        try:
            return self._pages.page(name, number, sharp=sharp)
        except DocketError as error:
            return str(error)

    def _fetched(self, where: tuple[str, int], page: Page | str) -> None:
        if where == (self.file, self._number):
            self._page, self._fault = (self._page, page) if isinstance(page, str) else (page, "")
            self._load()
            self.on_loaded()

    def _redraw(self) -> None:
        names, count = list(self._files), self._counts.get(self.file, 1)
        said = [
            self._files.get(self.file, "").removeprefix("Input"),
            f"file {names.index(self.file) + 1}/{len(names)}" if len(names) > 1 else "",
            f"page {self._number + 1}/{count}" * (count > 1),
            f"×{self._zoom:.0f} {self._where()}" if self.is_magnified else "",
            short_name(self.file),
        ]
        self._title, self._rows = " · ".join(filter(None, said)), None
        if self._picture:
            shown = self._page and (id(self._page.image), self.size, self._zoom, self._middle, self._boxes())
            if shown != self._pictured:  # Sending a picture is costly.
                self._pictured, self._picture.display = shown, bool(shown)
                self._picture.image = self._view() if shown and self.size.width else None
        self.refresh()

    def _where(self) -> str:
        """From the left and from the top, since a blank part of a page gives no bearings."""
        return "→{:.0%} ↓{:.0%}".format(*self._middle)

    @property
    def _cell(self) -> tuple[int, int]:
        return graphics.found.cell if graphics.found else pictures.DOTS if self.app.no_color else pictures.BLOCK

    @property
    def _pixels(self) -> tuple[int, int]:
        return max(self.size.width, 1) * self._cell[0], self._room * self._cell[1]

    def _extent(self, zoom: float) -> tuple[float, float]:
        """The whole page's width and height, in the pane's pixels."""
        assert self._page
        width, height = self._page.image.size
        scale = zoom * min(self._pixels[0] / width, self._pixels[1] / height)
        return width * scale, height * scale

    def _longest(self, zoom: float) -> float:
        return max(self._extent(zoom))

    def _placed(self) -> tuple[int, int, float, float]:
        """Where the page's corner lies in the pane, and its size."""
        (across, down), (width, height) = self._pixels, self._extent(self._zoom)
        return round(across / 2 - self._middle[0] * width), round(down / 2 - self._middle[1] * height), width, height

    def _zoom_for(self, box: Box) -> float:
        """Its print gets seven pixels of height, or less where that makes all of it fit."""
        width, height = self._extent(1)
        wide, high = max((box.right - box.left) * width, 1e-3), max((box.bottom - box.top) * height, 1e-3)
        fitting = 0.95 * min(self._pixels[0] / wide, self._pixels[1] / high)
        zoom = min(max(min(9 / min(wide, high), fitting), 7 / min(wide, high)), _SIZES[-1] / self._longest(1))
        return max(zoom, 2 if self._picture else 1.5)

    def _pan(self, right: float, down: float) -> None:
        if self._page:
            (across, high), (width, height) = self._pixels, self._extent(self._zoom)
            self._look_at(self._middle[0] + right * across / width, self._middle[1] + down * high / height)

    def _look_at(self, x: float, y: float) -> None:
        self._middle, self._aimed = (min(max(x, 0), 1), min(max(y, 0), 1)), False
        self._load()

    def _nearest_print(self) -> tuple[float, float]:
        """Where to zoom in. Most of a page is blank, and a pane full of that would tell the reviewer nothing."""
        assert self._page
        (x, y), (width, height), (across, down) = self._middle, self._extent(self._zoom), self._pixels

        def away(place: tuple[float, float]) -> float:
            return max(abs(place[0] - x) * width / across, abs(place[1] - y) * height / down)

        nearest = min(self._page.inked, key=away, default=self._middle)
        return nearest if away(nearest) > 0.25 else self._middle

    def _boxes(self) -> list[Box]:
        return [box for *where, box in self._places if where == [self.file, self._number]]

    def _view(self) -> Image.Image:
        """What the pane shows, in its own pixels."""
        assert self._page
        (across, down), (left, top, width, height), image = self._pixels, self._placed(), self._page.image
        x0, y0 = max(left, 0), max(top, 0)
        x1, y1 = max(min(int(left + width), across), x0 + 1), max(min(int(top + height), down), y0 + 1)
        xs = [min((x - left) / width, 1) * image.width for x in (x0, x1)]
        ys = [min((y - top) / height, 1) * image.height for y in (y0, y1)]
        part = image.resize((x1 - x0, y1 - y0), Image.Resampling.HAMMING, (xs[0], ys[0], xs[1], ys[1]), 2)
        view = Image.new("RGB", (across, down), "white" if self.app.no_color else _DESK)
        view.paste(pictures.legible(part) if self._page.is_paper and not self._picture else part, (x0, y0))
        drawing, gap = ImageDraw.Draw(view), 5 if self._picture else 3
        if self.app.no_color:  # Blank paper has no dots, so its edge is drawn.
            drawing.rectangle((left, top, left + max(width - 1, 0), top + max(height - 1, 0)), outline="black")
        for box in self._boxes():
            near = left + box.left * width - gap, top + box.top * height - gap
            far = left + box.right * width + gap, top + box.bottom * height + gap
            drawing.rectangle((near, far), outline="black" if self.app.no_color else _MARK, width=gap // 2)
        return view
