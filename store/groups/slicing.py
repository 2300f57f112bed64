"""The slices that a store has, by name and by value."""

from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, select

from evaldocket.rubrics.filters import ANY, KEYS, NOTE, SLICE_PREFIX, WHERE, Filter, FilterError, Term
from evaldocket.store.models import outputs, slices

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


def is_expression(db: Connection, term: Term) -> bool:
    return (term.key or "").lower() == WHERE and WHERE not in map(str.lower, slice_names(db))


def searches_notes(db: Connection, term: Term) -> bool:
    return (term.key or "").lower() == NOTE and NOTE not in map(str.lower, slice_names(db))


def in_slice(name: str, value: str) -> Select[Any]:
    named = select(slices.c.output_id).where(slices.c.name == name)
    if value != ANY:
        return named.where(slices.c.value == value)
    having = outputs.alias()  # The index has each value's outputs in order, but all of them would need a sort.
    return select(having.c.id).where(named.where(slices.c.output_id == having.c.id).exists())


def unknown_values(db: Connection, chosen: Filter) -> list[str]:
    """A sentence for each slice value that is asked for and no output has. It is no error: a run may lack one."""
    said = []
    for term in (each for each in chosen.terms if not searches_notes(db, each)):
        if term.key is not None and term.key not in KEYS and not term.negated and not is_expression(db, term):
            name = find_slice(db, term.key.removeprefix(SLICE_PREFIX), KEYS)
            if db.scalar(in_slice(name, term.value).limit(1)) is None:
                known = db.scalars(select(slices.c.value).where(slices.c.name == name).distinct().limit(1000))
                folded = {value.casefold(): value for value in sorted(known)}
                close = get_close_matches(term.value.casefold(), folded, 1)
                some = ", ".join([*folded.values()][:_VALUES_OFFERED]) + ", …" * (len(folded) > _VALUES_OFFERED)
                hint = f"Did you mean {Term(term.key, folded[close[0]])}?" if close else f"The slice has: {some}."
                said.append(f"No output has {term}. {hint}")
    return said
