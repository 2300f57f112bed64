"""Pages of text as an A4 PDF, and as a scan of it. The same pages always give the same bytes."""

import io
import random
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageChops

from evaldocket.formats.pages import page_image

_WIDTH, _HEIGHT = 595, 842  # Points.
_SCANNED = 2339  # Pixels down the page, at 200 dpi.


class Text(NamedTuple):
    x: float
    y: float  # Of its baseline, from the top.
    text: str  # In Windows-1252.
    size: float = 10
    bold: bool = False


def pdf_of(pages: Sequence[Sequence[Text]]) -> bytes:
    kids = " ".join(f"{5 + 2 * n} 0 R" for n in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"]
    for font in ("Helvetica", "Helvetica-Bold"):
        objects.append(f"<</Type/Font/Subtype/Type1/BaseFont/{font}/Encoding/WinAnsiEncoding>>")
    for page in pages:
        drawn = "\n".join(
            f"BT /F{int(bold)} {size} Tf {x} {_HEIGHT - y} Td <{text.encode('cp1252').hex()}> Tj ET"
            for x, y, text, size, bold in page
        )
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 {_WIDTH} {_HEIGHT}]/Contents {len(objects) + 2} 0 R"
            "/Resources<</Font<</F0 3 0 R/F1 4 0 R>>>>>>",
            f"<</Length {len(drawn)}>>\nstream\n{drawn}\nendstream",
        ]
    body, index = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        index += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    return f"{body}{index}trailer\n<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n".encode()


def scan_of(pdf: bytes, rng: random.Random) -> bytes:
    """Its first page as a grey JPEG, a little askew and on uneven paper."""
    page = page_image(pdf, 0, _SCANNED).convert("L")
    page = page.rotate(rng.uniform(-0.8, 0.8), Image.Resampling.BILINEAR, fillcolor=255)
    paper = Image.frombytes("L", (200, 280), rng.randbytes(200 * 280)).point(lambda shade: 240 + shade // 20)
    ImageChops.multiply(page, paper.resize(page.size, Image.Resampling.BILINEAR)).save(written := io.BytesIO(), "JPEG")
    return written.getvalue()
