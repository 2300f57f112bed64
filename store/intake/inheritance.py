"""Finding the labels that an output inherits from an identical one in an earlier run."""

from collections import defaultdict

from sqlalchemy import Connection, select

from evaldocket.store.answers.labels import INHERITED
from evaldocket.store.groups import catalog
from evaldocket.store.models import criteria, outputs, tasks


def sources(db: Connection, output_ids: list[int]) -> dict[int, dict[int, int]]:
    """By output and then by criterion, the latest earlier output with a settled label of its own.

    Two traces may end on the same words, so their steps, contexts and second outputs must be equal too.
    """
    runs = {run.id: run for run in catalog.list_runs(db)}
    if len(runs) == 1:
        return {}
    mine = select(outputs.c.family_id, outputs.c.content).where(outputs.c.id.in_(output_ids))
    alike, earlier = mine.distinct().subquery(), outputs.alias()
    same = (earlier.c.family_id == alike.c.family_id) & (earlier.c.content == alike.c.content)
    labelled = select(
        *(earlier.c[name] for name in ("content", "evidence", "gold_key", "run_id", "id")),
        criteria.c.id,
        criteria.c.is_finding,
    )
    labelled = labelled.select_from(
        alike.join(earlier, same).join(tasks, tasks.c.output_id == earlier.c.id).join(criteria)
    )
    offers = defaultdict(list)
    own = (tasks.c.basis != INHERITED) | tasks.c.bequeathed.is_not(None)
    for content, evidence, *offer in db.execute(
        labelled.where(tasks.c.label.is_not(None), own, ~tasks.c.open).order_by(earlier.c.id)
    ):
        offers[content, evidence].append(offer)
    found: dict[int, dict[int, int]] = defaultdict(dict)
    heirs = mine.add_columns(outputs.c.evidence, outputs.c.gold_key, outputs.c.id, outputs.c.run_id)
    by_gold = {n for n, criterion in catalog.all_criteria(db).items() if "gold" in criterion.shows} if offers else ()
    for _, content, evidence, gold, output_id, run_id in db.execute(heirs) if offers else ():
        for other_gold, other_run, source_id, criterion_id, is_finding in offers.get((content, evidence), ()):
            if criterion_id in by_gold and other_gold != gold:
                continue
            # "The check is wrong" says nothing about a check that has since been mended.
            if other_run < run_id and (not is_finding or runs[other_run].checks_digest == runs[run_id].checks_digest):
                found[output_id][criterion_id] = source_id
    return found
