"""What the pages share: their look, and templates in which users' text stays text."""

import base64
import hashlib
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from evaldocket.rubrics.sanitize import sanitize

_HERE = Path(__file__).parent


def rendered(template: str, **values: Any) -> str:
    options: dict[str, Any] = {"undefined": StrictUndefined, "finalize": _sanitize, "trim_blocks": True}
    return Environment(loader=FileSystemLoader(_HERE), autoescape=True, **options).get_template(template).render(values)


def source(*names: str) -> Markup:
    """Our own styles or scripts, one after another, to stand inside the page."""
    return Markup("\n".join((_HERE / name).read_text(encoding="utf-8") for name in names))


def allowing(text: str) -> str:
    """What a content security policy says to allow just this script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _sanitize(value: Any) -> Any:
    return sanitize(value) if isinstance(value, str) and not isinstance(value, Markup) else value
