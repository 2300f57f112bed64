"""The graders and codes that a filter may name. An unknown one is an error, since it would silently match nothing."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from sqlalchemy import Connection, select, union

from evaldocket.rubrics.filters import ANY, FilterError
from evaldocket.rubrics.values import unpack
from evaldocket.store.models import (
    answers,
    findings,
    grades,
    notes,
    packets,
    properties,
    readings,
    rubrics,
    strata,
    tags,
)

_OFFERED = 20


def graders(db: Connection, run_id: int | None = None, criterion_id: int | None = None) -> list[str]:
    """Read from the strata, which are few, so it lacks a grader that has only graded outputs which did not parse."""
    only = (strata.c.run_id == run_id, strata.c.criterion_id == criterion_id, strata.c.size > 0) if run_id else ()
    kinds = db.scalars(select(strata.c.kind).where(strata.c.criterion_id.is_not(None), *only).distinct())
    return sorted({grader for kind in kinds for grader, _ in unpack(kind)})


def reviewers(db: Connection) -> list[str]:
    """All who have voted, written, tagged or been sent a packet."""
    named = union(*(select(table.c.reviewer) for table in (answers, notes, tags, readings, packets)))
    return sorted(db.scalars(named))


def reviewer_meant(db: Connection, name: str) -> str:
    """As the store spells it, where that differs only in case."""
    if db.scalar(select(answers.c.reviewer).where(answers.c.reviewer == name).limit(1)):
        return name
    known = reviewers(db)
    return name if name in known else next((each for each in known if each.casefold() == name.casefold()), name)


def versions_of(name: str, known: Iterable[str]) -> list[str]:
    return [each for each in known if each.rpartition("@")[0] == name]


def find_graders(db: Connection, name: str) -> list[str]:
    """The grader of just this name, so that a figure's filter never pools versions; without one, all its versions."""
    if found := graders_meant(name, graders(db)):
        return found
    known = sorted(db.scalars(select(grades.c.grader).distinct()))  # This reads every grade, so it comes last.
    if found := graders_meant(name, known):
        return found
    if not known:
        raise FilterError(f'There is no grader "{name}": nothing is graded yet. Run `evaldocket grade` first.')
    bare = dict.fromkeys(each.rpartition("@")[0] or each for each in known)
    raise FilterError(f'There is no grader "{name}". {_offer(name, known if "@" in name else bare)}')


def require_code(db: Connection, code: str) -> None:
    """A code that no output has is fine, if a check could have found it."""
    spellings = {code, code.upper()}
    if code == ANY or db.scalar(select(findings.c.code).where(findings.c.code.in_(spellings)).limit(1)):
        return
    from evaldocket.rubrics.checks.layers import BUILT_IN  # Only now, since it loads the checks' engines.

    written = [rule for body in db.scalars(select(rubrics.c.body)) for rule in unpack(body).get("properties") or ()]
    rules = [*written, *map(unpack, db.scalars(select(properties.c.body)))]
    known = dict.fromkeys([*(str(rule["code"]).strip() for rule in rules), *BUILT_IN])
    if not spellings & known.keys():
        raise FilterError(f'There is no code "{code}", built in or in a stored rubric. {_offer(code, known)}')


def graders_meant(name: str, known: Collection[str]) -> list[str]:
    return [name] if name in known else list(known) if name == ANY else versions_of(name, known)


def _offer(name: str, known: Iterable[str]) -> str:
    folded = {each.casefold(): each for each in known}
    if close := get_close_matches(name[:100].casefold(), folded, 3):
        return "Did you mean " + " or ".join(f'"{folded[each]}"' for each in close) + "?"
    return f"Use one of: {', '.join([*folded.values()][:_OFFERED])}{', …' * (len(folded) > _OFFERED)}."
