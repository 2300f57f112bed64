"""Opening an attachment's bytes as an image or a PDF. Import it only once there is one: its libraries are large."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from PIL import Image

from evaldocket.rubrics.attachments import KINDS, MAX_BYTES, MAX_PAGES, MAX_PIXELS, kind_of
from evaldocket.rubrics.errors import RecordError

_FORMATS = {"png": "PNG", "jpg": "JPEG", "webp": "WEBP", "gif": "GIF", "tiff": "TIFF"}
_PDFIUM = threading.RLock()  # It is not thread-safe, even across documents.
TOO_LARGE = f"it is over the limit of {MAX_BYTES // 2**20} MiB; make it smaller"
_TOO_MANY_PAGES = f"it is over the limit of {MAX_PAGES} pages; split it"
_TOO_MANY_PIXELS = f"it is over the limit of {MAX_PIXELS // 10**6} million pixels; scale it down"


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
