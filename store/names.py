"""The graders, codes, reviewers and slices that a filter may name."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, select, union

from evaldocket.rubrics.filters import ANY, BY, KEYS, SAVED, SLICE_PREFIX, YIELDING, Filter, FilterError, Term
from evaldocket.rubrics.values import unpack
from evaldocket.store.models import (
    answers,
    findings,
    grades,
    notes,
    outputs,
    packets,
    properties,
    readings,
    rubrics,
    saved_filters,
    slices,
    strata,
    tags,
)

# The graders and codes that a filter may name. An unknown one is an error, since it would silently match nothing.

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


_VALUES_OFFERED = 8


def slice_names(db: Connection) -> list[str]:
    return sorted(_hopped(db, slices.c.name))


def values_of(db: Connection, name: str, most: int) -> list[str]:
    return list(islice(_hopped(db, slices.c.value, slices.c.name == name), most))


def _hopped(db: Connection, column: ColumnElement[str], *conditions: ColumnElement[bool]) -> Iterator[str]:
    """Hops from value to value along the index, so that the number of outputs does not matter."""
    lowest = select(func.min(column)).where(*conditions)
    value = db.scalar(lowest)
    while value is not None:
        yield value
        value = db.scalar(lowest.where(column > value))


def find_slice(db: Connection, name: str, others: tuple[str, ...]) -> str:
    known = slice_names(db)
    if found := [each for each in known if each == name] or [each for each in known if each.lower() == name.lower()]:
        return found[0]
    choices = list(dict.fromkeys([*others, *known]))
    close = get_close_matches(name, choices, 1)
    hint = f'Did you mean "{close[0]}"?' if close else f"Use one of: {', '.join(choices[:40])}."
    raise FilterError(f'There is no slice "{name}". {hint}')


def own_key(db: Connection, term: Term) -> str | None:
    """Where it has one of the keys that give way to a slice of the same name, and the store has no such slice."""
    key = (term.key or "").lower()
    return key if key in YIELDING and key not in map(str.lower, slice_names(db)) else None


def saved(db: Connection) -> dict[str, str]:
    return dict(db.execute(select(saved_filters.c.name, saved_filters.c.filter).order_by(saved_filters.c.name)).all())


def parse_filter(db: Connection, text: str, me: Callable[[], str] | None) -> Filter:
    """With each saved filter written out, so that what it gives away is known. Without `me`, by:me stays as it is."""
    terms: list[Term] = []
    for term in Filter.parse(text).terms:
        if own_key(db, term) == SAVED:
            terms += _written_out(db, term)
        else:
            terms.append(term)
    return Filter(
        tuple(
            replace(term, value=me()) if me and term.value.lower() == "me" and own_key(db, term) == BY else term
            for term in terms
        )
    )


def _written_out(db: Connection, term: Term) -> list[Term]:
    if (text := (known := saved(db)).get(term.value.lower())) is None:
        hint = _offer(term.value, known) if known else "In the app, `save filter` in the palette names one."
        raise FilterError(f'There is no saved filter "{term.value}". {hint}')
    terms = Filter.parse(text).terms
    if term.negated and len(terms) > 1:
        raise FilterError(f'"{term}" cannot be negated, since it has several words: {text}. Negate one of those.')
    return [replace(each, negated=each.negated != term.negated) for each in terms]


def voted_by(db: Connection, name: str) -> Select[Any]:
    voted = select(answers.c.output_id).where(answers.c.verdict.is_not(None))
    return voted if name == ANY else voted.where(answers.c.reviewer == reviewer_meant(db, name))


def in_slice(name: str, value: str) -> Select[Any]:
    named = select(slices.c.output_id).where(slices.c.name == name)
    if value != ANY:
        return named.where(slices.c.value == value)
    having = outputs.alias()  # The index has each value's outputs in order, but all of them would need a sort.
    return select(having.c.id).where(named.where(slices.c.output_id == having.c.id).exists())


def unknown_values(db: Connection, chosen: Filter) -> list[str]:
    """A sentence for each slice value that is asked for and no output has. It is no error: a run may lack one."""
    said = []
    for term in chosen.terms:
        if own_key(db, term) == BY and term.value != ANY and reviewer_meant(db, term.value) not in reviewers(db):
            said.append(f'"{term.value}" has not reviewed here. {_offer(term.value, reviewers(db))}')
        if term.key is not None and term.key not in KEYS and not term.negated and not own_key(db, term):
            name = find_slice(db, term.key.removeprefix(SLICE_PREFIX), KEYS)
            if db.scalar(in_slice(name, term.value).limit(1)) is None:
                known = db.scalars(select(slices.c.value).where(slices.c.name == name).distinct().limit(1000))
                folded = {value.casefold(): value for value in sorted(known)}
                close = get_close_matches(term.value.casefold(), folded, 1)
                some = ", ".join([*folded.values()][:_VALUES_OFFERED]) + ", …" * (len(folded) > _VALUES_OFFERED)
                hint = f"Did you mean {Term(term.key, folded[close[0]])}?" if close else f"The slice has: {some}."
                said.append(f"No output has {term}. {hint}")
    return said
