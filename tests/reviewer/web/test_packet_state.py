"""Random clicks, keys, reloads, saves and imports in two browsers, against a simple model of what was said."""

import os
import random
from pathlib import Path

import pytest

from evaldocket import Docket
from evaldocket.web import pages
from tests.browser import chromium, launched
from tests.support import data_of

RUBRIC = """
name: r
criteria:
  - {id: fine, question: Fine}
  - {id: score, question: Score, kind: number, range: [0, 100]}
  - {id: faults, question: Faults, kind: multi, options: [rude, long]}
"""
NUMBERS = {"7": "7", "42.50": "42.5", "٣": "3", "250": None, "1,200": None, "": None}
HARNESS = """
window.begin = (packet) => {
  let time = 0;
  const kept = [{}, {}].map((held) => ({ getItem: (k) => held[k] ?? null, setItem: (k, v) => (held[k] = v) }));
  const load = (n) => new State(packet, () => kept[n], () => (time += 5000));
  const states = [load(0), load(1)];
  window.act = (n, action, ...given) => {
    const result = action === "reload" ? void (states[n] = load(n)) : states[n][action](...given);
    return [result, states[n].place, packet.cards.map(({ question }) => states[n].of(question).verdict ?? null)];
  };
};
"""


def play(page, cards, rng):
    """Gives each file that was saved: its browser, its name, and what that browser showed then."""
    screens, places, history, files = [[None] * len(cards) for _ in "ab"], [None, None], [[], []], []
    for _ in range(60):
        place, wanted, given = places[n := rng.randrange(2)], list(screens[n]), []
        card = None if place is None else cards[place]
        action = rng.choice(["answer"] * 5 + ["write", "confirm", "skip", "back", "undo", "reload", "save", "show"])
        if action == "show" or (card is None and action in ("answer", "write", "confirm", "skip")):
            action, given = "show", [rng.randrange(len(cards))]
        elif action == "write":
            given = ["a note"]
        elif action == "confirm" and card["kind"] == "multi":
            wanted[place] = wanted[place] or []
        elif action == "answer" and card["kind"] == "number":
            action, given = "type", [rng.choice(list(NUMBERS))]
            wanted[place] = NUMBERS[given[0]]
        elif action == "answer":
            option = rng.choice(card["options"][:-1])
            action, given = rng.choice([("choose", [option["value"]]), ("press", [option["key"]])])
            ticked = set(wanted[place] or ()) ^ {option["value"]} if card["kind"] == "multi" else None
            wanted[place] = option["value"] if ticked is None else sorted(ticked) or None
        history[n].append(screens[n])
        result, places[n], shown = page.evaluate("given => act(...given)", [n, action, *given])
        screens[n] = [sorted(each) if isinstance(each, list) else each for each in shown]
        assert screens[n] in history[n] if action == "undo" else screens[n] == wanted, (action, given)
        if action == "save":
            Path(name := f"{len(files)}.json").write_text(result[1])
            files.append((n, name, screens[n]))
    return files


def allowed(files, place):
    """What the store may hold. An answer that a browser showed last is lost only to the other browser's answer."""
    saved = [[shown[place] for n, _, shown in files if n == browser] for browser in (0, 1)]
    last = [each[-1] for each in saved if each and each[-1] is not None]
    # One that was saved and then undone had replaced any older answer of the other browser.
    undone = any(each and each[-1] is None and any(said is not None for said in each) for each in saved)
    return last + [None] * (undone or not last)


def stored(docket, run):
    def as_shown(verdict):
        return sorted(verdict) if isinstance(verdict, list) else f"{verdict:g}" if verdict != str(verdict) else verdict

    return {
        (each["id"], each["criterion"]): as_shown(each["verdict"])
        for each in docket.export("votes", filter=f"run:{run}")
    }


def test_the_store_gets_what_the_screens_showed_in_any_order_of_import(cli, store, location):
    if not chromium():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on this machine")
    Path("r.yaml").write_text(RUBRIC)
    with launched() as browser, Docket.open(location) as docket:
        (page := browser.new_page()).add_script_tag(content=str(pages.source("scripts/state.js")) + HARNESS)
        for seed in range(8):
            rng, run = random.Random(seed), f"run{seed}"
            docket.add([{"id": f"c{n}", "input": [seed, n], "output": "a"} for n in range(2)], run=run, rubric="r.yaml")
            docket.export("packet", count=2, reviewer="expert", out="p.html", filter=f"run:{run}")
            cards = (packet := data_of("p.html"))["cards"]
            page.evaluate("packet => begin(packet)", packet)
            files = play(page, cards, rng)
            for _, name, _ in rng.sample(files, len(files)):
                docket.add(name)
            found = stored(docket, run)
            for place, card in enumerate(cards):
                assert found.get((card["asked"]["title"].split()[-1], card["name"])) in allowed(files, place), seed
            for _, name, _ in rng.sample(files, len(files)):
                docket.add(name)
            assert stored(docket, run) == found
