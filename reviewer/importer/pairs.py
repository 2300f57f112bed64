"""A run of pairs, from two runs' outputs for the same inputs."""

from collections.abc import Iterator
from pathlib import Path

from evaldocket.context import Context
from evaldocket.importer.importer import import_records
from evaldocket.results import Result
from evaldocket.rubrics.criteria import Criterion, name_key, pair_criterion
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.kinds import PAIR
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.wording import plural
from evaldocket.store import catalog, grades
from evaldocket.store.database import Store
from evaldocket.store.queries import cases, samples


class PairResult(Result):
    """A new run of pairs, and the two runs that it was made from."""

    run: str
    criterion: str
    a: str
    b: str
    pairs: int


def pair(context: Context, a: str, b: str, run: str, criterion: str | None, rubric: Path | None) -> PairResult:
    store = context.store
    with store.read() as db:
        first, second = catalog.find_run(db, a), catalog.find_run(db, b)
        catalog.refuse_streams(db, run)
        if first == second:
            raise DocketError(f'Both runs are "{a}". Name two.')
        found, stored = samples.answered_in_both(db, first.id, second.id), list(catalog.all_criteria(db).values())
        if any(each.name == run and not samples.only_pairs(db, each.id) for each in catalog.list_runs(db)):
            raise DocketError(f'The run "{run}" holds other outputs. Give the pairs a name of their own with --run.')
    asked = _question(context.rubric(rubric).criteria if rubric else stored[::-1], criterion, rubric)
    if not found.pairs:
        raise DocketError(
            f'"{a}" and "{b}" have no answered input in common. `evaldocket run --from-run` gives a system the same.'
        )
    for name, left in zip((a, b), found.left_out, strict=True):
        if left:
            context.warn(
                f'Left out {plural(left, "output")} of "{name}": unanswered, a repeat, or with no counterpart.'
            )
    with store.write() as db:
        grades.set_criteria(db, catalog.add_run(db, run, None), [asked], [], {})
    import_records(store, _records(store, found.pairs, a, b), run)
    return PairResult(run=run, criterion=asked.id, a=a, b=b, pairs=len(found.pairs))


def _question(known: list[Criterion] | tuple[Criterion, ...], name: str | None, rubric: Path | None) -> Criterion:
    named = [each for each in known if name is None or name_key(each.id) == name_key(name)]
    if pairs := [each for each in named if each.kind == PAIR and each.question]:
        return pairs[0]
    if rubric or (name and named):
        raise DocketError(f"{rubric or 'The store'} has no pair named {name or 'here'}. Give a criterion `kind: pair`.")
    return pair_criterion(name or "better")


def _records(store: Store, pairs: list[tuple[int, int]], a: str, b: str) -> Iterator[Record]:
    for start in range(0, len(pairs), 50):
        some = pairs[start : start + 50]
        with store.read() as db:
            records = cases.records_of(db, [n for both in some for n in both])
        for one, other in ((records[m], records[n]) for m, n in some):
            versus = {"output": other.output, "runs": {"a": a, "b": b}}
            # A slice that differs, such as the model, would tell the reviewer whose output is whose.
            slices = dict(one.all_slices().items() & other.all_slices().items())
            hidden = {name: value for name, value in one.hidden.items() if name in slices}
            shared = {name: value for name, value in slices.items() if name not in hidden}
            yield Record(
                one.input, one.output, id=one.id, origin=one.origin, slices=shared, hidden=hidden, versus=versus
            )


def paired(made: PairResult) -> str:
    sides = f"a is {made.a}, and b is {made.b}"
    return f"{made.run} has {plural(made.pairs, 'pair')}: {sides}. Review them, then see `evaldocket agreement`."
