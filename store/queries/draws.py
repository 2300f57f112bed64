"""What a watch's grader draws its sample from, and the labelled cases that it is checked on."""

from collections import Counter
from collections.abc import Collection
from itertools import chain, groupby, islice, zip_longest

from sqlalchemy import Connection, Select, func, select

from evaldocket.rubrics.criteria import Criterion
from evaldocket.rubrics.values import unpack
from evaldocket.store.models import grades, outputs, run_criteria, runs, tasks
from evaldocket.store.queries.selection import DECIDED, contradicts
from evaldocket.store.splits import SEALED

CHANCE = "sampled"  # Among a grade's extras: the chance that its output had of being drawn.


def _ungraded(stream: str, criterion_id: int, grader: str) -> Select[int]:
    """The stream's sound outputs that are asked this question, and lack this grade."""
    days = select(runs.c.id).join(run_criteria).where(runs.c.stream == stream)
    days = days.where(run_criteria.c.criterion_id == criterion_id, run_criteria.c.current)
    graded = select(grades.c.grader).where(grades.c.output_id == outputs.c.id, grades.c.criterion_id == criterion_id)
    rows = select(outputs.c.id).where(outputs.c.sound, outputs.c.purged.is_(None), (outputs.c.run_id + 0).in_(days))
    return rows.where(~graded.where(grades.c.grader == grader).exists())


def ids_after(
    db: Connection, stream: str, criterion_id: int, grader: str, after: int, most: int | None = None
) -> list[int]:
    return list(db.scalars(_ungraded(stream, criterion_id, grader).where(outputs.c.id > after).limit(most)))


def ungraded(
    db: Connection, stream: str, criterion_id: int, grader: str, among: Collection[int]
) -> dict[int, tuple[int, bytes]]:
    """Each with its run and its content's digest."""
    rows = _ungraded(stream, criterion_id, grader).add_columns(outputs.c.run_id, outputs.c.content)
    return {n: (run_id, content) for n, run_id, content in db.execute(rows.where(outputs.c.id.in_(among)))}


def arrived(db: Connection, day: str, since: float) -> tuple[int, float | None]:
    """How many sound outputs a day has from this time on, and the time of the first."""
    rows = select(func.count(), func.min(outputs.c.moment)).select_from(outputs.join(runs))
    count, first = db.execute(rows.where(runs.c.name == day, outputs.c.sound, outputs.c.moment >= since)).one()
    return count, first


def verdicts(db: Connection, criterion_id: int, grader: str) -> Counter[str]:
    its = (grades.c.criterion_id == criterion_id, grades.c.grader == grader)
    return Counter(
        dict(db.execute(select(grades.c.verdict, func.count()).where(*its).group_by(grades.c.verdict)).all())
    )


def graded_rightly(db: Connection, criterion_id: int, criterion: Criterion, grader: str, most: int) -> dict[int, str]:
    """The oldest outputs whose label the grader matched, with that label. Labels take turns. None is sealed."""
    same = (grades.c.output_id == tasks.c.output_id) & (grades.c.criterion_id == tasks.c.criterion_id)
    rows = select(tasks.c.output_id, tasks.c.label).select_from(tasks.join(grades, same))
    rows = rows.join(outputs, outputs.c.id == tasks.c.output_id).where(tasks.c.label.is_not(None))
    rows = rows.where(tasks.c.criterion_id == criterion_id, grades.c.grader == grader, DECIDED)
    rows = rows.where(~contradicts({criterion_id: criterion}), outputs.c.purged.is_(None))
    rows = rows.where(outputs.c.split.is_(None) | outputs.c.split.not_in(SEALED))
    found = db.execute(rows.order_by(tasks.c.label, tasks.c.output_id))
    in_turn = chain.from_iterable(zip_longest(*(list(own) for _, own in groupby(found, lambda row: row.label))))
    return {row.output_id: row.label for row in islice(filter(None, in_turn), most)}


def chances(db: Connection, criterion_id: int, grader: str, first: int, last: int) -> dict[int, float]:
    """Of the outputs between two ids that a watch drew for this grader."""
    its = (grades.c.criterion_id == criterion_id, grades.c.grader == grader, grades.c.extras.is_not(None))
    rows = db.execute(select(grades.c.output_id, grades.c.extras).where(*its, grades.c.output_id.between(first, last)))
    found = ((n, unpack(extras).get(CHANCE)) for n, extras in rows if CHANCE.encode() in extras)
    return {n: chance for n, chance in found if isinstance(chance, int | float) and 0 < chance <= 1}
