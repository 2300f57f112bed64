"""A packet in a real browser, as a local file with the network off."""

import os
from pathlib import Path

import pytest

from evaldocket import Docket
from tests.browser import chromium, launched

HOSTILE = (
    "</script><img src=x onerror=alert(1)> [a](javascript:alert(1)) ![b](http://127.0.0.1:9/b) <!-- &amp; {{ 7*7 }}"
)
KINDS = """
name: kinds
criteria:
  - {id: fine, question: 'Is it <b>fine</b>?'}
  - {id: score, question: 'How good?', kind: number, range: [0, 100]}
  - {id: faults, question: 'What is wrong?', kind: multi, options: [rude, wrong, long]}
"""


@pytest.fixture
def docket(cli, store, location):
    with Docket.open(location) as opened:
        yield opened


def opened(browser, troubles, script="", **device):
    page = browser.new_context(offline=True, **device).new_page()
    page.set_default_timeout(10_000)
    page.add_init_script(script)
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda request: request.url.endswith("/p.html") or troubles.append(request.url))
    page.on("dialog", lambda dialog: (troubles.append(dialog.type), dialog.accept()))
    page.goto(Path("p.html").resolve().as_uri())
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key) if key in ("Enter", "ArrowLeft") else page.keyboard.type(key)


def save(page, name="answers.json"):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save answers").click()
    download.value.save_as(name)
    return name


def by_keys_and_clicks_through_a_reload_into_the_estimate(browser, docket):
    grades = [[{"criterion": "q", "grader": "judge", "verdict": said}] for said in ("pass", "fail")]
    docket.add([{"input": f"in{n}", "output": HOSTILE, "grades": grades[n % 2]} for n in range(40)], run="plain")
    docket.export("packet", count=6, reviewer="expert", out="p.html")
    page = opened(browser, troubles := [])
    press(page, "Enter")
    assert HOSTILE in page.inner_text("#sides") and not page.locator("#sides :is(img, a, script)").count()
    press(page, "n", "1 is not a vote", "Enter", "#", "odd", "Enter", "1", "1", "u", "2")
    page.get_by_role("button", name="fail").click()
    page.reload()
    assert troubles == ["beforeunload"] and page.inner_text("#tally") == "3 of 6 answered"
    assert docket.add(save(page, "half.json"))["votes"] == 3

    elsewhere = opened(browser, troubles := [], "Storage.prototype.setItem = () => { throw new Error() }")
    assert "keeps nothing" in elsewhere.get_by_role("alert").inner_text()
    elsewhere.set_input_files("#file", "half.json")
    elsewhere.get_by_text("Question 4 of 6").wait_for()
    press(elsewhere, "d", "1", "1")
    elsewhere.get_by_role("button", name="Go to those that are left").click()
    press(elsewhere, "1")
    assert docket.add(save(elsewhere))["votes"] == 3
    elsewhere.reload()
    votes = list(docket.export("votes"))
    assert [vote["verdict"] for vote in votes] == ["pass", "fail", "fail", "pass", "pass", "pass"] and not troubles
    assert votes[0]["note"] == "1 is not a vote" and docket.status()["tags"] == {"odd": 1}
    assert docket.agreement()["graders"][0]["estimated"]["sample"] == 6


def every_kind_of_question_on_a_trace(browser, docket):
    Path("rubric.yaml").write_text(KINDS)
    steps = [{"kind": "system", "output": "Be good. " * 30 + "END"}, {"kind": "user", "output": "أين طلبي؟"}]
    steps.append({"kind": "tool", "name": "refund", "input": {"id": 1}, "error": "denied"})
    docket.add([{"input": "q", "output": '{"2": 1.50, "1": "x"}', "steps": steps}], run="kinds", rubric="rubric.yaml")
    docket.export("packet", count=1, reviewer="expert", out="p.html", filter="run:kinds")
    page = opened(browser, troubles := [])
    press(page, "Enter")
    assert page.inner_text("#asks") == "Is it <b>fine</b>?" and "END" not in page.inner_text("#sides")
    assert page.inner_text(".output").split() == ["2", "1.50", "1", "x"]
    assert page.locator(".user .text").evaluate("text => getComputedStyle(text).direction") == "rtl"
    press(page, "E", "X", "2", "250", "Enter")
    assert "not a number from 0 to 100" in page.get_by_role("status").inner_text()
    page.fill("#number", "72,5")
    press(page, "Enter", "1", "3", "2", "2", "Enter")
    docket.add(save(page))
    assert [vote["verdict"] for vote in docket.export("votes", filter="run:kinds")] == ["fail", 72.5, ["long", "rude"]]
    assert docket.report(run="kinds")["wrong_steps"][0]["tool"] == "refund" and not troubles


def on_a_phone(browser, docket):
    long, mixed = "A line of the request.\n" * 40, "iPhone الجديد لم يصل بعد\nThe word طلب means order"
    votes = [{"criterion": "better", "reviewer": side, "verdict": side, "note": "why"} for side in "ab"]
    steps = [{"kind": "user", "output": long}, {"kind": "tool", "name": "refund", "output": "ok"}]
    pairs = [{"input": n, "output": mixed, "versus": {"output": "b"}, "votes": votes, "steps": steps} for n in "xy"]
    docket.add(pairs, run="phone")
    docket.export("packet", count=2, reviewer="lead", out="p.html", filter="run:phone is:disputed")
    for width in (360, 390):
        page = opened(browser, troubles := [], viewport={"width": width, "height": 740}, has_touch=True, is_mobile=True)
        page.tap("#start")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("header").evaluate("header => header.scrollWidth <= header.clientWidth")
        assert in_sight(page, "#asks") and "Left" not in page.inner_text("body")
        assert page.inner_text("#options").split()[:2] == ["First", "Second"]
        assert page.locator(".blame").first.is_visible()
        page.locator("#jumps").get_by_text("Votes").click()
        page.locator("#jumps").get_by_text("↑ Input").wait_for()
        assert in_sight(page, "#more p") and "Vote 1: " in page.inner_text("#more")
        lines = page.locator(".text:has-text('iPhone') > div")
        assert lines.evaluate_all("lines => lines.map(line => getComputedStyle(line).direction)") == ["rtl", "ltr"]
        page.locator("#jumps").get_by_text("↑ Input").click()
        page.locator("#jumps").get_by_text("↓ Votes").wait_for()
        top, box = page.evaluate("scrollY"), page.get_by_role("button", name="Note").bounding_box()
        page.touchscreen.tap(box["x"] + 9, box["y"] + 9)  # Playwright's own click may scroll.
        press(page, "a reason that is typed")
        assert page.evaluate("scrollY") == top
        box = page.get_by_role("button", name="tie").bounding_box()
        for _ in range(2):
            page.touchscreen.tap(box["x"] + 9, box["y"] + 9)
        assert page.inner_text("#place") == "Question 2 of 2" and not troubles


def in_sight(page, selector):
    seen = "each => { const box = each.getBoundingClientRect(); "
    return page.locator(selector).first.evaluate(
        seen + "return each.contains(document.elementFromPoint(box.x + 9, box.y + 9)) }"
    )


def a_dispute_between_pairs(browser, docket):
    votes = [{"criterion": "better", "reviewer": side, "verdict": side} for side in "ab"]
    docket.add([{"input": "q", "output": "short", "versus": {"output": "long"}, "votes": votes}], run="pairs")
    docket.export("packet", count=1, reviewer="lead", out="p.html", filter="is:disputed")
    page = opened(browser, troubles := [])
    press(page, "Enter")
    press(page, "1" if "long" in page.get_by_role("region", name="Left").inner_text() else "2", "says more", "Enter")
    docket.add(save(page))
    (row,) = docket.export("calibration", filter="run:pairs")
    assert (row["label"], row["ruling"], troubles) == ("b", "says more", [])


def test_a_packet_is_answered_in_a_browser(docket):
    """One test, since Playwright's event loop must be gone before the app's tests start theirs."""
    if not chromium():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on this machine")
    with launched() as browser:
        by_keys_and_clicks_through_a_reload_into_the_estimate(browser, docket)
        every_kind_of_question_on_a_trace(browser, docket)
        a_dispute_between_pairs(browser, docket)
        on_a_phone(browser, docket)
