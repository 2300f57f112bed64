"""The application layer: a method for each thing that a user can do.

A method that is marked `@command` is also a command of the CLI, which takes its flags from the signature and its help
from the docstring. Each imports its feature when it is called, so that a command loads only what it uses.
"""

import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from datetime import date
from functools import cache, cached_property, wraps
from inspect import cleandoc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, Literal, NamedTuple, Self, TypeVar, cast

from evaldocket import flags
from evaldocket.context import Context, Interrupted, LazyStore
from evaldocket.events import OnEvent, Stopped
from evaldocket.flags import DEFAULT_STORE, Flag, Names, PathName, TargetLike
from evaldocket.rubrics.errors import within

if TYPE_CHECKING:
    from evaldocket.admin.erase import DeleteResult, PurgeResult
    from evaldocket.admin.status import CloseResult, LogResult, StatusResult
    from evaldocket.graders.grade import GradeResult
    from evaldocket.graders.improve import ImproveResult
    from evaldocket.importer.importer import ImportResult
    from evaldocket.importer.pairs import PairResult
    from evaldocket.importer.recheck import RecheckResult
    from evaldocket.monitor.alerts import Alert, AlertsResult
    from evaldocket.monitor.watch import WatchResult
    from evaldocket.reports.agreement import AgreementResult
    from evaldocket.reports.calibration import CalibrationResult
    from evaldocket.reports.compare import CompareResult
    from evaldocket.reports.gate import GateResult
    from evaldocket.reports.grader_comparison import BridgeResult
    from evaldocket.reports.holdout import SplitResult
    from evaldocket.reports.scorecard import ReportResult
    from evaldocket.reports.weak_slices import DiscoverResult
    from evaldocket.results import Exported, Written
    from evaldocket.review.disputes import Dispute
    from evaldocket.review.notes import NotesResult
    from evaldocket.review.promote import PromoteResult
    from evaldocket.review.review_session import ReviewSession
    from evaldocket.review.tasks import Task, Tasks
    from evaldocket.review.team import ReviewersResult
    from evaldocket.runner.coverage import CoverageResult
    from evaldocket.runner.load_target import TargetSource
    from evaldocket.runner.run import RunResult
    from evaldocket.runner.sweep import SweepResult
    from evaldocket.shrink.regress import RegressResult
    from evaldocket.shrink.review import ShrunkCase
    from evaldocket.shrink.shrinker import ShrinkResult
    from evaldocket.store.database import Store

HOLD, ESCALATE = 3, 4  # Exit statuses.

# The headings of `--help`, in order.
GROUPS = START, REVIEW, TRUST, TEST, DECIDE, WATCH, ADMIN = (
    "Get outputs in",
    "Review them",
    "Measure and improve a grader",
    "Run and debug your system",
    "Decide on a release",
    "Watch production",
    "Look after a store",
)

Method = TypeVar("Method", bound=Callable[..., Any])


class Command(NamedTuple):
    group: str
    function: Callable[..., Any]  # It takes the docket first.

    @property
    def about(self) -> str:
        """The first paragraph of its docstring. The rest is for Python."""
        return cleandoc(self.function.__doc__ or "").partition("\n\n")[0]


COMMANDS: dict[str, Command] = {}


def command(group: str, name: str | None = None) -> Callable[[Method], Method]:
    """Offer a method on the command line. In Python too, its numbers must lie within their flags' bounds."""

    def offer(method: Method) -> Method:
        options = cache(lambda: flags.options_of(method))  # Not as the module loads, which every start waits for.

        @wraps(method)
        def checked(*args: Any, **keywords: Any) -> Any:
            for each in options():
                if each.flag.low is not None:
                    within(each.name, keywords.get(each.name), each.flag.low, each.flag.high)
            try:
                return method(*args, **keywords)
            except Interrupted:
                raise Stopped("The job was stopped. What it had stored is kept.") from None

        COMMANDS[name or method.__name__] = Command(group, checked)
        return cast(Method, checked)

    return offer


class Docket:
    """A store, and everything that can be done with it. Safe to share between threads."""

    def __init__(self, store: "PathName | Store" = DEFAULT_STORE, *, on_event: OnEvent | None = None) -> None:
        """The store is opened when it is first needed. `on_event` hears of every job that is given no other."""
        self._store, self._on_event = LazyStore(Path(store) if isinstance(store, os.PathLike) else store), on_event

    @classmethod
    def open(cls, store: PathName = DEFAULT_STORE, *, create: bool = False, on_event: OnEvent | None = None) -> Self:
        """Open a SQLite file or a PostgreSQL URL. Raises `DocketError` where there is none, unless it may `create`."""
        docket = cls(store, on_event=on_event)
        docket._store.opened(create=create)
        docket._tasks  # noqa: B018  Made now, so that two threads cannot each make one.
        return docket

    @property
    def name(self) -> str:
        """The store's path, or its URL without the password."""
        return self._store.opened().name

    @property
    def location(self) -> str | None:
        """The path or URL that it was opened with."""
        return self._store.location

    def close(self) -> None:
        if "_tasks" in vars(self):
            self._tasks.close()
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Docket({self.name!r})"

    def _context(
        self, reviewer: str | None = None, python: str | None = None, on_event: OnEvent | None = None
    ) -> Context:
        """One for each call, so that threads do not hear each other's warnings."""
        return Context(self._store, on_event or self._on_event, reviewer=reviewer, python=python)

    @cached_property
    def _tasks(self) -> "Tasks":
        from evaldocket.review.tasks import Tasks

        return Tasks(self._store.opened())

    # Getting outputs in

    def demo(self, *, scenario: flags.Scenario = "refund", files: flags.DemoFiles = None) -> "StatusResult":
        """Fill an empty store with simulated cases."""
        from evaldocket import demo

        context = self._context()
        demo.build(context.opened(create=True), scenario)
        if files and (copied := demo.copy_files(Path(files), scenario)):
            context.finished(copied, [f"Wrote {', '.join(map(str, copied))}."])
        return self.status()

    @command(START)
    def init(
        self,
        *,
        schema: Annotated[str | None, Flag("Your output's JSON Schema, or file.py:Model.", "FILE")] = None,
        python: flags.Python = None,
    ) -> "Written":
        """Write a starter rubric and a project file in this folder. With a model, also a target and a grader."""
        from evaldocket.admin import init
        from evaldocket.results import Written

        rubric, *others = init.init(context := self._context(python=python), schema, self.location or DEFAULT_STORE)
        onward = f"Wrote {', '.join(map(str, [rubric, *others]))}. Edit the rubric, then: evaldocket import FILE"
        if any(path.name == "target.yaml" for path in others):
            onward += "\nTo call your system instead, fill in target.yaml, open `evaldocket`, and type :run"
        return context.result(Written(path=str(rubric)), [onward + f" --rubric {rubric}" * (not others)])

    @command(START, "import")
    def add(
        self,
        rows: Annotated[
            Iterable[Mapping[str, Any]] | PathName | Iterable[PathName] | Any,
            Flag("Files, or - for standard input.", "FILE...", absent=["-"]),
        ],
        *,
        rubric: flags.MaybeRubric = None,
        run: Annotated[str | None, Flag("The run's name. Default: the file's stem.", "NAME")] = None,
        format: Annotated[str | None, Flag("The format, where it is not recognised.", "NAME")] = None,
        map: flags.Map = None,
        encoding: flags.Encoding = "utf-8",
        skip_bad: Annotated[bool, Flag("Take the sound records, and save the refused ones.")] = False,
        dry_run: Annotated[bool, Flag("Show what was recognised, and store nothing.")] = False,
        threshold: Annotated[
            Names | float, Flag("A bare score of at least X is a pass. Repeatable.", "[CRITERION=]X")
        ] = None,
        spelling: Annotated[
            Names, Flag("Read this verdict as that option, as in 1=a. Repeatable.", "WORD=OPTION")
        ] = None,
        sheet: Annotated[str | None, Flag("The sheet of a workbook.", "NAME")] = None,
        random_sample: Annotated[
            bool, Flag("The cases with votes were drawn at random, so estimates may use them.")
        ] = False,
        records: Annotated[str | None, Flag("The dotted path to the array of records in a JSON file.", "PATH")] = None,
        attach: flags.Attach = None,
        files_from: flags.FilesFrom = None,
        hide: Annotated[Names, Flag("Keep a field from reviewers, graders and search. Repeatable.", "FIELD")] = None,
        by: Annotated[Names, Flag("Make a slice of a plain field of the input. Repeatable.", "FIELD")] = None,
        redact: flags.Redact = None,
        cluster: flags.Cluster = None,
        python: flags.Python = None,
        on_event: OnEvent | None = None,
    ) -> "ImportResult":
        """Check outputs against a rubric, and store them with their grades and votes. Other tools' logs are recognised.

        `rows` is dictionaries, a data frame, a file's path, or a list of paths.
        """
        from evaldocket.importer.importer import ImportRequest, draw_imported, import_outputs
        from evaldocket.importer.sources import rows_of

        given: Any = [rows] if isinstance(rows, str | os.PathLike) else rows
        are_files = isinstance(given, list | tuple) and all(isinstance(each, str | os.PathLike) for each in given)
        files = [os.fspath(each) for each in given] if are_files else []
        asked = ImportRequest(
            files=files,
            rows=None if files else rows_of(given),
            run=run,
            rubric=_path(rubric),
            format=format,
            map=_mapped(map),
            encoding=encoding,
            skip_bad=skip_bad,
            dry_run=dry_run,
            threshold=_names(str(threshold) if isinstance(threshold, int | float) else threshold),
            spelling=_mapped(spelling),
            sheet=sheet,
            random_sample=random_sample,
            records=records,
            attach=_names(attach),
            files_from=_path(files_from),
            hide=_names(hide),
            redact=_names(redact),
            by=_names(by),
            cluster=cluster,
        )
        done = import_outputs(context := self._context(python=python, on_event=on_event), asked)
        return context.result(done, lambda page: draw_imported(page, done))

    @command(START)
    def recheck(
        self,
        *,
        rubric: flags.Rubric,
        run: Annotated[str | None, Flag("The run. Default: every run.", "NAME", names_a_run=True)] = None,
        cluster: flags.Cluster = None,
        python: flags.Python = None,
        on_event: OnEvent | None = None,
    ) -> "RecheckResult":
        """Apply another rubric to stored outputs, keeping their votes."""

        from evaldocket.importer.recheck import RecheckResult, recheck, rechecked_lines

        context = self._context(python=python, on_event=on_event)
        done = [context.finished(each, rechecked_lines(each)) for each in recheck(context, Path(rubric), run, cluster)]
        return context.result(RecheckResult(runs=done))

    @command(START)
    def status(self, *, filter: flags.Filter = "") -> "StatusResult":
        """Count what the store holds."""
        from evaldocket.admin import status
        from evaldocket.admin.status import draw_status
        from evaldocket.shrink import review

        counted = status.status(context := self._context(), filter, review.counted)
        return context.result(counted, lambda page: draw_status(page, counted))

    def check(self, rubric: PathName, record: dict[str, Any], *, python: str | None = None) -> list[dict[str, Any]]:
        """The findings for one record. Nothing is stored."""
        from evaldocket.reports import check

        return check.check(Path(rubric), record, python=python)

    def check_stream(
        self,
        rubric: PathName,
        stream: BinaryIO,
        *,
        map: flags.Map = None,
        encoding: str = "utf-8",
        python: str | None = None,
    ) -> Iterator[dict[str, Any]]:
        """For each record as it comes, its findings, or the `error` that kept it from being read. Nothing is stored."""
        from evaldocket.formats.source import ReadOptions
        from evaldocket.reports import check

        options = ReadOptions(None, _mapped(map), encoding)
        return check.check_stream(self._context(python=python), Path(rubric), stream, options)

    # Reviewing

    def review_session(
        self,
        *,
        reviewer: str | None = None,
        rubric: PathName | None = None,
        target: PathName | None = None,
        unseal: str | None = None,
        python: str | None = None,
    ) -> AbstractContextManager["ReviewSession"]:
        """What the app runs on. With a target and a rubric, it can replay and edit shrinks."""
        from evaldocket.review.review_session import open_session

        return open_session(self._context(reviewer, python), rubric=_path(rubric), target=_path(target), unseal=unseal)

    def next(self, reviewer: str, *, filter: str = "", order: str = "queue") -> "Task | None":
        """The task that the Review screen would show, or None when nothing is left."""
        return self._tasks.next(reviewer, filter, order)

    def vote(self, task: "Task", verdict: object, note: str = "") -> None:
        """Cast or change a vote: one of `task.options`, or "cant_tell". It is on disk when this returns."""
        self._tasks.vote(task, verdict, note)

    def defer(self, task: "Task", note: str = "") -> None:
        """Put the task off until everything else is answered. A vote already cast on it stands."""
        self._tasks.defer(task, note)

    def undo(self, reviewer: str) -> bool:
        """Take back the reviewer's last answer. False where there is none."""
        return self._tasks.undo(reviewer)

    def note(self, task: "Task", text: str = "", *, pointer: str = "") -> None:
        """Write a note, with no vote. In the varied order this finishes the task, and no text means "nothing wrong"."""
        self._tasks.note(task, text, pointer)

    def tag(self, task: "Task", *tags: str) -> None:
        """Add tags to the task's output."""
        self._tasks.tag(task, tags)

    def rename_tag(self, tag: str, name: str, *, reviewer: str | None = None) -> int:
        """Rename a tag, or merge it into another. Returns how many outputs changed."""
        from evaldocket.review.notes import Notebook

        context = self._context(reviewer)
        return Notebook(context.store, context.who, context.filter("")).rename(tag, name)

    def remove_tag(self, tag: str, *, reviewer: str | None = None) -> int:
        """Take a tag off every output. Returns how many changed."""
        from evaldocket.review.notes import Notebook

        context = self._context(reviewer)
        return Notebook(context.store, context.who, context.filter("")).remove(tag)

    def promote(
        self,
        tag: str,
        question: str,
        *,
        rubric: PathName = "rubric.yaml",
        filter: str = "",
        reviewer: str | None = None,
        python: str | None = None,
    ) -> "PromoteResult":
        """Make a tag a criterion of the rubric, which its outputs fail. A good output passes `question`."""
        from evaldocket.review.promote import promote
        from evaldocket.rubrics.wording import plural

        context = self._context(reviewer, python)
        made = promote(context, context.filter(filter), tag, question, Path(rubric))
        said = f"{tag} is a criterion in {', '.join(made.runs)}, with {plural(made.labels, 'label')}."
        return context.result(made, [said, *(each for each in made.remarks if each not in context.warnings)])

    def set_gold(self, run: str, id: str, pointer: str, value: Any, *, reviewer: str | None = None) -> int:
        """Correct the gold at a JSON Pointer, or all of it with "". Returns how many outputs shared it and changed."""
        from evaldocket.review.answers import set_gold_at

        return set_gold_at(self._context(reviewer), run, id, pointer, value)

    def disputes(
        self, *, filter: str = "", against_grader: bool = False, reviewer: str | None = None
    ) -> Iterator["Dispute"]:
        """The questions that wait for a ruling. With `against_grader`, also labels that a grade contradicts."""
        from evaldocket.review.disputes import disputes

        return disputes(self._context(reviewer), filter, against_grader=against_grader)

    def rule(self, dispute: "Dispute", verdict: object, *, reason: str, reviewer: str | None = None) -> None:
        """Settle a dispute with one of its options, or with None if the question itself is unclear."""
        from evaldocket.review.disputes import rule_on

        rule_on(self._context(dispute.reviewer if reviewer is None else reviewer), dispute, verdict, reason)

    def second_opinion(self, which: "Task | str", *, reviewer: str | None = None) -> int:
        """Ask for one more vote on a task, or on the questions under a filter. Returns on how many."""
        from evaldocket.review.team import ask_second_opinion

        return ask_second_opinion(self._context(reviewer), which if isinstance(which, str) else which._key)

    def assign(self, filter: str, to: str, *, reviewer: str | None = None) -> None:
        """Have one reviewer served the cases under a filter before any other."""
        from evaldocket.review.team import assign

        assign(self._context(reviewer), filter, to)

    @command(REVIEW)
    def notes(self, *, filter: flags.Filter = "") -> "NotesResult":
        """List notes and tags, with groups of like notes. A filter's plain words search the notes."""
        from evaldocket.review.notes import Notebook, draw_notes

        context = self._context()
        found = Notebook(context.store, "", context.filter(filter)).overview().grouped()
        return context.result(found, lambda page: draw_notes(page, found))

    @command(REVIEW)
    def reviewers(
        self,
        *,
        set_aside: Annotated[str | None, Flag("Stop counting this reviewer's votes.", "NAME")] = None,
        restore: Annotated[str | None, Flag("Count them again.", "NAME")] = None,
        recall: Annotated[str | None, Flag("Call back this packet, or a reviewer's.", "PACKET")] = None,
        assign: Annotated[str | None, Flag("Serve this reviewer the filter's cases first.", "NAME")] = None,
        unassign: Annotated[str | None, Flag("End this reviewer's assignments, or the filter's.", "NAME")] = None,
        second_opinion: Annotated[
            bool | None,
            Flag("Ask for one more vote on the filter's cases.", spelled="--second-opinion/--no-second-opinion"),
        ] = None,
        save_filter: Annotated[
            str | None, Flag("Name the filter, for saved:NAME. With none, forget it.", "NAME")
        ] = None,
        reason: flags.Reason = "",
        filter: flags.Filter = "",
        reviewer: flags.Reviewer = None,
    ) -> "ReviewersResult":
        """Show each reviewer's votes, pace and agreement, and share out the work."""
        from evaldocket.review import team
        from evaldocket.review.team import draw_team

        team.set_aside(context := self._context(reviewer), reason, aside=set_aside, restore=restore)
        team.call_back(context, recall, reason)
        if assign is not None:
            team.assign(context, filter, assign)
        if unassign is not None:
            team.unassign(context, unassign, filter)
        if second_opinion is not None:
            count = team.ask_second_opinion(context, filter, withdraw=not second_opinion)
            context.warn(f"Questions that {'now' if second_opinion else 'no longer'} need a second opinion: {count:,}.")
        if save_filter is not None:
            team.save_filter(context, save_filter, filter)
        found = team.team_of(context.store, context.filter(filter))
        return context.result(found, lambda page: draw_team(page, found))

    @command(REVIEW)
    def pair(
        self,
        a: Annotated[str, Flag("The run whose win rate is given.", "RUN_A", names_a_run=True)],
        b: Annotated[str, Flag("The run that it is set against.", "RUN_B", names_a_run=True)],
        *,
        run: Annotated[str, Flag("A name for the new run of pairs.", "NAME")],
        criterion: Annotated[str | None, Flag("The question. Default: which is better?", "NAME")] = None,
        rubric: Annotated[PathName | None, Flag("Take the question from this rubric.", "FILE")] = None,
        python: flags.Python = None,
    ) -> "PairResult":
        """Set two runs' outputs side by side, for reviewers to say which is better."""
        from evaldocket.importer import pairs
        from evaldocket.importer.pairs import paired

        made = pairs.pair(context := self._context(python=python), a, b, run, criterion, _path(rubric))
        return context.result(made, [paired(made)])

    def records(self, filter: str = "", *, unseal: str | None = None) -> Iterator[dict[str, Any]]:
        """The outputs that match, each as a plain dictionary with its grades and votes. The holdout is left out."""
        from evaldocket.exports.exporter import ExportRequest, exported

        return iter(exported(self._context(), ExportRequest(what="records", filter=filter, unseal=unseal)))

    def attachment(self, name: str) -> bytes:
        """The bytes of the image or PDF that a record or a task names as {"$file": name}."""
        from evaldocket.store.case_files import read

        return read(self._context().store, name)

    @command(REVIEW)
    def export(
        self,
        what: Annotated[
            Literal["records", "votes", "packet", "sheet", "calibration", "examples", "regressions", "grader", "trust"],
            Flag("What to write."),
        ],
        *,
        out: Annotated[PathName | None, Flag("Default: standard output.", "FILE", absent="-")] = None,
        format: Annotated[
            Literal["jsonl", "csv", "inspect", "promptfoo", "openai"] | None,
            Flag("Default: by the ending .csv, .xlsx or .parquet, else jsonl."),
        ] = None,
        filter: flags.Filter = "",
        split: Annotated[Literal["train", "dev", "holdout"] | None, Flag("Only this split.")] = None,
        findings: Annotated[bool, Flag("For records: add each output's findings.")] = False,
        manifest: Annotated[
            PathName | None, Flag("For calibration. Default: NAME.manifest.json beside --out.", "FILE")
        ] = None,
        per_label: Annotated[int, Flag("For examples: the most of each label.", "N", low=1)] = 3,
        count: Annotated[
            int | None, Flag("For a packet or a sheet: take and hold the queue's next N cases.", "N")
        ] = None,
        until: Annotated[str | date | None, Flag("Hold them through this day. Default: a week.", "DATE")] = None,
        criterion: flags.Criterion = None,
        grader: Annotated[PathName | None, Flag("For grader: the file to write for OpenAI Graders.", "FILE")] = None,
        rubric: flags.MaybeRubric = None,
        unseal: flags.Unseal = None,
        reviewer: Annotated[
            str | None,
            Flag("Who answers a packet or a sheet.", "NAME", "--for", envvar="EVALDOCKET_REVIEWER"),
        ] = None,
    ) -> "Exported":
        """Write out records, votes, a packet or sheet, a calibration set, examples, regressions, a grader or trust.

        With no `out`, loop over the result for its rows. "-" is standard output.
        """
        from evaldocket.exports import exporter
        from evaldocket.results import Exported
        from evaldocket.rubrics.wording import plural

        asked = exporter.ExportRequest(
            what=what,
            out=None if out == "-" else _path(out),
            format=format,
            filter=filter,
            split=split,
            findings=findings,
            manifest=_path(manifest),
            per_label=per_label,
            count=count,
            until=None if until is None else str(until),
            criterion=criterion,
            grader=_path(grader),
            rubric=_path(rubric),
            unseal=unseal,
        )
        context = self._context(reviewer)
        if what == "packet" and not findings:  # The exporter refuses that flag.
            from evaldocket.web.packet import write_packet

            return context.result(Exported(count=write_packet(context, asked)))
        if out is not None:
            return context.result(Exported(count=exporter.export(context, asked)))
        rows = list(exporter.exported(context, asked))
        return context.result(Exported(count=len(rows), rows=rows), [f"{plural(len(rows), 'row')}."])

    # Graders

    @command(TRUST)
    def grade(
        self,
        *,
        rubric: flags.Rubric,
        grader: Annotated[TargetLike, Flag("The grader's target file.", "FILE")],
        version: str | None = None,
        run: flags.Run = None,
        criterion: flags.Criterion = None,
        filter: flags.Filter = "",
        fresh: Annotated[bool, Flag("Bypass the cache, and replace this version's grades.")] = False,
        unseal: flags.Unseal = None,
        python: flags.Python = None,
        on_event: OnEvent | None = None,
    ) -> "GradeResult":
        """Have a grader answer the rubric's criteria on a run, one criterion a call. The same command resumes."""
        from evaldocket.graders import grade
        from evaldocket.graders.grade import graded

        asked = grade.GradeRequest(
            rubric=Path(rubric),
            grader=_target(grader, version),
            run=run,
            criterion=criterion,
            filter=filter,
            fresh=fresh,
            unseal=unseal,
        )
        context = self._context(python=python, on_event=on_event)
        done = [context.finished(each, [graded(each)]) for each in grade.grade(context, asked)]
        status = ESCALATE if any(each.only_errors for each in done) else 0
        return context.result(grade.GradeResult(graded=done), status=status)

    @command(TRUST)
    def agreement(
        self,
        *,
        run: Annotated[
            str | None, Flag("Only this run. Otherwise estimates are for the newest.", "NAME", names_a_run=True)
        ] = None,
        criterion: flags.Criterion = None,
        grader: flags.GraderName = None,
        by: flags.By = None,
        filter: flags.Filter = "",
        epsilon: Annotated[float, Flag("How much worse than a reviewer a stand-in may be.", "E", low=0, high=1)] = 0.1,
    ) -> "AgreementResult":
        """Say how well each grader agrees with people, and they with each other."""
        from evaldocket.reports.agreement import measure_agreement
        from evaldocket.reports.agreement_text import draw_agreement, table_of

        context = self._context()
        chosen = context.filter(filter, run=run, criterion=criterion)
        found = measure_agreement(context.store, chosen, grader, _names(by), epsilon=epsilon)
        return context.result(
            found,
            lambda page: draw_agreement(page, found),
            table=lambda: table_of(found),
            caveats=found.caveats,
        )

    @command(TRUST)
    def calibration(
        self,
        *,
        run: flags.Run = None,
        criterion: flags.Criterion = None,
        grader: flags.GraderName = None,
        by: flags.By = None,
        width: Annotated[float, Flag("The interval's width to aim at.", "W", low=0.001, high=1)] = 0.1,
        filter: flags.Filter = "",
        retire: Annotated[str | None, Flag("Leave this grader out of reports and gates.", "NAME")] = None,
        restore: Annotated[str | None, Flag("Bring a retired grader back.", "NAME")] = None,
        reason: flags.Reason = "",
        reviewer: flags.Reviewer = None,
    ) -> "CalibrationResult":
        """Say whether a grader can be trusted, what the true pass rate is, and where more labels are needed."""
        from evaldocket.reports import calibration
        from evaldocket.reports.calibration import calibrate
        from evaldocket.reports.calibration_text import draw_calibration

        calibration.retire(context := self._context(reviewer), reason, retire=retire, restore=restore)
        chosen = context.filter(filter, run=run, criterion=criterion)
        found = calibrate(context.store, chosen, grader, _names(by), width, reviewer)
        return context.result(found, lambda page: draw_calibration(page, found))

    @command(TRUST)
    def discover(
        self,
        *,
        run: flags.Run = None,
        criterion: flags.Criterion = None,
        grader: Annotated[str | None, Flag("Only where this grader errs.", "NAME")] = None,
        filter: flags.Filter = "",
    ) -> "DiscoverResult":
        """Find weak slices that nobody named: where a grader errs, or the system fails."""
        from evaldocket.reports import weak_slices
        from evaldocket.reports.weak_slices import draw_discovery

        context = self._context()
        found = weak_slices.discover(context.store, context.filter(filter, run=run, criterion=criterion), grader)
        return context.result(found, lambda page: draw_discovery(page, found))

    @command(TRUST)
    def split(
        self,
        *,
        dev: Annotated[float, Flag("Of the families.", "SHARE", low=0, high=1)] = 0.3,
        holdout: Annotated[float, Flag("The rest go to train.", "SHARE", low=0, high=1)] = 0.3,
        seed: Annotated[int, Flag("Default: 0.", "S", low=0, high=2**32 - 1)] = 0,
        reviewer: flags.Reviewer = None,
    ) -> "SplitResult":
        """Assign whole families to train, dev and a sealed holdout, for good. Run it again for later families."""
        from evaldocket.reports.holdout import split_families, split_lines

        context = self._context(reviewer)
        counts = split_families(context.store, context.who, dev, holdout, seed)
        return context.result(counts, split_lines(counts))

    @command(TRUST)
    def improve(
        self,
        *,
        rubric: flags.Rubric,
        grader: Annotated[PathName, Flag("The grader's target file.", "FILE")],
        budget: Annotated[int, Flag("The most calls in all, of the grader and the writer.", "CALLS", low=1)],
        out: Annotated[PathName, Flag("The new grader file.", "FILE")],
        writer: Annotated[
            TargetLike | None,
            Flag("The model that rewrites guidance. Default: examples only.", "TARGET", "--with"),
        ] = None,
        version: str | None = None,
        criterion: flags.Criterion = None,
        filter: flags.Filter = "",
        python: flags.Python = None,
        on_event: OnEvent | None = None,
    ) -> "ImproveResult":
        """Make a better grader from its mistakes on train, chosen on dev. The holdout is not touched.

        `version` is that of a writer that is a function.
        """
        from evaldocket.graders import improve
        from evaldocket.graders.improve import draw_improved

        asked = improve.ImproveRequest(
            rubric=Path(rubric),
            grader=Path(grader),
            writer=None if writer is None else _target(writer, version),
            budget=budget,
            out=Path(out),
            criterion=criterion,
            filter=filter,
        )
        done = improve.improve(context := self._context(python=python, on_event=on_event), asked)
        return context.result(done, lambda page: draw_improved(page, done))

    @command(TRUST)
    def bridge(
        self,
        old: Annotated[str, Flag("A grader: NAME, or NAME@VERSION.", "OLD")],
        new: Annotated[str, Flag("The one to replace it.", "NEW")],
        *,
        run: flags.Run = None,
        criterion: flags.Criterion = None,
        filter: flags.Filter = "",
    ) -> "BridgeResult":
        """Compare two graders, or two versions of one, on the same labels."""
        from evaldocket.reports import grader_comparison
        from evaldocket.reports.calibration_text import draw_bridges

        context = self._context()
        found = grader_comparison.bridge(context.store, context.filter(filter, run=run, criterion=criterion), old, new)
        return context.result(found, lambda page: draw_bridges(page, found))

    # Running a target

    @command(TEST)
    def run(
        self,
        *,
        rubric: flags.Rubric,
        target: flags.Target,
        run: Annotated[str, Flag("The run's name. The same command resumes it.", "NAME")],
        version: str | None = None,
        generate: Annotated[int | None, Flag("Generate this many inputs.", "N", low=1, high=100_000)] = None,
        invalid: Annotated[float, Flag("Of those, invalid on purpose.", "SHARE", low=0, high=1)] = 0.1,
        seed: Annotated[int, Flag("For --generate and --mutate. Default: 0.", "S")] = 0,
        inputs: Annotated[PathName | None, Flag("Take the inputs from records without output.", "FILE")] = None,
        map: flags.Map = None,
        encoding: flags.Encoding = "utf-8",
        attach: flags.Attach = None,
        files_from: flags.FilesFrom = None,
        from_run: Annotated[str | None, Flag("Take the inputs of an earlier run.", "NAME", names_a_run=True)] = None,
        mutate: Annotated[
            int | None, Flag("With --from-run, make this many variants.", "N", low=1, high=100_000)
        ] = None,
        filter: flags.Filter = "",
        repeat: Annotated[int, Flag("Calls for each input.", "K", low=1, high=1000)] = 1,
        reference: Annotated[TargetLike | None, Flag("Its answer to each input is the gold.", "TARGET")] = None,
        sealed: Annotated[bool, Flag("Put the whole run into the holdout.")] = False,
        python: flags.Python = None,
        on_event: OnEvent | None = None,
    ) -> "RunResult | SweepResult":
        """Call a target on generated or given inputs, and check and store what it answers. Each variant is a run.

        A function's answers are cached, and its run can be resumed, only if it is given a `version`.
        """
        from evaldocket.runner.run import RunRequest, make_run
        from evaldocket.runner.run_text import draw_ran

        asked = RunRequest(
            rubric=Path(rubric),
            target=_target(target, version),
            run=run,
            generate=generate,
            invalid=invalid,
            seed=seed,
            inputs=_path(inputs),
            map=_mapped(map),
            encoding=encoding,
            attach=_names(attach),
            files_from=_path(files_from),
            from_run=from_run,
            mutate=mutate,
            filter=filter,
            repeat=repeat,
            sealed=sealed,
            reference=None if reference is None else _target(reference, version and f"reference {version}"),
        )
        ran = make_run(context := self._context(python=python, on_event=on_event), asked)
        status = ESCALATE if ran.unanswered or ran.has_no_gold else 0
        return context.result(ran, lambda page: draw_ran(page, ran), status=status)

    @command(TEST)
    def coverage(self, *, run: flags.Run = None, filter: flags.Filter = "") -> "CoverageResult":
        """Say which kinds of input a run reached, and which it never did."""
        from evaldocket.runner.coverage import coverage, draw_coverage

        context = self._context()
        covered = coverage(context.store, run, context.filter(filter))
        return context.result(covered, lambda page: draw_coverage(page, covered))

    @command(TEST)
    def shrink(
        self,
        *,
        rubric: flags.Rubric,
        target: flags.Target,
        version: str | None = None,
        run: flags.Run = None,
        case: Annotated[str | None, Flag("Shrink only this case.", "ID")] = None,
        pin: Annotated[Names, Flag("Keep this part of the input. Repeatable.", "POINTER")] = None,
        budget: Annotated[int | None, Flag("Calls in all. Default: 400 a code.", "CALLS", low=0)] = None,
        per_code: Annotated[
            int | None, Flag("Failures to take of each code. Default: until all are explained.", "N", low=1)
        ] = None,
        reference: Annotated[
            TargetLike | None, Flag("It gives the gold, so a wrong value can shrink.", "TARGET")
        ] = None,
        fresh: Annotated[bool, Flag("Make every call anew, whatever the cache holds.")] = False,
        grader: flags.AlsoGrader = None,
        criterion: flags.Criterion = None,
        unseal: flags.Unseal = None,
        python: flags.Python = None,
        on_event: OnEvent | None = None,
    ) -> "ShrinkResult":
        """Replay a run's failures, cut each down to the smallest input that shows it, and say what causes it."""
        from evaldocket.shrink import shrinker
        from evaldocket.shrink.shrinker import shrinks_lines, shrunk_lines

        asked = shrinker.ShrinkRequest(
            rubric=Path(rubric),
            target=_target(target, version),
            run=run,
            case=case,
            pin=_names(pin),
            budget=budget,
            per_code=per_code,
            reference=None if reference is None else _target(reference, version and f"reference {version}"),
            fresh=fresh,
            grader=None if grader is None else _target(grader, version),
            criterion=criterion,
            unseal=unseal,
        )
        context = self._context(python=python, on_event=on_event)
        found = shrinker.shrink(context, asked, lambda each: context.finished(each, shrunk_lines(each)))
        replay = [] if callable(target) else ["--rubric", os.fspath(rubric), "--target", os.fspath(target)]
        return context.result(found, shrinks_lines(found, shlex.join(["evaldocket", "review", *replay])))

    def shrinks(self) -> Iterator["ShrunkCase"]:
        """The shrunk cases, most severe first, each with what was decided on it. Like ones come once."""
        from evaldocket.shrink.review import shrunk_cases

        return shrunk_cases(self._store.opened())

    def confirm(
        self, shrink: "ShrunkCase", *, explanation: str = "", despite: str = "", reviewer: str | None = None
    ) -> None:
        """Make a shrunk case a regression. One that has `objections` needs a reason, in `despite`."""
        from evaldocket.shrink.review import confirm

        confirm(self._context(reviewer), shrink, explanation, despite)

    def reject(self, shrink: "ShrunkCase", *, reason: str, reviewer: str | None = None) -> None:
        """Turn a shrunk case down as "out_of_domain", "different_bug", "flaky" or "duplicate", or in your own words."""
        from evaldocket.shrink.review import reject

        reject(self._context(reviewer), shrink, reason)

    def retire(self, regression: "ShrunkCase | str", *, undo: bool = False, reviewer: str | None = None) -> None:
        """Stop running and exporting a confirmed shrink, or the regression with this id. `undo` brings it back."""
        from evaldocket.shrink.review import retire

        retire(self._context(reviewer), regression, undo=undo)

    @command(TEST)
    def regress(
        self,
        file: Annotated[PathName | None, Flag("From `export regressions`. Default: the store's.", "[FILE]")] = None,
        *,
        rubric: flags.Rubric,
        target: flags.Target,
        trials: Annotated[int, Flag("The most trials for one case.", "N", low=1)] = flags.MOST_TRIALS,
        junit: Annotated[PathName | None, Flag("Also write JUnit XML.", "FILE")] = None,
        grader: flags.AlsoGrader = None,
        criterion: flags.Criterion = None,
        unseal: flags.Unseal = None,
        python: flags.Python = None,
        on_event: OnEvent | None = None,
    ) -> "RegressResult":
        """Run confirmed regressions against a target. Exits 3 unless all are fixed, with no new failure."""
        from evaldocket.shrink.regress import RegressRequest, regression_lines, retest, retested

        asked = RegressRequest(
            rubric=Path(rubric),
            target=_target(target, None),
            file=_path(file),
            trials=trials,
            junit=_path(junit),
            grader=None if grader is None else _target(grader, None),
            criterion=criterion,
            unseal=unseal,
        )
        context = self._context(python=python, on_event=on_event)
        done = retest(context, asked, lambda each: context.finished(each, regression_lines(each)))
        status = HOLD if done.fixed < len(done.regressions) else 0
        return context.result(done, [retested(done)], status=status)

    # Scores and the release decision

    @command(DECIDE)
    def report(
        self,
        *,
        run: flags.Run = None,
        by: Annotated[Names, Flag("Break down by this slice, or by hour, day or week. Repeatable.", "SLICE")] = None,
        filter: flags.Filter = "",
        html: Annotated[PathName | None, Flag("Write one self-contained web page instead.", "FILE")] = None,
    ) -> "ReportResult":
        """Score a run: validity, field accuracy, failure rates, latency and criteria."""
        from evaldocket.monitor.charts import charts_for, drawing
        from evaldocket.reports.scorecard import scorecard

        context = self._context()
        card = scorecard(context.store, context.filter(filter, run=run), _names(by))
        if html:
            from evaldocket.web.report import write_web_page

            write_web_page(context, card, _names(by), Path(html))
        return context.result(card, [] if html else drawing(card, charts_for(context.store, card)))

    @command(DECIDE)
    def compare(
        self,
        baseline: Annotated[
            str, Flag('A run, or a filter such as "since:14d until:7d".', "BASELINE", names_a_run=True)
        ],
        *candidates: Annotated[str, Flag("One or more of the same.", "CANDIDATE...", names_a_run=True)],
        by: flags.By = None,
        filter: flags.Filter = "",
        paired: Annotated[
            bool | None, Flag("Default: paired if half of the smaller side pairs.", spelled="--paired/--unpaired")
        ] = None,
    ) -> "CompareResult":
        """Compare runs on identical inputs: what changed, what broke and what was fixed."""
        from evaldocket.reports import compare
        from evaldocket.reports.compare import draw_compared

        context = self._context()
        found = compare.compare(
            context.store, [baseline, *candidates], context.filter(filter), _names(by), pairing=paired
        )
        return context.result(found, lambda page: draw_compared(page, found))

    @command(DECIDE)
    def gate(
        self,
        *,
        run: flags.Run = None,
        baseline: Annotated[
            str | None, Flag("A run, or a filter, to look for regressions against.", "NAME", names_a_run=True)
        ] = None,
        rubric: flags.MaybeRubric = None,
        filter: flags.Filter = "",
        trust: Annotated[PathName | None, Flag("Graders' records, from `export trust`.", "FILE")] = None,
        markdown: Annotated[bool, Flag("Print Markdown, for a pull request.")] = False,
        python: flags.Python = None,
    ) -> "GateResult":
        """Say ship, hold or escalate, and why. Exits 0, 3 or 4. The policy is --rubric's, or else the run's own."""
        from evaldocket.reports import gate_text as text
        from evaldocket.reports.gate import gate
        from evaldocket.reports.trust_file import TrustFile

        context, where = self._context(python=python), self._store.location
        policy = context.rubric(Path(rubric)) if rubric else None
        recorded = None if trust is None else TrustFile.read(Path(trust))
        decided = gate(context.store, context.filter(filter, run=run), baseline, policy, recorded)
        decided.details = text.details_of(decided, where)
        return context.result(
            decided,
            "\n".join(text.markdown(decided, where)).split("\n")
            if markdown
            else lambda page: text.draw_gate(page, decided, where),
            status={"ship": 0, "hold": HOLD}.get(decided.decision, ESCALATE),
        )

    # Watching production

    @command(WATCH)
    def watch(
        self,
        sources: Annotated[
            Iterable[PathName] | PathName | None, Flag("Growing files, or folders of them.", "[SOURCE]...")
        ] = None,
        *,
        run: Annotated[str, Flag("The stream's name. Each day is the run NAME/DATE.", "NAME")],
        rubric: flags.MaybeRubric = None,
        otlp: Annotated[str | int | None, Flag("Also receive traces over HTTP.", "[HOST:]PORT")] = None,
        once: Annotated[bool, Flag("Take what is there, and exit.")] = False,
        grade: Annotated[PathName | None, Flag("Have this grader grade a random sample.", "GRADER")] = None,
        daily_budget: Annotated[int | None, Flag("The most calls to it in a day, in UTC.", "CALLS", low=1)] = None,
        notify: Annotated[
            str | None, Flag("Post alerts to the webhook in this environment variable.", "VARIABLE")
        ] = None,
        keep: Annotated[str | None, Flag("Drop the text of older outputs that nobody has worked on.", "30d")] = None,
        format: Annotated[str | None, Flag("The format, where it is not recognised.", "NAME")] = None,
        map: flags.Map = None,
        encoding: flags.Encoding = "utf-8",
        redact: flags.Redact = None,
        python: flags.Python = None,
        on_event: OnEvent | None = None,
    ) -> "WatchResult":
        """Check and store outputs as they are produced, each once, and raise alerts. The same command resumes.

        It returns when it is interrupted, or when an event stops it.
        """
        from evaldocket.formats.source import ReadOptions
        from evaldocket.monitor.watch import WatchRequest, watch, watched_lines

        asked = WatchRequest(
            sources=[Path(each) for each in ([sources] if isinstance(sources, str | os.PathLike) else sources or ())],
            run=run,
            rubric=_path(rubric),
            otlp=None if otlp is None else str(otlp),
            once=once,
            keep=keep,
            grade=_path(grade),
            daily_budget=daily_budget,
            notify=notify,
            options=ReadOptions(format, _mapped(map), encoding),
            redact=_names(redact),
        )
        done = watch(context := self._context(python=python, on_event=on_event), asked)
        return context.result(done, watched_lines(done))

    @command(WATCH)
    def alerts(
        self,
        *,
        run: Annotated[
            str | None,
            Flag("A stream, or a run with times. Default: all streams, or the newest run.", "NAME", names_a_run=True),
        ] = None,
        acknowledge: Annotated[Names, Flag("Silence this alert at its present level. Repeatable.", "ID")] = None,
        accept: Annotated[Names, Flag("Make this alert's present level the reference. Repeatable.", "ID")] = None,
        reviewer: flags.Reviewer = None,
    ) -> "AlertsResult":
        """List the signals that have got worse. Exits 3 while an alert is open, and 4 with too little history."""
        from evaldocket.monitor import alerts

        context = self._context(reviewer)
        found = alerts.evaluate(context.store, run)
        acts = dict.fromkeys(_names(acknowledge), alerts.ACKNOWLEDGE) | dict.fromkeys(_names(accept), alerts.ACCEPT)
        for alert, what in acts.items():
            alerts.act(context, alert, what)
        found = alerts.evaluate(context.store, run) if acts else found
        return context.result(
            found, lambda page: alerts.draw_alerts(page, found, self._store.location), status=found.status
        )

    def acknowledge(self, alert: "Alert | str", *, reviewer: str | None = None) -> None:
        """Close an alert, or the one with this id. It does not fire again while its present level lasts."""
        from evaldocket.monitor.alerts import ACKNOWLEDGE, act

        act(self._context(reviewer), alert, ACKNOWLEDGE)

    def accept(self, alert: "Alert | str", *, reviewer: str | None = None) -> None:
        """Close an alert, or the one with this id, and make its present level the signal's reference."""
        from evaldocket.monitor.alerts import ACCEPT, act

        act(self._context(reviewer), alert, ACCEPT)

    # Looking after a store

    @command(ADMIN, "close")
    def close_run(
        self,
        run: Annotated[str, Flag("The run.", "NAME", "--run", names_a_run=True)],
        *,
        reopen: Annotated[bool, Flag("Put it back.")] = False,
        reviewer: flags.Reviewer = None,
    ) -> "CloseResult":
        """Take a run out of the queue. Its labels and figures stay."""
        from evaldocket.admin import status

        status.close_run(context := self._context(reviewer), run, reopen=reopen)
        return context.result(status.CloseResult(), [f"{run} is {'in the queue again' if reopen else 'closed'}."])

    @command(ADMIN)
    def backup(
        self, file: Annotated[PathName, Flag("A new file.", "FILE")], *, reviewer: flags.Reviewer = None
    ) -> "Written":
        """Write a consistent SQLite copy of the store, history included, while people work."""
        from evaldocket.admin import backup
        from evaldocket.results import Written

        backup.backup(context := self._context(reviewer), Path(file))
        return context.result(Written(path=os.fspath(file)), [f"Wrote {file}."])

    @command(ADMIN)
    def restore(
        self, file: Annotated[PathName, Flag("From `backup`.", "FILE")], *, reviewer: flags.Reviewer = None
    ) -> "Written":
        """Load a backup into an empty store of either kind."""
        from evaldocket.admin import backup
        from evaldocket.results import Written

        name = backup.restore(context := self._context(reviewer), Path(file))
        return context.result(Written(path=name), [f"Restored {file} into {name}."])

    @command(ADMIN)
    def purge(
        self,
        *,
        filter: Annotated[str, Flag("The outputs to erase. Words are sought in all their text.", "EXPR")],
        reason: flags.Reason = "",
        yes: flags.Yes = False,
        reviewer: flags.Reviewer = None,
    ) -> "PurgeResult":
        """Erase the text of some cases for good, with their notes, reasons and shrinks. Labels and counts stay.

        Without `yes`, it raises an error that says what would go.
        """

        from evaldocket.admin import erase
        from evaldocket.admin.erase import purged

        done = erase.purge(context := self._context(reviewer), filter, reason, None if yes else context.confirm)
        return context.result(done, [purged(done)])

    @command(ADMIN)
    def delete(
        self, *, run: flags.NamedRun, reason: flags.Reason = "", yes: flags.Yes = False, reviewer: flags.Reviewer = None
    ) -> "DeleteResult":
        """Delete a run for good, with its votes and regressions. It first says what will go.

        Without `yes`, it raises an error that says what would go.
        """
        from evaldocket.admin import erase

        done = erase.delete(context := self._context(reviewer), run, reason, None if yes else context.confirm)
        return context.result(done, done.lines(past=True))

    @command(ADMIN)
    def log(self) -> "LogResult":
        """List the backups, purges, looks at the holdout and other acts on the whole store."""
        from evaldocket.admin import status
        from evaldocket.admin.status import log_lines

        entries = status.log(context := self._context())
        return context.result(entries, log_lines(entries))

    def run_names(self) -> list[str]:
        """The store's runs, newest first."""
        from evaldocket.admin import status

        return status.run_names(self._context())


def _names(given: Names) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())


def _mapped(given: Names | Mapping[str, str]) -> tuple[str, ...]:
    return tuple(map("=".join, given.items())) if isinstance(given, Mapping) else _names(given)


def _path(given: PathName | None) -> Path | None:
    return None if given is None else Path(given)


def _target(given: TargetLike, version: str | None) -> "TargetSource":
    from evaldocket.runner.targets.target import InProcess

    return InProcess(given, version) if callable(given) else Path(given)
