"""Attachments as a reviewer sees them: their pages and a PDF's text, made ready ahead and kept for a while."""

import re
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from PIL import Image

from evaldocket.formats import pages
from evaldocket.formats.pages import Box
from evaldocket.rubrics.attachments import short_name
from evaldocket.rubrics.errors import DocketError
from evaldocket.store import attachments
from evaldocket.store.database import Store
from evaldocket.store.queries import cases

__all__ = ["PREVIEW", "Box", "Page", "Pages"]

PREVIEW, SHARP = 1170, 4680  # Pixels along a page's longer side: A4 at 100 dpi, and at 400.
_GRID = 64  # Cells each way, in which a page is looked over for print.
K = TypeVar("K")
V = TypeVar("V")


class Page(NamedTuple):
    image: Image.Image
    of: int  # How many pages its file has.
    is_paper: bool  # Mostly blank and light, unlike a photograph.
    inked: list[tuple[float, float]]  # On paper, some places that are not blank, in shares of its width and height.


class _Recent(Generic[K, V]):
    """The last few that were used. One is made at a time, so that quick keys never have many scans decoded at once."""

    def __init__(self, most: int) -> None:
        self._most, self._making = most, threading.Lock()
        self.kept: dict[K, V] = {}

    def get(self, key: K, make: Callable[[], V]) -> V:
        with self._making:
            found = self.kept[key] if key in self.kept else make()
            others = [each for each in self.kept.items() if each[0] != key]
            self.kept = dict([*others, (key, found)][-self._most :])  # Replaced whole, since it is read with no lock.
        return found


class Pages:
    """Ask only for a name among a record's `attachments`. Any thread may. What is `known` comes without a wait."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._previews, self._sharp = _Recent[tuple[str, int], Page](10), _Recent[tuple[str, int], Page](1)
        self._texts, self._firsts = _Recent[str, list[str]](20), _Recent[int, list[str]](50)

    def content(self, name: str) -> bytes:
        with self._store.read() as db:
            if (content := attachments.content(db, name)) is None:
                raise DocketError(f"{short_name(name)} is no longer in the store.")
        return content

    def known_page(self, name: str, number: int, *, sharp: bool) -> Page | None:
        return (self._sharp if sharp else self._previews).kept.get((name, number))

    def page(self, name: str, number: int, *, sharp: bool = False) -> Page:
        def drawn(content: bytes) -> Page:
            image = pages.page_image(content, number, SHARP if sharp else PREVIEW)
            shades = image.resize((_GRID, _GRID), Image.Resampling.BOX).convert("L").tobytes()
            paper = sorted(shades)[len(shades) // 2]
            is_paper = paper > 180 and sum(shade > paper - 40 for shade in shades) > 0.7 * len(shades)
            dark = (divmod(n, _GRID) for n, shade in enumerate(shades) if is_paper and shade < paper - 12)
            inked = [((column + 0.5) / _GRID, (row + 0.5) / _GRID) for row, column in dark]
            return Page(image, pages.page_count(content), is_paper, inked)

        return (self._sharp if sharp else self._previews).get((name, number), lambda: self._read(name, drawn))

    def known_texts(self, name: str) -> list[str] | None:
        return self._texts.kept.get(name)

    def texts(self, name: str) -> list[str]:
        """Of a PDF, page by page."""
        return self._texts.get(name, lambda: self._read(name, pages.page_texts))

    def places(self, names: Iterable[str], sought: re.Pattern[str]) -> list[tuple[str, int, Box]]:
        """Each match in the PDFs' own text, with its file and page, on the first twenty pages that have one."""
        pdfs = (name for name in names if name.endswith(".pdf"))
        holding = [(name, n) for name in pdfs for n, text in enumerate(self.texts(name)) if sought.search(text)]
        return [(name, n, box) for name, n in holding[:20] for box in pages.boxes_of(self.content(name), n, sought)]

    def prepare(self, output_ids: Iterable[int]) -> None:
        """Make ready what each of these outputs would open on. A fault is reported if it comes to be shown."""
        for output_id in output_ids:
            with suppress(DocketError):
                for name in self._firsts.get(output_id, partial(self._first_of, output_id)):
                    self.page(name, 0)
                    if name.endswith(".pdf"):
                        self.texts(name)

    def _first_of(self, output_id: int) -> list[str]:
        with self._store.read() as db:
            return cases.load(db, [output_id], earlier=False)[0].record.attachments[:1]

    def _read(self, name: str, read: Callable[[bytes], V]) -> V:
        content = self.content(name)
        try:
            return read(content)
        except Exception as error:  # An import looks at the first page alone, and a decoder may raise anything.
            raise DocketError(f"A page of {short_name(name)} is damaged, and cannot be shown here.") from error
