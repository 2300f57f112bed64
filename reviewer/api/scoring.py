"""The methods that score outputs and runs."""

from pathlib import Path
from typing import Any

from evaldocket.api.basis import Basis, Names, PathName, names, path
from evaldocket.api.results import Decided, Result
from evaldocket.scoring import checking, comparing, gate
from evaldocket.scoring.scorecard import scorecard
from evaldocket.views import outcomes
from evaldocket.views.compare import draw_comparisons
from evaldocket.views.gate import draw_gate, gate_json
from evaldocket.views.gate import markdown as in_markdown
from evaldocket.views.report import draw_report


class Scoring(Basis):
    def report(
        self, *, run: str | None = None, by: Names = None, filter: str = "", html: PathName | None = None
    ) -> Result:
        """Score a run: validity, field accuracy, failure rates, latency and criteria."""
        desk = self._desk()
        card = scorecard(desk.store, desk.filter(filter, run=run), names(by))
        if html:
            from evaldocket.web.report import write_web_page

            write_web_page(desk, card, names(by), Path(html))
        return Result(card.to_json(), lambda page: draw_report(page, card), desk.warnings)

    def compare(
        self, baseline: str, *candidates: str, by: Names = None, filter: str = "", paired: bool | None = None
    ) -> Result:
        """Compare runs on identical inputs: what changed, what broke and what was fixed."""
        desk = self._desk()
        found = comparing.compare(desk.store, [baseline, *candidates], desk.filter(filter), names(by), pairing=paired)
        return Result(found.to_json(), lambda page: draw_comparisons(page, found), desk.warnings)

    def pair(
        self,
        a: str,
        b: str,
        *,
        run: str,
        criterion: str | None = None,
        rubric: PathName | None = None,
        python: str | None = None,
    ) -> Result:
        """Set two runs' outputs side by side, for reviewers to say which is better."""
        from evaldocket.importing import pairing

        made = pairing.pair(desk := self._desk(python=python), a, b, run, criterion, path(rubric))
        return Result(vars(made), [outcomes.paired(made)], desk.warnings)

    def gate(
        self,
        *,
        run: str | None = None,
        baseline: str | None = None,
        rubric: PathName | None = None,
        filter: str = "",
        markdown: bool = False,
        python: str | None = None,
    ) -> Decided:
        """Ship, hold or escalate, and why. The result is true only for ship."""
        desk, where = self._desk(python=python), self._home.location
        policy = desk.rubric(Path(rubric)) if rubric else None
        decided = gate.gate(desk.store, desk.filter(filter, run=run), baseline, policy)
        if markdown:
            return Decided(gate_json(decided, where), "\n".join(in_markdown(decided, where)).split("\n"), desk.warnings)
        return Decided(gate_json(decided, where), lambda page: draw_gate(page, decided, where), desk.warnings)

    def check(self, rubric: PathName, record: dict[str, Any], *, python: str | None = None) -> list[dict[str, Any]]:
        """The findings for one record. Nothing is stored."""
        return checking.check(Path(rubric), record, python=python)
