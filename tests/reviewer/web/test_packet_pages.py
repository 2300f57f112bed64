"""Scans in a packet, and gold that comes back from it, in a real browser."""

import json
import os

import pytest

from evaldocket import Docket
from tests.browser import chromium, launched
from tests.pictures import data_uri, encoded, picture
from tests.reviewer.web.test_packet import opened, press, save

PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True}


def test_a_page_is_zoomed_by_touch_and_its_fields_come_back_as_gold(cli, store, location):
    if not chromium():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on this machine")
    scan, pdf = picture(size=(900, 1200)), picture(kind="PDF")
    output = json.dumps({"shop": "Acme", "total": 1250, "paid": True})
    with Docket.open(location) as docket, launched() as browser:
        docket.add([{"id": "i7", "input": [data_uri(scan), data_uri(pdf)], "output": output}])
        docket.export("packet", count=1, reviewer="expert", out="p.html")
        page = opened(browser, troubles := [], **PHONE)
        press(page, "Enter")
        images = page.locator("figure img")
        assert images.first.get_attribute("src").endswith(encoded(scan))
        assert images.last.evaluate("image => image.decode().then(() => image.naturalWidth)") > 2000
        box, touch = images.first.bounding_box(), page.context.new_cdp_session(page)
        for kind, apart in (("touchStart", 30), ("touchMove", 60), ("touchMove", 90)):
            fingers = [{"x": 195 + side * apart, "y": box["y"] + 100} for side in (-1, 1)]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        assert images.first.bounding_box()["width"] > 2.5 * box["width"]
        press(page, "G", "1", "2", "1,250", "Enter")
        assert "could be 1250 or 1.25" in page.inner_text("#status")
        page.get_by_label("The right /total").fill("12,5")
        press(page, "Enter")
        page.get_by_role("button", name="Done").click()
        press(page, "2")
        assert "Set the gold of 2 fields" in str(docket.add(save(page))) and "gold" not in str(
            docket.add("answers.json")
        )
        (record,) = docket.records()
        assert (record["gold"], record["votes"][0]["verdict"]) == ({"shop": "Acme", "total": 12.5}, "fail")
        assert not troubles
