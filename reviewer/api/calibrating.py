"""The methods that hold graders against people."""

from evaldocket.api.basis import Basis, Names, names
from evaldocket.api.results import Result
from evaldocket.calibrating import bridging, retiring, splitting
from evaldocket.calibrating.agreement import measure_agreement
from evaldocket.calibrating.calibration import calibrate
from evaldocket.views import outcomes
from evaldocket.views.agreement import draw_agreement
from evaldocket.views.calibration import draw_bridges, draw_calibration
from evaldocket.views.notebook import agreement_table


class Calibrating(Basis):
    def agreement(
        self,
        *,
        run: str | None = None,
        criterion: str | None = None,
        grader: str | None = None,
        by: Names = None,
        filter: str = "",
        epsilon: float = 0.1,
    ) -> Result:
        """How well each grader agrees with people, and they with each other."""
        desk = self._desk()
        chosen = desk.filter(filter, run=run, criterion=criterion)
        found = measure_agreement(desk.store, chosen, grader, names(by), epsilon=epsilon)
        return Result(found.to_json(), lambda page: draw_agreement(page, found), desk.warnings, agreement_table(found))

    def calibration(
        self,
        *,
        run: str | None = None,
        criterion: str | None = None,
        grader: str | None = None,
        by: Names = None,
        width: float = 0.1,
        filter: str = "",
        retire: str | None = None,
        restore: str | None = None,
        reason: str = "",
        reviewer: str | None = None,
    ) -> Result:
        """Whether a grader can be trusted, what the true pass rate is, and where more labels are needed."""
        retiring.retire(desk := self._desk(reviewer), reason, retire=retire, restore=restore)
        chosen = desk.filter(filter, run=run, criterion=criterion)
        found = calibrate(desk.store, chosen, grader, names(by), width, reviewer)
        return Result(found.to_json(), lambda page: draw_calibration(page, found), desk.warnings)

    def discover(
        self, *, run: str | None = None, criterion: str | None = None, grader: str | None = None, filter: str = ""
    ) -> Result:
        """Weak slices that nobody named: where a grader errs, or the system fails."""
        from evaldocket.calibrating import discovery
        from evaldocket.views.discovery import draw_discovery

        desk = self._desk()
        found = discovery.discover(desk.store, desk.filter(filter, run=run, criterion=criterion), grader)
        return Result(found.to_json(), lambda page: draw_discovery(page, found), desk.warnings)

    def bridge(
        self, old: str, new: str, *, run: str | None = None, criterion: str | None = None, filter: str = ""
    ) -> Result:
        """Compare two graders, or two versions of one, on the same labels."""
        desk = self._desk()
        found = bridging.bridge(desk.store, desk.filter(filter, run=run, criterion=criterion), old, new)
        return Result(found.to_json(), lambda page: draw_bridges(page, found), desk.warnings)

    def split(self, *, dev: float = 0.3, holdout: float = 0.3, seed: int = 0, reviewer: str | None = None) -> Result:
        """Assign whole families to train, dev and a sealed holdout, for good."""
        desk = self._desk(reviewer)
        dealt = splitting.split(desk.store, desk.who, dev, holdout, seed)
        return Result(dealt.to_json(), outcomes.dealt_lines(dealt), desk.warnings)
