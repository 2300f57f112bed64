"""Every key, declared once for the footer, the help, the palette and the docs, and a user's own keys and theme."""

import os
import tomllib
import unicodedata
from pathlib import Path
from typing import NamedTuple

from textual.keys import Keys

from evaldocket.project import config_folder
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.wording import choose_from


class Action(NamedTuple):
    keys: tuple[str, ...]  # A character, or Textual's name for a key. The first is the one shown.
    hint: str
    description: str


ACTIONS: dict[str, Action] = {
    "answer": Action(tuple("1234567890"), "answer", "Choose an option; 0 is “can't tell”, unless 0 is an option"),
    "unsure": Action((".",), "can't tell", "Answer “can't tell”, also where 0 is an option"),
    "options": Action(("o",), "options", "Choose from all options, where some have no key"),
    "note": Action(("n",), "note", "Write a note, to go with your vote"),
    "tag": Action(("#",), "tag", "Tag this case, or the notes chosen; tab completes"),
    "note_at": Action(("@",), "note here", "Write a note on the step or part under the cursor; it needs no vote"),
    "tick": Action(("+",), "tick", "Tick this note or group, to change many at once; on a page, zoom in"),
    "rename": Action(("M",), "rename", "Rename a tag, or merge it into another; within a tag, split some outputs off"),
    "untag": Action(
        ("-",), "untag", "Remove a tag from all outputs, or from those chosen; retire a regression; on a page, zoom out"
    ),
    "promote": Action(("!",), "criterion", "Turn this tag into a criterion of the rubric"),
    "defer": Action(("d",), "defer", "Put this question off until the end; on Home, acknowledge an alert"),
    "undo": Action(("u",), "undo", "Take back your last answer, or change of tags"),
    "redo": Action(("U", "ctrl+r"), "redo", "Give it again"),
    "left": Action(("left", "b"), "back", "Go back: to your earlier answer, or the question or cell before"),
    "right": Action(("right", "f"), "forward", "Go forward again"),
    "reason": Action(("g",), "reason", "Read the grader's reason for the case that you just answered"),
    "reveal": Action(
        ("v",),
        "reveal",
        "See grades and others' votes before voting; your vote is then not blind. In a dispute, see names",
    ),
    "details": Action(("i",), "details", "Read the whole guidance, every finding, and this case's history"),
    "raw": Action(("r",), "raw", "Switch between the raw response and the readable one"),
    "zoom": Action(("z",), "zoom", "Give the active pane the whole screen"),
    "pane": Action(("tab",), "pane", "Make the next pane active"),
    "mark": Action(("m",), "mark", "Go to the next finding, cited evidence or marked step"),
    "step": Action(("J",), "step", "Go to the next step or passage; on a page, to the next page or file"),
    "step_back": Action(("K",), "step back", "Go to the step, passage, page or file before"),
    "turn": Action(("}",), "turn", "Go to the next turn of the user or the assistant"),
    "turn_back": Action(("{",), "turn back", "Go to the turn before"),
    "call": Action((")",), "call", "Go to the next tool call"),
    "call_back": Action(("(",), "call back", "Go to the tool call before"),
    "error": Action(("E",), "error", "Go to the next step that has an error"),
    "fold": Action(("h",), "fold", "Fold or unfold this step"),
    "fold_all": Action(("H",), "fold all", "Unfold every step; if none is folded, fold them all"),
    "find": Action(("F", "ctrl+f"), "find", "Search this case, folded steps too"),
    "find_next": Action(("N",), "find next", "Go to the next match"),
    "outline": Action(("O",), "outline", "List this case's steps, and go to one; on Shrinks, list the regressions"),
    "wrong": Action(("X",), "wrong", "Mark this step as the first that went wrong, or take the mark away"),
    "copy": Action(("y",), "copy", "Copy the active pane to the clipboard, also over SSH"),
    "viewer": Action(("V",), "viewer", "Open the image or the PDF in your system's viewer"),
    "open": Action(("enter",), "open", "Open what the cursor is on; save the options ticked; type a number"),
    "previous": Action(("[",), "previous", "Go to the previous case, shrink or dispute"),
    "next": Action(("]",), "next", "Go to the next case, shrink or dispute"),
    "filter": Action(("/",), "filter", "Filter and search"),
    "order": Action(("W",), "order", "Choose the order of the cases, such as a hunt for the grader's mistakes"),
    "work": Action(("l",), "label these", "Review the cases behind this list or figure; from Notes, read on"),
    "by": Action(("s",), "slice", "Choose the slice to break the figures down by"),
    "subject": Action(("c",), "criterion", "Choose the criterion and grader; on a shrink, list the cases of its cause"),
    "run": Action(("w",), "run", "Choose which run"),
    "compare": Action(("=",), "compare", "Compare this grader or run with another"),
    "more": Action(
        ("x",), "more", "Show or hide more: a shrink's rejected trials, or labels that contradict the grader"
    ),
    "replay": Action(("t",), "replay", "Try this step on the target again, now; or run the regressions"),
    "edit": Action(("e",), "edit", "Edit: a case's gold; a shrink's input, to try as a new step; the width to aim at"),
    "accept": Action(
        ("a",), "accept", "Accept the output as gold; on a finding against gold, just that value; on Home, an alert"
    ),
    "fields": Action(("G",), "fields", "Go through the output's fields, and accept or correct each as gold"),
    "pin": Action(("p",), "pin", "Pin a field of the original, and shrink again"),
    "up": Action(("up", "k"), "up", "Up a line"),
    "down": Action(("down", "j"), "down", "Down a line"),
    "page_up": Action(("pageup",), "page up", "Up a page"),
    "page_down": Action(("pagedown", "space"), "page down", "Down a page"),
    "top": Action(("home",), "top", "To the top"),
    "bottom": Action(("end",), "bottom", "To the end"),
    "close": Action(("escape",), "close", "Close this, or return to where you were"),
    "home": Action(("~",), "Home", "Go to the Home screen: what is left, and what to do next"),
    "review": Action(("R",), "Review", "Go to the Review screen"),
    "cases": Action(("C",), "Cases", "Go to the Cases screen"),
    "agreement": Action(("A",), "agreement", "Go to the Graders screen: how a grader agrees with people, by slice"),
    "shrinks": Action(("S",), "Shrinks", "Go to the Shrinks screen"),
    "disputes": Action(("D",), "Disputes", "Go to the Disputes screen"),
    "calibration": Action(("L",), "Graders", "Go to the Graders screen: whether a grader can be trusted"),
    "report": Action(("P",), "Report", "Go to the Report screen"),
    "notes": Action(("B",), "Notes", "Go to the Notes screen"),
    "team": Action(("T",), "team", "See each reviewer's votes, pace and agreement, and the count of each tag"),
    "theme": Action(("ctrl+t",), "theme", "Switch between the dark and the light theme"),
    "palette": Action((":", "ctrl+p"), "commands", "Find a command by name, or start a job such as an import"),
    "help": Action(("?", "f1"), "help", "List this screen's keys"),
    "quit": Action(("q", "ctrl+q", "ctrl+c"), "quit", "Quit; everything is already saved"),
}
TAB_BAR = ("home", "review", "cases", "calibration", "shrinks", "disputes", "report", "notes")
TAB_OF = {
    "calibration": "graders",
    "agreement": "graders",
}  # Two views of one tab. Other tabs have their action's name.
TABS = (*TAB_BAR, "agreement")
JOBS_OF = {  # By tab, what its palette lists first.
    "review": ("second opinion", "packet"),
    "cases": ("export", "packet", "grade", "assign", "second opinion", "save filter"),
    "shrinks": ("shrink", "regress"),
    "report": ("gate", "run", "recheck"),
    "graders": ("grade", "calibration set", "split"),
}
DECIDING = ("answer", "unsure", "defer", "open", "undo", "redo", "accept")  # Held down, these count once.
_GLYPHS = {"left": "←", "right": "→", "up": "↑", "down": "↓", "escape": "esc", "pageup": "pgup", "pagedown": "pgdn"}
_chosen: dict[str, tuple[str, ...]] = {}
_by_key: dict[str, str] = {}


def keys_of(name: str) -> tuple[str, ...]:
    return _chosen.get(name, ACTIONS[name].keys)


def remap(chosen: dict[str, tuple[str, ...]]) -> None:
    """Give some actions other keys, which outrank the defaults. Raises ValueError if two are given the same key."""
    taken, meanings = {key for own in chosen.values() for key in own}, dict[str, str]()
    for name, action in ACTIONS.items():
        if name not in chosen and taken.intersection(action.keys):
            left = tuple("" if key in taken else key for key in action.keys)
            # An answer goes by its key's place, so a lost one leaves a gap.
            chosen = chosen | {name: left if name == "answer" else tuple(filter(None, left))}
        for key in filter(None, chosen.get(name, action.keys)):
            if (other := meanings.setdefault(key, name)) != name:
                raise ValueError(f'"{key}" would mean both {other} and {name}; give one of them another key')
    for table, content in ((_chosen, chosen), (_by_key, meanings)):
        table.clear()
        table.update(content)  # type: ignore[arg-type]


def action_for(key: str, character: str | None) -> tuple[str, int] | None:
    """The action, and which of its keys this is, from 1. A digit of any script stands for the same ASCII digit."""
    if character and character.isdecimal() and character not in _by_key:
        character = str(unicodedata.decimal(character))
    return next(
        ((name, keys_of(name).index(each) + 1) for each in (key, character or "") if (name := _by_key.get(each))), None
    )


def shown(name: str, *, every: bool = False) -> str:
    """An action's key, or all of its keys, as people are told it."""
    if name == "answer":
        return " ".join(filter(None, _chosen.get(name, ("1-9", "0"))))
    return " ".join(_GLYPHS.get(key, key) for key in keys_of(name)[: None if every else 1])


remap({})


THEMES = {"dark": "textual-dark", "light": "textual-light", "terminal": "ansi-dark"}


class Settings(NamedTuple):
    theme: str
    graphics: bool  # Whether the terminal may be asked for kitty's or sixel graphics.


def apply_settings() -> Settings:
    """Remap the keys, and give the other settings."""
    path = Path((named := os.environ.get("EVALDOCKET_SETTINGS")) or config_folder() / "settings.toml")
    if named and not path.exists():
        raise DocketError(f"{path}: there is no such file. Create it, or unset EVALDOCKET_SETTINGS.")
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
        for name in written.keys() - {"theme", "graphics", "keys"}:
            raise ValueError(f'unknown setting "{name}"; use theme, graphics or [keys]')
        if (theme := str(written.get("theme", "dark"))) not in THEMES:
            raise ValueError(f'unknown theme "{theme}"; {choose_from(theme, THEMES)}')
        # tmux may claim sixel graphics where the terminal around it has none.
        in_tmux = os.environ.get("TMUX") or os.environ.get("TERM", "").startswith(("tmux", "screen"))
        if not isinstance(graphics := written.get("graphics", not in_tmux), bool):
            raise ValueError("graphics must be true or false, without quotes")
        remap(_chosen_keys(written.get("keys", {})))
    except ValueError as error:
        raise DocketError(f"{path}: {error}") from None
    colourless = bool(os.environ.get("NO_COLOR"))
    return Settings(THEMES["terminal" if colourless else theme], graphics and not colourless)


def _chosen_keys(written: object) -> dict[str, tuple[str, ...]]:
    if not isinstance(written, dict):
        raise ValueError('write keys under [keys], as in: undo = "z"')
    chosen, named = {}, {key.value for key in Keys}
    for action, given in written.items():
        if action not in ACTIONS:
            raise ValueError(f'unknown action "{action}"; {choose_from(action, ACTIONS)}')
        chosen[action] = tuple(map(str, given if isinstance(given, list) else [given]))
        for key in (key for key in chosen[action] or ("",) if len(key) != 1 and key not in named):
            raise ValueError(f'"{key}" is no key, under {action}; write one character, or a name such as ctrl+z or f2')
    if len(chosen.get("answer", range(10))) != 10:
        raise ValueError("answer needs ten keys: for the options 1 to 9, and then for “can't tell”")
    return chosen
