"""A scorecard and its graders' agreement as one web page, which needs no other file, no script and no network."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from evaldocket.calibrating.agreement import Measured, leading, measure_agreement
from evaldocket.desk.files import writing
from evaldocket.desk.setting import Desk
from evaldocket.rubrics.inert import inert
from evaldocket.scoring.scorecard import Scorecard
from evaldocket.views import agreement, figures, report
from evaldocket.views.case import resting_on
from evaldocket.views.holdout import holdout_in_words
from evaldocket.views.lines import plural


def _inert(value: Any) -> Any:
    return inert(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def write_web_page(desk: Desk, card: Scorecard, by: Sequence[str], path: Path) -> None:
    with writing(path) as file:
        file.write(web_page(card, measure_agreement(desk.store, card.filter, by=by)))
    desk.warn(f"Wrote {path}.")


def web_page(card: Scorecard, measured: Measured) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, finalize=_inert, trim_blocks=True)
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    words = {each.__name__: each for each in (leading, resting_on, holdout_in_words, plural)}
    made = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime())
    return template.render(
        words, card=card, measured=measured, made=made, report=report, figures=figures, agreement=agreement
    )
