from pathlib import Path
from typing import Annotated

from typer import Option

from evaldocket.cli.options import DEFAULT_STORE, ByOption, FilterOption, JsonOption, RunOption, StoreOption, filter_in
from evaldocket.cli.output import print_json, print_page, warn


def report(
    run: RunOption = None,
    by: ByOption = None,
    filter: FilterOption = "",
    html: Annotated[Path | None, Option(metavar="FILE", help="Write one self-contained web page instead.")] = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Score a run: validity, field accuracy, failure rates, latency and criteria."""
    from evaldocket.scoring.scorecard import scorecard
    from evaldocket.store.engine.database import Store
    from evaldocket.views.report import draw_report

    with Store.open(store) as opened:
        card = scorecard(opened, filter_in(opened, filter).plus("run", run), by or [])
        if html:
            from evaldocket.calibrating.agreement import measure_agreement
            from evaldocket.desk.files import writing
            from evaldocket.views.web import web_page

            with writing(html) as file:
                file.write(web_page(card, measure_agreement(opened, card.filter, by=by or [])))
            warn(f"Wrote {html}.")
    if json:
        print_json(card.to_json())
    elif not html:
        print_page(lambda page: draw_report(page, card))
