"""What holds on every screen, in a real terminal."""

import os
import re
import shutil
import subprocess

import pytest

from evaldocket.review.case_text import keyed
from evaldocket.rubrics.errors import DocketError
from evaldocket.tui import keys
from evaldocket.tui.keys import apply_settings
from tests.support import fill, refund
from tests.terminal import Terminal

SHOWS = {
    "C": "findings",
    "A": "TPR",
    "S": "reproduces",
    "D": "Votes and grades",
    "L": "ceiling",
    "P": "validity",
    "T": "agrees with",
    "R": "real failure",
}
SAYS_NEXT = {
    "C": "evaldocket import",
    "A": "Import some",
    "S": "Press enter to shrink",
    "D": "overlap",
    "L": "evaldocket grade",
    "P": "evaldocket import",
    "T": "Review screen",
    "R": "evaldocket import",
}


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALDOCKET_SETTINGS", str(tmp_path / "settings.toml"))
    yield tmp_path / "settings.toml"
    keys.remap({})


@pytest.mark.parametrize("look", ["light", "terminal", "no colour"])
def test_every_screen_shows_at_80_by_24(command, built_demo, location, settings, look):
    shutil.copy(built_demo, location)
    settings.write_text("" if look == "no colour" else f'theme = "{look}"')
    with Terminal(
        "--store", location, command=command, env={"NO_COLOR": "1"} if look == "no colour" else {}
    ) as terminal:
        terminal.wait_for("[Review")
        for key, shown in SHOWS.items():
            terminal.send(key)
            terminal.wait_for(shown)
            terminal.wait_for("q quit")
    colours = re.findall(rb"[34]8;[25];[\d;]+|[\[;][349][1-6][;m]", terminal.received)
    assert bool(colours) == (look != "no colour")


async def test_every_empty_screen_says_what_to_do_next(opened):
    async with opened() as app:
        for key, said in SAYS_NEXT.items():
            assert said in " ".join((await app.keys(key)).split()), key


def test_keys_can_be_remapped_and_the_screen_says_so(command, store, location, settings, votes):
    fill(store, [refund(1), refund(2)])
    settings.write_text('[keys]\nundo = "z"\nzoom = "f2"\nanswer = ["Y", "N", 3, 4, 5, 6, 7, 8, 9, "-"]')
    with Terminal("--store", location, command=command) as terminal:
        terminal.wait_for(" N  fail")
        terminal.wait_for("z undo")
        terminal.send("1Yz-uN")
        terminal.wait_for("No question is left")
    assert [vote["verdict"] for vote in votes()] == ["cant_tell", "fail"]


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ('[keys]\nundo = "z"\nzoom = "z"', "both undo and zoom"),
        ('[keys]\nudno = "Z"', 'did you mean "undo"'),
        ('[keys]\nundo = "control z"', "is no key"),
        ('theme = "lihgt"', 'did you mean "light"'),
        ("keys = [", "settings.toml: Invalid"),
    ],
)
def test_a_mistake_in_the_settings_is_named_and_changes_nothing(settings, written, said):
    settings.write_text(written)
    with pytest.raises(DocketError, match=said):
        apply_settings()
    assert keys.shown("undo") == "u"


def test_a_users_key_outranks_every_default(settings):
    for name, action in keys.ACTIONS.items():
        mine = "redo" if name == "undo" else "undo"
        for key in action.keys:
            settings.write_text(f'[keys]\n{mine} = "{key}"')
            apply_settings()
            assert keys.action_for(key, None) == (mine, 1) and key not in keys.keys_of(name)


def test_a_digit_that_is_taken_moves_no_other_answer(settings):
    settings.write_text('[keys]\nundo = ["1", "0"]')
    apply_settings()
    assert keys.action_for("2", "2") == ("answer", 2) and keys.action_for("f9", None) is None
    assert keyed(["pass", "fail"], keys.keys_of("answer")) == {"2": "fail"}


def test_settings_that_are_named_must_exist(settings):
    with pytest.raises(DocketError, match="no such file"):
        apply_settings()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("rep", ["report"]),
        ("gate --mar", ["--markdown"]),
        ("export cal", ["calibration"]),
        ("report --run ni", ["nightly"]),
        ("compare ni", ["nightly"]),
        ("report --store absent.db --run ni", []),
    ],
)
def test_the_shell_completes_commands_options_choices_and_runs(command, store, location, typed, offered):
    fill(store, [refund(1)], "nightly")
    asked = {
        "EVALDOCKET_STORE": location,
        "_EVALDOCKET_COMPLETE": "complete_bash",
        "COMP_WORDS": f"evaldocket {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    done = subprocess.run(command, env=os.environ | asked, capture_output=True, text=True)
    assert done.stdout.split() == offered
