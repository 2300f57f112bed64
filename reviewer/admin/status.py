"""What a store holds, what was done to it, and which of its runs are open."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator

from evaldocket.context import Context
from evaldocket.results import AsObject, IfSet, Model, Result
from evaldocket.store import catalog, journal, streams
from evaldocket.store.database import Store
from evaldocket.store.queries import counts
from evaldocket.store.queries.selection import Selection
from evaldocket.text import Page, draw_tags, plural, resting_on


class RunSummary(Model):
    """One run in a store."""

    name: str
    outputs: int
    rubric: str | None
    closed: bool
    stream: IfSet[str | None] = None  # For a day that a watch wrote.


class StreamSummary(Model):
    """What a watch could not use."""

    refused: int
    late_spans: int


class StatusResult(Result):
    """The counts of what a store holds."""

    outputs: int
    votes: int
    codes: dict[str, int]  # Outputs, by the code of a finding.
    grades: dict[str, dict[str, dict[str, int]]]  # By criterion, grader and verdict.
    labels: dict[str, int]  # By what they rest on.
    disputes: int
    tags: dict[str, int]
    runs: list[RunSummary]
    splits: dict[str, int]
    unfinished: list[str]
    shrinks: IfSet[dict[str, int] | None] = None  # By what was decided.
    regressions: IfSet[dict[str, int] | None] = None  # By their last result.
    streams: IfSet[dict[str, StreamSummary] | None] = None


class LogResult(Result):
    """The acts on the whole store."""

    log: list[AsObject[journal.Entry]]


class CloseResult(Result):
    """A run was closed or reopened."""


def status(
    context: Context, filter: str, count_shrinks: Callable[[Store, Selection], tuple[dict[str, int], dict[str, int]]]
) -> StatusResult:
    chosen = context.filter(filter)
    with context.store.read() as db:
        counted = counts.status(db, selection := Selection(db, chosen, counting=True))
        unused = {name: StreamSummary(refused=bad, late_spans=late) for name, (bad, late) in streams.counts(db).items()}
    shrinks, regressions = count_shrinks(context.store, selection)
    return StatusResult(**counted, shrinks=shrinks, regressions=regressions, streams=unused or None)


def log(context: Context) -> LogResult:
    with context.store.read() as db:
        return LogResult(log=list(journal.entries(db)))


def run_names(context: Context) -> list[str]:
    with context.store.read() as db:
        return catalog.names_of(catalog.list_runs(db))


def close_run(context: Context, run: str, *, reopen: bool) -> None:
    with context.store.write() as db:
        catalog.set_closed(db, catalog.find_run(db, run), not reopen)
        journal.log(db, context.who, "reopen" if reopen else "close", run)


def draw_status(page: Page, counted: StatusResult) -> None:
    page.say(f"{plural(counted.outputs, 'output')} and {plural(counted.votes, 'vote')}.", "strong")
    if labels := sum(counted.labels.values()):
        page.say(f"{plural(labels, 'label')}, on criteria and findings: {resting_on(counted.labels)}.")
    if counted.disputes:
        page.say(f"{plural(counted.disputes, 'dispute')} to settle.")
    for noun, kinds in (("shrink", counted.shrinks), ("regression", counted.regressions)):
        if kinds:
            page.say(f"{plural(sum(kinds.values()), noun)}: {', '.join(f'{n:,} {kind}' for kind, n in kinds.items())}.")
    for name, stream in (counted.streams or {}).items():
        if stream.refused or stream.late_spans:
            late = f", and {plural(stream.late_spans, 'span')} came too late" * bool(stream.late_spans)
            page.say(f"The watch of {name} has set {plural(stream.refused, 'record')} aside{late}.", "warning")
    for unfinished in counted.unfinished:
        page.say(unfinished, "warning")
    page.heading("Runs, the newest first")
    named = defaultdict(list)
    for run in counted.runs:
        named[run.stream or run.name].append(run)
    for name, own in named.items():
        own.sort(key=lambda run: run.name)
        first, last, closed = own[0], own[-1], sum(run.closed for run in own)
        said = [name, f"checked with {last.rubric}" if last.rubric else "not checked"]
        if last.stream:
            said.insert(1, f"a stream of {plural(len(own), 'day')} from {first.name[-10:]} to {last.name[-10:]}")
        said += [f"{plural(closed, 'day')} closed" if last.stream else "closed"] * bool(closed)
        page.say(f"{sum(run.outputs for run in own):>9,}  {', '.join(said)}")
    if counted.codes:
        page.heading("Outputs with a finding")
    for code, count in counted.codes.items():
        page.say(f"{count:>9,}  {code}")
    if counted.splits:
        page.heading("Outputs in each split")
    for name, count in counted.splits.items():
        page.say(f"{count:>9,}  {name}")
    draw_tags(page, counted.tags)
    for criterion, graders in counted.grades.items():
        for grader, verdicts in graders.items():
            page.heading(f"{criterion}, as graded by {grader}")
            for verdict, count in verdicts.items():
                page.say(f"{count:>9,}  {verdict}")


def log_lines(log: LogResult) -> Iterator[str]:
    for entry in log.log:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.time))
        line = "  ".join([when, entry.who, entry.act, entry.subject, entry.reason]).rstrip()
        yield line + "  (unfinished: run the same command again)" * entry.unfinished
    if not log.log:
        yield "Nothing has been logged."
