"""Erasing for good: some text, or a whole run."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import combinations
from pathlib import Path

from evaldocket.context import Context
from evaldocket.results import AsObject, AsText, Inline, Result
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.redaction import FINDERS, Redactor
from evaldocket.rubrics.wording import counted, plural
from evaldocket.store import catalog, journal, redaction, splits
from evaldocket.store.database import Connection, Store
from evaldocket.store.erase import deletion, leftovers
from evaldocket.store.erase import purge as purging
from evaldocket.store.incoming import digests_of
from evaldocket.store.pending import sweep
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import Selection

Confirm = Callable[[list[str]], None] | None  # It is told what would go, and raises to keep it.


class PurgeResult(Result):
    """What a purge erased."""

    outputs: int
    besides: dict[str, int]  # What else held the words, by kind.


class DeleteResult(Result):
    """What went with a deleted run."""

    run: str
    losses: Inline[AsObject[deletion.Losses]]
    graders: list[str]  # Those whose trust rested on its labels.
    files: list[AsText[Path]]  # Of the lines that its imports refused.

    def lines(self, *, past: bool) -> Iterator[str]:
        lost = self.losses
        work = {"vote": lost.votes, "ruling": lost.rulings, "regression": lost.regressions}
        work |= {"note": lost.notes, "tag": lost.tags}
        rest = {"grade": lost.grades, "shrink": lost.shrinks, "pending call": lost.pending_calls}
        held = counted({"output": lost.outputs} | rest) or "no output"
        yield f"{'Deleted' if past else 'This deletes'} the run {self.run}: {held}."
        if any(work.values()):
            yield f"Reviewers' work {'went' if past else 'goes'} with it: {counted(work)}."
        if lost.in_packets:
            yield f"Answers to {plural(lost.in_packets, 'question')} in packets that are out can no longer be imported."
        if self.graders:
            rested = f"The trust in {', '.join(self.graders)} {'rested' if past else 'rests'} on its labels"
            yield f"{rested}. `evaldocket calibration` shows what is left of it afterwards."
        if self.files:
            yield f"Its refused lines {'went' if past else 'go'} too: {', '.join(path.name for path in self.files)}."
        if lost.inherited:
            yield f"Later runs keep the {plural(lost.inherited, 'label')} inherited from it."


def purge(context: Context, filter: str, reason: str, confirm: Confirm) -> PurgeResult:
    if not (chosen := Filter.parse(filter)):
        raise DocketError("An empty filter would erase everything. Name what to erase, as in --filter family:NAME.")
    sweep(store := splits.reach_sealed(context.store))  # What a killed import left may hold the words too.
    with store.read() as db:
        plan = purging.plan(db, chosen, store.folder)
    context.warn(*_what_stays(plan))
    if confirm and (plan.ids or plan.besides):
        going = ", and of ".join(each for each in (plan.named, counted(plan.besides)) if each)
        matches = [f"  {output}, {place}: {text}" for output, place, text in plan.matches]
        if matches and (more := len(plan.ids) - len({output for output, *_ in plan.matches})):
            matches.append(f"  and {more:,} more")
        matches += [f"  {each.path.name}: {plural(each.lines, 'refused line')}" for each in plan.files]
        near = [f"Words that only look alike stay, such as {', '.join(plan.near)}."] * bool(plan.near)
        confirm([*matches, *near, f"This erases the text of {going}, and cannot be undone."])
    elif plan.near:
        context.warn(
            "Longer words that hold the ones you gave were not erased. A final * takes in those that begin so."
        )
    plan.digests |= set(_when_redacted(store, plan))
    purging.purge(store, context.who, plan, reason)
    return PurgeResult(outputs=len(plan.ids), besides=dict(plan.besides))


def _when_redacted(store: Store, plan: purging.Plan) -> Iterator[bytes]:
    """The digests that the purged text would have if it came again under `--redact`, with any choice of kinds."""
    made = cache(partial(Redactor, secret=store.salt))
    with store.read() as db:
        in_use = set(redaction.in_use(db).values())
        for record in _inputs_and_outputs(db, plan.ids):
            found = made(tuple(FINDERS)).record(record)[1].counts
            choices = (made(kinds) for n in range(len(found)) for kinds in combinations(found, n + 1))
            whole_input = digests_of(record)[0] in plan.digests
            for redactor in (*in_use, *choices):
                input_digest, content = digests_of(redactor.record(record)[0])
                yield from (input_digest, content) if whole_input else (content,)


def _inputs_and_outputs(db: Connection, ids: list[int]) -> Iterator[Record]:
    for start in range(0, len(ids), 20):  # Few at a time, since each may be large.
        yield from (Record(each.input, each.output) for each in cases.records_of(db, ids[start : start + 20]).values())


def _what_stays(plan: purging.Plan) -> Iterator[str]:
    if plan.outside:
        yield f"The words stay in {plural(plan.outside, 'case')} that the rest of the filter leaves out."
    if plan.same_input:
        others = plural(plan.same_input, "other output")
        yield f"The same input stays in {others}; their family: or a search word finds them."
    if plan.own_names:
        yield f"The words stay in {' and in '.join(plan.own_names)}, which a purge does not change."


def delete(context: Context, name: str, reason: str, confirm: Confirm) -> DeleteResult:
    store = splits.reach_sealed(context.store)
    with store.read() as db:
        interrupted = bool(journal.unfinished(db)) and purging.is_deleted(db, name)
    if interrupted:
        purging.finish(store)
        return DeleteResult(
            run=name, losses=deletion.Losses._make([0] * len(deletion.Losses._fields)), graders=[], files=[]
        )
    with store.read() as db:
        run = catalog.find_run(db, name)
        files = leftovers.of_run(db, store.folder, run.name)
        going = DeleteResult(run=run.name, losses=deletion.losses(db, run), graders=_trusted_on(db, run), files=files)
    if confirm:
        confirm([*going.lines(past=False), "It cannot be undone; `evaldocket backup FILE` keeps a copy first."])
    with context.store.write() as db:
        if confirm and (catalog.find_run(db, name).id, deletion.losses(db, run)) != (run.id, going.losses):
            raise DocketError(f"The run {name} has changed since you were asked. Nothing was deleted; try again.")
        lost = counted({"output": going.losses.outputs, "vote": going.losses.votes})
        # Logged first, so that the reason is redacted as the run was.
        journal.log(db, context.who, "delete", run.name + f" ({lost})" * bool(lost), reason, unfinished=True)
        deletion.delete_run(db, run)
        for path in going.files:
            leftovers.apply(leftovers.Rewrite(path, "", 0))
    purging.finish(store)
    return going


def _trusted_on(db: Connection, run: catalog.Run) -> list[str]:
    from evaldocket.reports.labels import Outputs
    from evaldocket.reports.trust import trust_in
    from evaldocket.rubrics.policy import trust_bars

    found = []
    for outputs in Outputs.each(db, Selection(db, Filter(), counting=True), by_option=True):
        if run.id in outputs.runs:
            bars = trust_bars(catalog.rubric_description(db, run.id), outputs.criterion.id)
            found += [each for each in outputs.graders(None) if run in trust_in(outputs, each, bars).runs]
    return sorted(set(found))


def purged(done: PurgeResult) -> str:
    said = f"Erased the text of {plural(done.outputs, 'output')}" + f", and of {counted(done.besides)}" * bool(
        done.besides
    )
    return f"{said}." + " Earlier backups, exports and packets still hold it." * bool(done.outputs or done.besides)
