"""A packet as one page. What it shows comes from the Review screen's views, as data that the page's script draws."""

from markupsafe import Markup

from evaldocket.desk.files import writing
from evaldocket.desk.setting import Desk
from evaldocket.exporting import exporter
from evaldocket.exporting.packets import Parcel
from evaldocket.formats.json_text import safe_dumps
from evaldocket.rubrics.errors import DocketError
from evaldocket.views.showing.cards import card_of
from evaldocket.web import pages

_SCRIPTS = ("state.js", "elements.js", "evidence.js", "asking.js", "packet.js")


def write_packet(desk: Desk, asked: exporter.ExportRequest) -> int:
    if asked.out is None or asked.out.suffix.lower() not in (".html", ".htm"):
        raise DocketError("A packet is a web page: give --out FILE.html. For a workbook, use `export sheet --count`.")
    with exporter.packing(desk, asked) as parcel, writing(asked.out) as file:
        file.write(page_of(parcel))
    desk.warn(f"Send {asked.out}. When its answers come back, `evaldocket import` takes that file.")
    return len(parcel.cases)


def page_of(parcel: Parcel) -> str:
    packet = parcel.packet
    cards = [
        card_of(case, question, packet.reviewer, disputed=packet.disputes)
        | {"question": hold.number, "case": held[0][0].number}
        for case, held in parcel.cases
        for hold, question in held
    ]
    data = {"store": parcel.store, "packet": packet.token, "reviewer": packet.reviewer, "disputes": packet.disputes}
    style, script = pages.source("look.css", "packet.css"), pages.source(*(f"scripts/{name}" for name in _SCRIPTS))
    return pages.rendered(
        "packet.html",
        packet=packet,
        count=len(cards),
        # With no < in it, nothing in the data can end its element.
        data=Markup(safe_dumps(data | {"cards": cards}).replace("<", "\\u003c")),
        style=style,
        script=script,
        policy=Markup(
            f"default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; "
            f"style-src {pages.allowing(style)}; script-src {pages.allowing(script)}"
        ),
    )
