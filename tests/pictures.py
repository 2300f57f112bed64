"""Small images and PDFs, drawn for the tests."""

import base64
import io

from PIL import Image, ImageDraw


def picture(text="Total 12.50", kind="PNG", size=(120, 60), **options):
    image, written = Image.new("RGB", size, "white"), io.BytesIO()
    ImageDraw.Draw(image).text((4, 4), text, fill="black")
    image.save(written, kind, **options)
    return written.getvalue()


def encoded(content):
    return base64.b64encode(content).decode()


def data_uri(content, media_type="image/png"):
    return f"data:{media_type};base64,{encoded(content)}"
