"""A user's own keys and theme, from ~/.config/evaldocket/settings.toml."""

import os
import tomllib
from pathlib import Path

from textual.keys import Keys

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.wording import choose_from
from evaldocket.tui import keys

THEMES = {"dark": "textual-dark", "light": "textual-light", "terminal": "ansi-dark"}


def apply_settings() -> str:
    """Remap the keys, and give the theme."""
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    path = Path((named := os.environ.get("EVALDOCKET_SETTINGS")) or home / "evaldocket" / "settings.toml")
    if named and not path.exists():
        raise DocketError(f"{path}: there is no such file. Create it, or unset EVALDOCKET_SETTINGS.")
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
        for name in written.keys() - {"theme", "keys"}:
            raise ValueError(f'unknown setting "{name}"; use theme or [keys]')
        if (theme := str(written.get("theme", "dark"))) not in THEMES:
            raise ValueError(f'unknown theme "{theme}"; {choose_from(theme, THEMES)}')
        keys.remap(_chosen(written.get("keys", {})))
    except ValueError as error:
        raise DocketError(f"{path}: {error}") from None
    return THEMES["terminal" if os.environ.get("NO_COLOR") else theme]


def _chosen(written: object) -> dict[str, tuple[str, ...]]:
    if not isinstance(written, dict):
        raise ValueError('write keys under [keys], as in: undo = "z"')
    chosen, named = {}, {key.value for key in Keys}
    for action, given in written.items():
        if action not in keys.ACTIONS:
            raise ValueError(f'unknown action "{action}"; {choose_from(action, keys.ACTIONS)}')
        chosen[action] = tuple(map(str, given if isinstance(given, list) else [given]))
        for key in (key for key in chosen[action] or ("",) if len(key) != 1 and key not in named):
            raise ValueError(f'"{key}" is no key, under {action}; write one character, or a name such as ctrl+z or f2')
    if len(chosen.get("answer", range(10))) != 10:
        raise ValueError("answer needs ten keys: for the options 1 to 9, and then for “can't tell”")
    return chosen
