"""Turning a tag into a criterion: in the rubric's file, in the runs, and as labels on the tagged outputs."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from evaldocket.desk.files import replacing
from evaldocket.desk.setting import Desk
from evaldocket.importing.rechecking import recheck
from evaldocket.rubrics.contract.criteria import FAIL, PASS, name_key
from evaldocket.rubrics.contract.editing import with_criteria
from evaldocket.rubrics.contract.kinds import CHOICE
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json
from evaldocket.rubrics.wording import plural
from evaldocket.store.answers import picked
from evaldocket.store.engine.database import Connection
from evaldocket.store.groups import catalog
from evaldocket.store.queries import noted
from evaldocket.store.queries.selection import Selection

_NEW = '# What "right" means for these outputs. Name it with --rubric when you import more.\nname: my-rubric\n'


@dataclass(frozen=True)
class Promoted:
    runs: list[str]
    labels: int
    remarks: list[str]


def promote(desk: Desk, chosen: Filter, tag: str, question: str, path: Path) -> Promoted:
    """The criterion has the tag's name, and `question` is one whose "no" is the failure. Doing it again is safe."""
    if not (question := question.strip()):
        raise DocketError("Write the question, so that a good output passes it.")
    rubric = desk.rubric(path) if path.exists() else None
    with desk.store.read() as db:
        ids = noted.tagged(db, Selection(db, chosen), tag)
        named = {n: run for n, (run, _) in noted.names(db, ids).items()}
        every = [run for run in catalog.list_runs(db) if run.name in set(named.values())]
        runs = [run for run in every if run.rubric_digest in (None, rubric and rubric.digest)]
        if not runs:
            raise DocketError(_why_not(every[0], path) if every else f'No output here has the tag "{tag}".')
        entries = [] if rubric else _in_use(db, runs)
    known = {name_key(each.id): each.question for each in rubric.criteria} if rubric else {}
    known |= {name_key(each["id"]): "" for each in entries}
    if name_key(tag) not in known:
        entries.append({"id": tag, "question": question, "options": [PASS, FAIL]})
        text = with_criteria(path.read_bytes().decode("utf-8") if rubric else _NEW, entries)
        with replacing(path) as partial:
            partial.write_bytes(text.encode("utf-8", "backslashreplace"))
            desk.rubric(partial)  # A file that would not load never takes the rubric's place.
    elif known[name_key(tag)] != question:
        raise DocketError(f'There is a criterion "{tag}" already. Give the tag another name first.')
    heard, labels, left = len(desk.warnings), 0, 0
    for run in runs[::-1]:
        list(recheck(desk, path, run.name))
        own = [n for n in ids if named[n] == run.name]
        count = _label(desk, run, tag, own)
        labels, left = labels + count, left + len(own) - count
    remarks = [f"{run.name} has another rubric, and was left as it is." for run in every if run not in runs]
    remarks += [f"{plural(left, 'tagged output')} failed an earlier check, and so got no label."] * bool(left)
    return Promoted([run.name for run in runs], labels, [*remarks, *dict.fromkeys(desk.warnings[heard:])])


def _why_not(run: catalog.Run, path: Path) -> str:
    has = f'The run "{run.name}" has the rubric "{run.rubric_name}"'
    if not path.exists():
        return f"{has}, and there is no {path}. Name that rubric's file."
    apply = f"evaldocket recheck --rubric {shlex.quote(str(path))} --run {shlex.quote(run.name)}"
    return f"{has}, which {path} differs from. Name its file, or first run `{apply}`."


def _in_use(db: Connection, runs: list[catalog.Run]) -> list[dict[str, Json]]:
    """The choices that a log brought, with grades or votes. A first rubric adopts them, or they would not be asked."""
    found = {}
    for run in runs:
        for held in catalog.criteria_of(db, run.id):
            each = held.criterion
            used = held.lead or noted.has_votes(db, held.id)
            if held.asked and used and each.kind == CHOICE and len(each.options) > 1:
                asked = {"question": "What is your verdict?", "options": list(each.options), "adopts": [each.id]}
                found[each.id] = {"id": each.id} | asked
    return list(found.values())


def _label(desk: Desk, run: catalog.Run, tag: str, output_ids: list[int]) -> int:
    with desk.store.read() as db:
        asked = catalog.criteria_of(db, run.id)
    held, count = next(each for each in asked if each.current and name_key(each.criterion.id) == name_key(tag)), 0
    if held.criterion.vote(FAIL) != FAIL:
        raise DocketError(f'The criterion "{tag}" has no option "{FAIL}". Give the tag another name first.')
    for start in range(0, len(output_ids), 200):
        with desk.store.batch() as db:
            count += picked.label(db, output_ids[start : start + 200], held.id, desk.who, FAIL)
    return count
