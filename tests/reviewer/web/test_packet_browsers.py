"""In each browser, what is on the screen is what the store gets."""

import os
import shutil
from pathlib import Path

import pytest
from selenium.webdriver import ActionChains, Keys

from evaldocket import Docket
from tests.browser import DRIVERS, driven

QUESTIONS = {
    "choice": "",
    "scale": ", kind: number, range: [1, 5]",
    "grades": ", options: [1, 2, 3, 4, 5], ordered: true",
    "amount": ", kind: number, range: [0, 5000]",
    "several": ", kind: multi, options: [rude, wrong, long]",
}
# The file that Save makes is taken as it leaves the page, since each browser downloads in its own way.
CATCHING = """
URL.createObjectURL = (file) => (window.saved = file.text(), "#");
HTMLAnchorElement.prototype.click = () => {};
addEventListener("beforeunload", (event) => event.stopImmediatePropagation(), true);
"""


@pytest.fixture(scope="module", params=DRIVERS)
def browser(request):
    if not shutil.which(DRIVERS[request.param]):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{DRIVERS[request.param]} is not on this machine")
    with driven(request.param) as opened:
        yield opened


class Page:
    def __init__(self, browser, docket, kind, count=3, votes=()):
        self.browser, self.docket, self.run = browser, docket, f"run{len(docket.status()['runs'])}"
        Path("r.yaml").write_text(f"{{name: r, criteria: [{{id: {self.run}, question: Well{QUESTIONS[kind]}}}]}}")
        cast = [{"criterion": self.run, "reviewer": f"r{n}", "verdict": each} for n, each in enumerate(votes)]
        records = [{"input": [self.run, n], "output": "a", "votes": cast} for n in range(count)]
        docket.add(records, run=self.run, rubric="r.yaml")
        chosen = f"run:{self.run}" + " is:disputed" * bool(votes)
        docket.export("packet", count=count, reviewer="expert", out=f"{self.run}.html", filter=chosen)
        self.open()

    def open(self):
        self.browser.get(Path(f"{self.run}.html").resolve().as_uri())
        self.browser.execute_script(CATCHING)
        if self.find("#start").is_displayed():
            self.keys(Keys.ENTER)

    def as_another_browser(self):
        self.browser.execute_script("localStorage.clear()")
        self.open()

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def keys(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def click(self, *selectors):
        for selector in selectors:
            self.find(selector).click()

    def retype(self, selector, text):
        self.browser.execute_script("arguments[0].focus(); arguments[0].select()", self.find(selector))
        self.keys(text or Keys.BACKSPACE)

    def save(self, name="answers.json"):
        self.click("#save")
        Path(name).write_text(self.browser.execute_async_script("window.saved.then(arguments[0])"))
        return name

    def stored(self, *files):
        for file in files or [self.save()]:
            self.docket.add(file)
        found = self.docket.export("votes", filter=f"run:{self.run}")
        return sorted((each["verdict"] for each in found if each["reviewer"] == "expert"), key=str)

    def rulings(self):
        self.docket.add(self.save())
        return [
            (each["label"], each["ruling"])
            for each in self.docket.export("calibration", filter=f"run:{self.run} is:ruled")
        ]


def a_skip_in_another_browser_erases_no_answer(page):
    for order in (1, -1):
        here = page("choice", 5)
        here.keys("11")
        first = here.save("first.json")
        here.as_another_browser()
        here.keys("dd222")
        assert here.stored(*[first, here.save()][::order]) == ["fail"] * 3 + ["pass"] * 2


def an_undone_answer_is_not_answered(page):
    here = page("choice")
    here.keys("11")
    assert here.stored() == ["pass"] * 2
    here.keys("u")
    assert here.stored() == ["pass"]
    assert here.docket.status(filter=f"run:{here.run} is:deferred")["outputs"] == 0


def a_double_click_is_one_vote(page):
    here = page("choice")
    ActionChains(here.browser).double_click(here.find("[data-value=pass]")).perform()
    assert here.stored() == ["pass"]


def ticks_and_numbers_are_kept_however_the_card_is_left(page):
    here = page("several")
    here.click("[data-value=rude]", "[data-value=long]")
    here.keys(Keys.ENTER, "2")
    here.click("[data-action=skip]", "[data-value=long]")
    assert here.stored() == [["long", "rude"], ["long"], ["wrong"]]
    here = page("amount")
    here.keys("12")
    here.click("[data-action=skip]")
    here.keys("34")
    assert here.stored() == [12, 34]


def a_number_is_read_or_its_doubt_is_named(page):
    here = page("amount")
    here.keys("1,200", Keys.ENTER)
    assert "could be 1200 or 1.2" in here.find("#status").text and here.stored() == []
    here.retype("#number", "١٢٠٠")
    assert here.stored() == [1200]


def a_fraction_on_a_scale_is_one_answer_or_none(page):
    here = page("scale")
    here.keys("3.5", Keys.ENTER)
    assert here.stored() == [3.5]
    here = page("grades")
    here.keys("3.5")
    assert "no fraction" in here.find("#status").text and here.stored() == []


def a_ruling_is_what_the_screen_shows(page):
    here = page("amount", 2, votes=[0, 5000])
    here.keys("6", Keys.ENTER, "too low")
    assert here.rulings() == [(6, "too low")]
    here.retype("#number", "9")
    assert here.find("#note").get_property("value") == ""
    here.keys(Keys.ENTER, "higher", Keys.ENTER, "7", Keys.ENTER, "fair")
    assert sorted(here.rulings()) == [(7, "fair"), (9, "higher")]
    here.retype("#note", "")
    assert here.rulings() == [(9, "higher")] and "needs a reason" in here.find("#status").text


def test_no_answer_is_lost_or_invented(browser, cli, store, location):
    """One test, so that each browser starts once."""
    with Docket.open(location) as docket:
        for check in [
            a_skip_in_another_browser_erases_no_answer,
            an_undone_answer_is_not_answered,
            a_double_click_is_one_vote,
            ticks_and_numbers_are_kept_however_the_card_is_left,
            a_number_is_read_or_its_doubt_is_named,
            a_fraction_on_a_scale_is_one_answer_or_none,
            a_ruling_is_what_the_screen_shows,
        ]:
            check(lambda *given, **more: Page(browser, docket, *given, **more))
