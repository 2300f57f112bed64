"""Opening an attachment's bytes as an image or a PDF. Import it only once there is one: its libraries are large."""

import io
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any, NamedTuple, cast

from PIL import Image, ImageOps

from evaldocket.rubrics.attachments import KINDS, MAX_BYTES, MAX_PAGES, MAX_PIXELS, kind_of
from evaldocket.rubrics.errors import RecordError

_FORMATS = {"png": "PNG", "jpg": "JPEG", "webp": "WEBP", "gif": "GIF", "tiff": "TIFF"}
_PDFIUM = threading.RLock()  # It is not thread-safe, even across documents.
TOO_LARGE = f"it is over the limit of {MAX_BYTES // 2**20} MiB; make it smaller"
_TOO_MANY_PAGES = f"it is over the limit of {MAX_PAGES} pages; split it"
_TOO_MANY_PIXELS = f"it is over the limit of {MAX_PIXELS // 10**6} million pixels; scale it down"
_MOST_BOXES = 100


class Box(NamedTuple):
    """A place on a page as it is shown, in shares of its width and height."""

    left: float
    top: float
    right: float
    bottom: float


@contextmanager
def opened_pdf(content: bytes) -> Iterator[Any]:
    """Use it, and its pages, only within the block."""
    import pypdfium2

    with _PDFIUM, closing(pypdfium2.PdfDocument(content)) as document:
        yield document


def opened_image(content: bytes) -> Image.Image:
    """By the one decoder that its first bytes name."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow warns a little under our limit.
        return Image.open(io.BytesIO(content), formats=[_FORMATS[kind_of(content) or ""]])


def require_sound(content: bytes) -> None:
    """Raises RecordError, which says what is wrong with "it". Sizes are read before anything is decoded."""
    if (kind := kind_of(content)) is None:
        raise RecordError(f"it is no {KINDS}; convert it, or leave it out")
    if len(content) > MAX_BYTES:
        raise RecordError(TOO_LARGE)
    try:
        fault = _fault_of_pdf(content) if kind == "pdf" else _fault_of_image(content)
    except Image.DecompressionBombError:
        fault = _TOO_MANY_PIXELS
    except Exception as error:  # A decoder may raise anything on damaged bytes.
        locked = "password" in str(error).lower()
        fault = "it has a password; save it without" if locked else "it is cut off or damaged; copy or save it again"
    if fault:
        raise RecordError(fault)


def _fault_of_pdf(content: bytes) -> str:
    with opened_pdf(content) as document:
        document.get_page_size(0)
        return _TOO_MANY_PAGES * (len(document) > MAX_PAGES)


def _fault_of_image(content: bytes) -> str:
    with opened_image(content) as image:
        for page in range(MAX_PAGES + 1 if image.format == "TIFF" else 1):
            try:
                image.seek(page)
            except EOFError:
                break
            if page == MAX_PAGES or image.width * image.height > MAX_PIXELS:
                return _TOO_MANY_PAGES if page == MAX_PAGES else _TOO_MANY_PIXELS
    with opened_image(content) as image:
        if image.format == "PNG":  # Its checksums tell as much as decoding it would.
            image.verify()
        else:
            image.draft("L", (64, 64))
            image.load()
    return ""


def page_count(content: bytes) -> int:
    """An animation counts as one page."""
    if kind_of(content) == "pdf":
        with opened_pdf(content) as document:
            return len(document)
    with opened_image(content) as image:
        return getattr(image, "n_frames", 1) if image.format == "TIFF" else 1


def page_image(content: bytes, page: int, longest: int) -> Image.Image:
    """Upright and on white, in RGB. A PDF's longer side gets this many pixels, and an image's at most so many."""
    if kind_of(content) == "pdf":
        with opened_pdf(content) as document:
            document.init_forms()  # Or the fields of a form that was filled in would be blank.
            with (
                closing(document[page]) as shown,
                closing(shown.render(scale=longest / max(shown.get_size()))) as drawn,
            ):
                return cast(Image.Image, drawn.to_pil().convert("RGB"))
    with opened_image(content) as image:
        image.seek(page)
        image.draft("RGB", tuple(max(side * longest // max(image.size), 1) for side in image.size))  # type: ignore[arg-type]
        across, down = map(float, image.info.get("dpi", (1, 1)))
        if image.format == "TIFF" and down and 1.5 < across / down < 2.5:  # A fax's pixels are twice as tall as wide.
            upright = image.resize((image.width, round(image.height * across / down)), Image.Resampling.NEAREST)
        else:
            upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith(("I", "F")):  # More than eight bits, which a plain conversion would turn white.
        top = cast(tuple[float, float], upright.getextrema())[1] or 1
        upright = upright.convert("F").point(lambda value: value * (255 / top)).convert("L")
    if upright.has_transparency_data:
        upright = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
    (upright := upright.convert("RGB")).thumbnail((longest, longest))
    return upright


def page_texts(content: bytes) -> list[str]:
    """A PDF's own text, page by page. That of a scan is empty, unless it was put through OCR."""
    with opened_pdf(content) as document:
        return [_text_of(document, page).replace("\r\n", "\n").strip() for page in range(len(document))]


def _text_of(document: Any, page: int) -> str:
    with closing(document[page]) as shown, closing(shown.get_textpage()) as text:
        return _as_printed(text)


def _as_printed(text: Any) -> str:
    return str(text.get_text_range(errors="replace")).replace("\ufffe", "-")  # PDFium's sign for a hyphen at a break.


def boxes_of(content: bytes, page: int, sought: re.Pattern[str]) -> list[Box]:
    """Where each match in a PDF's own text stands on the page."""
    from pypdfium2 import PdfPosConv, raw

    with opened_pdf(content) as document, closing(document[page]) as shown, closing(shown.get_textpage()) as text:
        whole, boxes, side = _as_printed(text), [], 10_000
        on_page = PdfPosConv(shown, (0, 0, side, side, 0))  # It allows for the page's rotation and its crop box.
        for found in islice(sought.finditer(whole), _MOST_BOXES):
            start, end = (len(whole[:at].encode("utf-16-le")) // 2 for at in found.span())
            first, last = (raw.FPDFText_GetCharIndexFromTextIndex(text, at) for at in (start, end - 1))
            rects = map(text.get_rect, range(text.count_rects(first, last - first + 1) if 0 <= first <= last else 0))
            if corners := [on_page.to_bitmap(*rect[at : at + 2]) for rect in rects for at in (0, 2)]:
                xs, ys = ([each / side for each in axis] for axis in zip(*corners, strict=True))
                boxes.append(Box(min(xs), min(ys), max(xs), max(ys)))
    return [box for box in boxes if box.right > 0 and box.left < 1 and box.bottom > 0 and box.top < 1]
