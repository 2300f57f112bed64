"""One criterion's labels, grades and votes as columns, and what each reviewer has done."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Select, case, delete, insert, select, text

from evaldocket.rubrics.criteria import ABSTAIN, ERROR, score_of
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import SLICE_PREFIX
from evaldocket.rubrics.kinds import number_in
from evaldocket.rubrics.record import ORIGINS
from evaldocket.rubrics.values import Json, unpack
from evaldocket.store import journal
from evaldocket.store.arrays import Ints, Packed, columns_of, grouped
from evaldocket.store.database import Store
from evaldocket.store.labels import COUNTED, RULE, RULING, UNRULE, rulings_that_stand, settle
from evaldocket.store.models import (
    TOUCHED,
    answers,
    aside,
    findings,
    grades,
    holds,
    imports,
    outputs,
    picked,
    runs,
    slices,
    strata,
    tags,
    tasks,
    votes,
)
from evaldocket.store.names import find_slice, in_slice, slice_names
from evaldocket.store.queries.counts import BUILT_IN_SLICES, open_imports
from evaldocket.store.queries.scores import Reach, among
from evaldocket.store.queries.selection import Selection
from evaldocket.store.splits import HOLDOUT
from evaldocket.store.votes import CAST, DEFER, PRACTICE, VOTE

# One criterion's labels, grades and votes as columns, and the members of slices. The arithmetic is done elsewhere.

_PROBE = 200
DIFFICULTIES = ("clear", "boundary", "adversarial")


class Stratum(NamedTuple):
    run_id: int
    import_id: int
    inherited: bool
    verdicts: dict[str, str]  # By grader.
    is_open: bool  # A watch may still add to it.


@dataclass
class Columns:
    """The arrays have an item for each output, in sampling order."""

    ids: Ints
    run_ids: Ints
    families: Ints
    stratum_ids: Ints  # 0 where the output is never asked the question.
    strata: dict[int, Stratum]
    answered: dict[tuple[str | None, str | None], Ints]  # Outputs by label and basis. No label: passed over.
    other_grades: dict[tuple[str, str], Ints]  # By grader and verdict, the outputs that are in no stratum.
    votes: dict[tuple[str, str], Ints]  # By reviewer and verdict.
    picked: Ints  # Outputs that were labelled because of a tag, or while their day was still open.
    packed: Ints  # Outputs that have gone into a packet, or were stepped over by one.


def columns(db: Connection, criterion_id: int, reach: Reach) -> Columns | None:
    """None where none of these outputs has a task for the criterion."""
    ids, run_ids, families, stratum_ids = _in_sampling_order(reach.packed(db, criterion_id), reach)
    if not len(ids):
        return None
    mine = (tasks.c.criterion_id == criterion_id, reach.spans(tasks.c.output_id))
    said = select(tasks.c.label, tasks.c.basis, tasks.c.output_id).where(*mine, text(TOUCHED))
    same = (grades.c.output_id == tasks.c.output_id) & (grades.c.criterion_id == criterion_id)
    graded = select(grades.c.grader, grades.c.verdict, tasks.c.output_id).select_from(tasks.join(grades, same))
    cast = select(answers.c.reviewer, answers.c.verdict, answers.c.output_id).where(CAST, COUNTED)
    cast = cast.where(answers.c.criterion_id == criterion_id, reach.spans(answers.c.output_id))
    pools = select(strata).where(strata.c.criterion_id == criterion_id)
    found = db.execute(pools.where(strata.c.run_id.between(int(run_ids.min()), int(run_ids.max()))))
    by_tag, growing = select(picked.c.output_id).where(picked.c.criterion_id == criterion_id), open_imports(db)
    return Columns(
        *(ids, run_ids, families, stratum_ids),
        {
            row.id: Stratum(row.run_id, row.import_id, row.inherited, dict(unpack(row.kind)), row.import_id in growing)
            for row in found
        },
        among(grouped(db, said), ids),
        {} if stratum_ids.all() else among(grouped(db, graded.where(*mine, tasks.c.stratum_id.is_(None))), ids),
        among(grouped(db, cast), ids),
        np.fromiter([*db.scalars(by_tag), *_labelled_early(db, criterion_id, reach)], int),
        columns_of(db, select(holds.c.output_id).where(holds.c.criterion_id == criterion_id))[0],
    )


def _labelled_early(db: Connection, criterion_id: int, reach: Reach) -> list[int]:
    """Before the queue served their day, so that somebody must have picked them."""
    if db.scalar(select(imports.c.id).where(imports.c.open_until.is_not(None)).limit(1)) is None:
        return []
    early = select(votes.c.output_id).select_from(votes.join(outputs).join(imports))
    early = early.where(votes.c.act.in_([VOTE, DEFER, RULE]), votes.c.time < imports.c.open_until)
    return list(db.scalars(early.where(votes.c.criterion_id == criterion_id, reach.spans(votes.c.output_id))))


def _in_sampling_order(packed: Packed, reach: Reach) -> list[Ints]:
    rows = reach.rows_in(ids := packed.pop("ids"))
    order = np.argsort(packed.pop("positions")[rows], kind="stable").astype(np.int32)  # It merges the blocks.
    rest = (packed.pop(name, narrow=name != "families") for name in ("run_ids", "families", "stratum_ids"))
    return [ids[rows][order], *(column[rows][order] for column in rest)]


def scores(db: Connection, criterion_id: int, grader: str, *, numeric: bool) -> dict[int, float]:
    """A grader's scores on the outputs that have a label. For a `numeric` criterion, those are its verdicts."""
    same = (grades.c.output_id == tasks.c.output_id) & (grades.c.criterion_id == tasks.c.criterion_id)
    rows = select(grades).select_from(tasks.join(grades, same))
    rows = rows.where(tasks.c.label.is_not(None), tasks.c.criterion_id == criterion_id, grades.c.grader == grader)

    def read(rows: Select[Any]) -> dict[int, float]:
        found = (
            (row.output_id, number_in(row.verdict) if numeric else score_of(row.written, _extra(row.extras, "score")))
            for row in db.execute(rows)
        )
        return {n: score for n, score in found if score is not None}

    # Most graders give none, which a few of their grades show. Ones and zeros alone are verdicts.
    return read(rows) if numeric or set(read(rows.limit(_PROBE)).values()) - {0, 1} else {}


def all_scores(db: Connection, criterion_id: int, grader: str, among: Ints, *, numeric: bool) -> dict[float, Ints]:
    """By score, the outputs to which a grader gave it. Others that lie between those of `among` are listed too."""
    its = (grades.c.criterion_id == criterion_id, grades.c.grader == grader, grades.c.written != ERROR)
    rows = select(grades.c.written, grades.c.extras).where(
        *its, grades.c.output_id.between(int(among.min()), int(among.max()))
    )
    first = {score_of(written, _extra(extras, "score")) for written, extras in db.execute(rows.limit(_PROBE))}
    if not (numeric or first - {None, 0, 1}):  # As in `scores`.
        return {}
    found, known = defaultdict[float, list[int]](list), dict[tuple[str, bytes | None], float | None]()
    for written, extras, output_id in db.execute(rows.add_columns(grades.c.output_id)):
        if (written, extras) not in known:
            known[written, extras] = score_of(written, _extra(extras, "score"))
        if (score := known[written, extras]) is not None:
            found[score].append(output_id)
    return {score: np.array(ids) for score, ids in found.items()}


def _extra(extras: bytes | None, name: str) -> Json:
    return unpack(extras).get(name) if extras and name.encode() in extras else None


def verdicts(db: Connection, criterion_id: int) -> dict[tuple[str, str], Ints]:
    """Outputs by grader and verdict."""
    rows = select(grades.c.grader, grades.c.verdict, grades.c.output_id)
    return grouped(db, rows.where(grades.c.criterion_id == criterion_id))


def longer_sides(db: Connection) -> dict[str, Ints]:
    return grouped(db, select(outputs.c.longer, outputs.c.id).where(outputs.c.longer.is_not(None)))


def in_both_orders(db: Connection, criterion_id: int) -> dict[str, dict[int, float]]:
    """By grader and output, 1 where its two answers to a pair differed and 0 where they agreed."""
    found: dict[str, dict[int, float]] = defaultdict(dict)
    for row in db.execute(select(grades).where(grades.c.criterion_id == criterion_id, grades.c.extras.is_not(None))):
        if isinstance(orders := _extra(row.extras, "orders"), list) and not {ABSTAIN, ERROR} & set(map(str, orders)):
            found[row.grader][row.output_id] = len(set(map(str, orders))) > 1
    return found


def in_holdout(db: Connection) -> Ints | None:
    """Its outputs; None where the store has not been split."""
    if db.scalar(select(outputs.c.id).where(outputs.c.split.is_not(None)).limit(1)) is None:
        return None
    return columns_of(db, select(outputs.c.id).where(outputs.c.split.is_not(None), outputs.c.split == HOLDOUT))[0]


def unsplit(db: Connection) -> Ints:
    return columns_of(db, select(outputs.c.id).where(outputs.c.split.is_(None)))[0]


def origins(db: Connection, first: int, last: int) -> list[str]:
    """Those of the outputs from one id to another."""
    return [
        origin
        for origin in ORIGINS
        if db.scalar(in_slice("origin", origin).where(slices.c.output_id.between(first, last)).limit(1))
    ]


def slice_members(db: Connection, name: str) -> tuple[str, dict[str, Ints]]:
    """A slice's name as the store spells it, and the outputs with each value. One may have several codes or tags."""
    built_in = {
        "run": select(runs.c.name, outputs.c.id).select_from(runs.join(outputs)),
        "code": select(findings.c.code, findings.c.output_id),
        "tag": select(tags.c.tag, tags.c.output_id),
        "split": select(outputs.c.split, outputs.c.id).where(outputs.c.split.is_not(None)),
    }
    if name in built_in:
        return name, grouped(db, built_in[name])
    name = find_slice(db, name.removeprefix(SLICE_PREFIX), BUILT_IN_SLICES)
    return SLICE_PREFIX * (name in built_in) + name, grouped(
        db, select(slices.c.value, slices.c.output_id).where(slices.c.name == name)
    )


def by_difficulty(db: Connection) -> dict[str, dict[str, Ints]]:
    """The clear, boundary and adversarial outputs, under each slice that has such values and under `tag`."""
    spelled = [spell(word) for word in DIFFICULTIES for spell in (str.lower, str.title, str.upper)]
    rows = select(slices.c.name, slices.c.value, slices.c.output_id).where(slices.c.name.in_(slice_names(db)))
    found: dict[str, dict[str, Ints]] = defaultdict(dict)
    for (name, value), ids in grouped(db, rows.where(slices.c.value.in_(spelled))).items():
        found[name][value] = ids
    tagged = grouped(db, select(tags.c.tag, tags.c.output_id).where(tags.c.tag.in_(DIFFICULTIES)))
    return found | ({"tag": tagged} if tagged else {})


class Ballot(NamedTuple):
    output_id: int
    criterion_id: int
    family_id: int
    reviewer: str
    verdict: str
    seconds: float | None
    ruling: str | None
    practice: bool


def ballots(db: Connection, selection: Selection) -> Iterator[Ballot]:
    """Current votes, those set aside included, and then practice votes."""
    same = (tasks.c.output_id == votes.c.output_id) & (tasks.c.criterion_id == votes.c.criterion_id)
    facts = (votes.c.output_id, votes.c.criterion_id, outputs.c.family_id, votes.c.reviewer, votes.c.verdict)
    rows = select(*facts, votes.c.seconds, case((tasks.c.basis == RULING, tasks.c.label)), votes.c.act == PRACTICE)
    rows = rows.select_from(votes.join(outputs).join(tasks, same)).where(*selection.holds(votes.c.output_id))
    if selection.criterion_ids is not None:
        rows = rows.where(votes.c.criterion_id.in_(selection.criterion_ids))
    yield from map(Ballot._make, db.execute(rows.join(answers, answers.c.vote_id == votes.c.id).where(CAST)))
    yield from map(Ballot._make, db.execute(rows.where(votes.c.act == PRACTICE, votes.c.verdict.is_not(None))))


def adjudicators(db: Connection) -> dict[tuple[int, int], str]:
    """By output and criterion, who made the ruling that is in force."""
    rows = select(votes.c.id, votes.c.act, votes.c.about_id, votes.c.output_id, votes.c.criterion_id, votes.c.reviewer)
    history = {row.id: row for row in db.execute(rows.where(votes.c.act.in_([RULE, UNRULE])).order_by(votes.c.id))}
    standing = (history[n] for n in rulings_that_stand((row.id, row.act, row.about_id) for row in history.values()))
    return {(row.output_id, row.criterion_id): row.reviewer for row in standing}


def those_aside(db: Connection) -> set[str]:
    return set(db.scalars(select(aside.c.reviewer)))


def set_aside(store: Store, who: str, reviewer: str, reason: str, *, restore: bool = False) -> int:
    """Returns how many outputs they voted on. If it is interrupted, running it again finishes it."""
    with store.write() as db:
        voted = list(db.scalars(select(answers.c.output_id).where(answers.c.reviewer == reviewer).distinct()))
        if not voted and reviewer not in those_aside(db):
            raise DocketError(f'Nobody named "{reviewer}" has voted. `evaldocket reviewers` lists those who have.')
        db.execute(delete(aside).where(aside.c.reviewer == reviewer))
        if not restore:
            db.execute(insert(aside), {"reviewer": reviewer})
    for start in range(0, len(voted), 1000):
        with store.batch() as db:
            settle(db, voted[start : start + 1000])
    with store.write() as db:
        journal.log(db, who, "restore votes" if restore else "set aside", reviewer, reason)
    return len(voted)
