"""The rates that need no gold, for comparing runs: each field's nulls, empties and absences, and each enum's shares."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from evaldocket.reports.frame import Frame, Measure
from evaldocket.rubrics.filters import ANY, Filter, Term
from evaldocket.rubrics.shapes import ABSENCES, EXTRA, KEY, VALUE, against, is_ignored, marks_in, parent_of, usual_keys
from evaldocket.store.database import Connection
from evaldocket.store.queries import scores

SHARE, EXTRA_KEYS = "share", (EXTRA, "extra fields")
_KINDS = (*ABSENCES, EXTRA, VALUE)
_PARSED = Filter().plus("is", "json")


def field_measures(db: Connection, frames: Sequence[Frame], ignored: Collection[str]) -> list[list[Measure]]:
    """For each frame, those that any of them has an output for. The first one's usual keys stand in for a schema."""
    shaped = [scores.shapes_of(db, frame.facts) for frame in frames]
    sizes = [
        dict(zip(texts, np.bincount(index, minlength=len(texts)).tolist(), strict=True)) for texts, index in shaped
    ]
    has_schema = frames[0].has_schema
    usual = frozenset() if has_schema else usual_keys({shape: n for shape, n in sizes[0].items() if shape})
    if not (has_schema or usual):
        return [[] for _ in frames]
    having = [defaultdict[str, list[int]](list) for _ in frames]
    for (texts, _), found in zip(shaped, having, strict=True):
        for place, shape in enumerate(texts):
            for mark in against(shape, usual):
                found[mark].append(place)
    marks = sorted(
        (_KINDS.index(kind), kind, name, mark)
        for mark in set().union(*having)
        for kind, _, name in [mark.partition(" ")]
        if kind in _KINDS and (name or kind == EXTRA) and not is_ignored(name.partition("=")[0], ignored)
    )
    measures = []
    for frame, (texts, index), found, counts in zip(frames, shaped, having, sizes, strict=True):
        parsed, own = np.array(list(map(bool, texts)), bool)[index], []
        for _, kind, name, mark in marks:
            (has := np.zeros(len(texts), bool))[found[mark]] = True
            over = parsed
            if kind == VALUE:  # Or a field that turned null would move every share too.
                of_enum = (each for other, each in found.items() if other.startswith(mark.partition("=")[0] + "="))
                over = np.isin(index, [place for each in of_enum for place in each])
            key = EXTRA_KEYS if kind == EXTRA else (SHARE if kind == VALUE else kind, name)
            bad = Term(kind, name or (ANY if has_schema else _commonest_extra(counts, usual)))
            own.append(replace(frame.measure(*key, has[index], over, _PARSED, bad), of_failures=True))
        measures.append(own)
    return measures


def _commonest_extra(shapes: dict[str, int], usual: frozenset[str]) -> str:
    """`extra:*` would go by the run's own usual keys, and not the baseline's."""
    counts, parents = defaultdict[str, int](int), {"", *map(parent_of, usual)}
    for shape, count in shapes.items():
        for kind, _, place in (mark.partition(" ") for mark in marks_in(shape)):
            if kind == KEY and place not in usual and parent_of(place) in parents:
                counts[place] += count
    return max(sorted(counts), key=counts.__getitem__, default=ANY)
