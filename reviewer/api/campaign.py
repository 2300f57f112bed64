"""The methods that call a model. A target or a grader is its file, or a function, which runs in this process.

A function's answers are cached, and its run can be resumed, only if it is given a `version`.
"""

from pathlib import Path

from evaldocket.api.basis import Basis, Names, PathName, TargetLike, names, path, target_from
from evaldocket.api.results import Regressed, Result
from evaldocket.views import outcomes


class Campaign(Basis):
    def improve(
        self,
        *,
        rubric: PathName,
        grader: PathName,
        budget: int,
        out: PathName,
        writer: TargetLike | None = None,
        version: str | None = None,
        criterion: str | None = None,
        filter: str = "",
        python: str | None = None,
    ) -> Result:
        """Make a better grader from its mistakes on train, chosen on dev. `version` is that of a callable writer."""
        from evaldocket.campaign.improving import improver
        from evaldocket.views.improvement import draw_improved

        asked = improver.ImproveRequest(
            rubric=Path(rubric),
            grader=Path(grader),
            writer=None if writer is None else target_from(writer, version),
            budget=budget,
            out=Path(out),
            criterion=criterion,
            filter=filter,
        )
        done = improver.improve(desk := self._desk(python=python), asked)
        return Result(done.to_json(), lambda page: draw_improved(page, done), desk.warnings)

    def run(
        self,
        *,
        rubric: PathName,
        target: TargetLike,
        run: str,
        version: str | None = None,
        generate: int | None = None,
        invalid: float = 0.1,
        seed: int = 0,
        inputs: PathName | None = None,
        map: Names = None,
        encoding: str = "utf-8",
        from_run: str | None = None,
        mutate: int | None = None,
        filter: str = "",
        repeat: int = 1,
        sealed: bool = False,
        python: str | None = None,
    ) -> Result:
        """Call a target on generated or given inputs, and check and store what it answers. Each variant is a run."""
        from evaldocket.campaign import launching
        from evaldocket.views.ran import draw_ran

        asked = launching.RunRequest(
            rubric=Path(rubric),
            target=target_from(target, version),
            run=run,
            generate=generate,
            invalid=invalid,
            seed=seed,
            inputs=path(inputs),
            map=names(map),
            encoding=encoding,
            from_run=from_run,
            mutate=mutate,
            filter=filter,
            repeat=repeat,
            sealed=sealed,
        )
        ran = launching.run(desk := self._desk(python=python), asked)
        return Result(ran.to_json(), lambda page: draw_ran(page, ran), desk.warnings)

    def coverage(self, *, run: str | None = None, filter: str = "") -> Result:
        """Which kinds of input a run reached, and which it never did."""
        from evaldocket.campaign.coverage import coverage
        from evaldocket.views.coverage import draw_coverage

        desk = self._desk()
        covered = coverage(desk.store, run, desk.filter(filter))
        return Result(covered, lambda page: draw_coverage(page, covered), desk.warnings)

    def grade(
        self,
        *,
        rubric: PathName,
        grader: TargetLike,
        version: str | None = None,
        run: str | None = None,
        criterion: str | None = None,
        filter: str = "",
        fresh: bool = False,
        unseal: str | None = None,
        python: str | None = None,
    ) -> Result:
        """Have a grader answer the rubric's criteria on a run."""
        from evaldocket.campaign.grading import commissioning

        asked = commissioning.GradeRequest(
            rubric=Path(rubric),
            grader=target_from(grader, version),
            run=run,
            criterion=criterion,
            filter=filter,
            fresh=fresh,
            unseal=unseal,
        )
        done = list(commissioning.grade(desk := self._desk(python=python), asked))
        return Result({"graded": [each.to_json() for each in done]}, map(outcomes.graded, done), desk.warnings)

    def shrink(
        self,
        *,
        rubric: PathName,
        target: TargetLike,
        version: str | None = None,
        run: str | None = None,
        case: str | None = None,
        pin: Names = None,
        budget: int | None = None,
        per_code: int | None = None,
        reference: TargetLike | None = None,
        fresh: bool = False,
        grader: TargetLike | None = None,
        criterion: str | None = None,
        unseal: str | None = None,
        python: str | None = None,
    ) -> Result:
        """Replay a run's failures, and cut each down to the smallest input that still shows it."""
        from evaldocket.campaign.shrinking import shrinker

        asked = shrinker.ShrinkRequest(
            rubric=Path(rubric),
            target=target_from(target, version),
            run=run,
            case=case,
            pin=names(pin),
            budget=budget,
            per_code=per_code,
            reference=None if reference is None else target_from(reference, version and f"reference {version}"),
            fresh=fresh,
            grader=None if grader is None else target_from(grader, version),
            criterion=criterion,
            unseal=unseal,
        )
        found = shrinker.shrink(desk := self._desk(python=python), asked)
        lines = [
            *(line for each in found.done for line in outcomes.shrunk_lines(each)),
            *outcomes.cause_lines(found.ledger),
        ]
        return Result(found.to_json(), lines, desk.warnings)

    def regress(
        self,
        file: PathName | None = None,
        *,
        rubric: PathName,
        target: TargetLike,
        trials: int = 100,
        junit: PathName | None = None,
        grader: TargetLike | None = None,
        criterion: str | None = None,
        unseal: str | None = None,
        python: str | None = None,
    ) -> Regressed:
        """Run confirmed regressions against a target. The result is true only if all are fixed."""
        from evaldocket.campaign.retesting import RegressRequest, retest

        asked = RegressRequest(
            rubric=Path(rubric),
            target=target_from(target, None),
            file=path(file),
            trials=trials,
            junit=path(junit),
            grader=None if grader is None else target_from(grader, None),
            criterion=criterion,
            unseal=unseal,
        )
        done = retest(desk := self._desk(python=python), asked)
        lines = [line for each in done.results for line in outcomes.regression_lines(each)]
        return Regressed(done.to_json(), [*lines, outcomes.retested(done)], desk.warnings)
