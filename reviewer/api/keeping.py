"""The methods that look after a store."""

from dataclasses import asdict
from pathlib import Path

from evaldocket.api.basis import Basis, PathName
from evaldocket.api.results import Result
from evaldocket.keeping import backups, beginning, erasing, holdings
from evaldocket.reviewing import team
from evaldocket.rubrics.errors import DocketError
from evaldocket.views import outcomes
from evaldocket.views.status import draw_status
from evaldocket.views.team import draw_team


class Keeping(Basis):
    def init(self, *, schema: str | None = None, python: str | None = None) -> Path:
        """Write a commented starter rubric.yaml in this folder."""
        return beginning.init(self._desk(python=python), schema)

    def demo(self, *, scenario: str = "refund", files: PathName | None = None) -> Result:
        """Fill an empty store with simulated cases."""
        from evaldocket import demo

        demo.build(self._home.store, scenario)
        if files:
            demo.copy_files(Path(files), scenario)
        return self.status()

    def recheck(self, *, rubric: PathName, run: str | None = None, python: str | None = None) -> Result:
        """Apply another rubric to stored outputs, keeping their votes."""
        from evaldocket.importing.rechecking import recheck

        done = list(recheck(desk := self._desk(python=python), Path(rubric), run))
        lines = (line for each in done for line in outcomes.rechecked_lines(each))
        return Result({"runs": [asdict(each) for each in done]}, lines, desk.warnings)

    def status(self, *, filter: str = "") -> Result:
        """Count what the store holds."""
        counted = holdings.status(desk := self._desk(), filter)
        return Result(counted, lambda page: draw_status(page, counted), desk.warnings)

    def reviewers(
        self,
        *,
        set_aside: str | None = None,
        restore: str | None = None,
        recall: str | None = None,
        reason: str = "",
        filter: str = "",
        reviewer: str | None = None,
    ) -> Result:
        """Each reviewer's votes, pace and agreement; set their votes aside, or restore them."""
        team.set_aside(desk := self._desk(reviewer), reason, aside=set_aside, restore=restore)
        team.call_back(desk, recall, reason)
        found = team.team_of(desk.store, desk.filter(filter))
        return Result(found.to_json(), lambda page: draw_team(page, found), desk.warnings)

    def close_run(self, run: str, *, reopen: bool = False, reviewer: str | None = None) -> None:
        """Take a run out of the queue. Its labels and figures stay."""
        holdings.close_run(self._desk(reviewer), run, reopen=reopen)

    def backup(self, file: PathName, *, reviewer: str | None = None) -> None:
        """Write a consistent SQLite copy of the store to a new file."""
        backups.backup(self._desk(reviewer), Path(file))

    def restore(self, file: PathName, *, reviewer: str | None = None) -> None:
        """Load a backup into this store, which must be empty."""
        backups.restore(self._desk(reviewer), Path(file))

    def purge(self, *, filter: str, reason: str = "", yes: bool = False, reviewer: str | None = None) -> Result:
        """Erase the text of some cases for good. Without `yes`, it raises an error that says what would go."""
        done = erasing.purge(desk := self._desk(reviewer), filter, reason, None if yes else _refuse)
        return Result(asdict(done), [outcomes.purged(done)], desk.warnings)

    def delete(self, *, run: str, reason: str = "", yes: bool = False, reviewer: str | None = None) -> Result:
        """Delete a run for good, with its votes. Without `yes`, it raises an error that says what would go."""
        done = erasing.delete(desk := self._desk(reviewer), run, reason, None if yes else _refuse)
        return Result(done.to_json(), done.lines(past=True), desk.warnings)

    def log(self) -> Result:
        """The backups, purges, looks at the holdout and other acts on the whole store."""
        entries = holdings.log(self._desk())
        return Result(entries, outcomes.log_lines(entries), [])


def _refuse(what: list[str]) -> None:
    raise DocketError("\n".join([*what, "Nothing was erased; to go on, pass yes=True."]))
