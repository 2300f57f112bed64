"""What the methods return."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from evaldocket.rubrics.inert import inert
from evaldocket.views.lines import Page
from evaldocket.views.notebook import page_html

_WIDTH = 100


class Result:
    """What a command would have printed. `result["key"]` is `result.to_dict()["key"]`."""

    def __init__(
        self, data: Any, shown: Callable[[Page], None] | Iterable[str], warnings: list[str], table: str = ""
    ) -> None:
        self.warnings = warnings
        self._json, self._table = json.dumps(data), table
        self._shown = shown if callable(shown) else list(shown)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return dict(json.loads(self._json))

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    def __repr__(self) -> str:
        return "\n".join("".join(inert(text) for text, _ in line).rstrip() for line in self._page().lines)

    def _repr_html_(self) -> str:
        return self._table + page_html(self._page())

    def _page(self) -> Page:
        page = Page(_WIDTH)
        for warning in self.warnings:
            page.say(warning, "warning")
        if callable(self._shown):
            self._shown(page)
        else:
            page.lines += ([(line, "plain")] for line in self._shown)
        return page


class Decided(Result):
    @property
    def decision(self) -> str:
        """`ship`, `hold` or `escalate`."""
        return str(self["decision"])

    def __bool__(self) -> bool:
        """So that `assert docket.gate()` cannot pass on a hold."""
        return self.decision == "ship"


class Regressed(Result):
    def __bool__(self) -> bool:
        return all(each["status"] == "fixed" for each in self["regressions"])


class Rows(Result):
    """An export that went to no file."""

    def __iter__(self) -> Iterator[dict[str, Any]]:
        yield from self["rows"]
