"""What tracing tools' exports share: finding their items, gathering a trace's parts, and reading its scores."""

import math
import pickle
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from evaldocket.formats.fields import JOINING
from evaldocket.formats.json_text import Scanner
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.spellings import moment
from evaldocket.formats.tools.common import MISSHAPEN, REMARKS, Item, Written, converted, not_from, verdict_of
from evaldocket.rubrics.criteria import ERROR
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import seconds_of
from evaldocket.rubrics.values import Json

PARTS = "parts"
_REPLACED = "Scores that a later one from the same source replaces"
_NO_VERDICT = "Annotations that were left out because they hold no verdict"


def items_in(source: Source, *levels: Collection[str]) -> Iterator[Item]:
    """The objects that lie under one of the keys of each level, in every document of the file and through any array."""

    def below(levels: tuple[Collection[str], ...]) -> Iterator[Item]:
        if scanner.peek() == "[":
            for _ in scanner.items():
                yield from below(levels)
        elif not levels:
            yield scanner.line, scanner.parsed()
        elif scanner.peek() == "n":  # A null in place of an empty list.
            scanner.skip()
        else:
            for key in scanner.members():
                if key in levels[0]:
                    yield from below(levels[1:])
                else:
                    scanner.skip()

    scanner = Scanner(source)
    try:
        while scanner.peek():
            yield from below(levels)
    except RecursionError:
        raise source.error(scanner.line, "arrays are nested here where objects should be; export it again") from None


def first_item(items: Iterator[Item]) -> dict[str, Json]:
    """For recognising a file: whatever is wrong with it is for its reader to say."""
    with suppress(DocketError):
        if isinstance(first := next(items, (0, None))[1], dict):
            return first
    return {}


def gathered(source: Source, tool: str, items: Iterable[Item], trace_of: Callable[[Json], Json]) -> Iterator[Item]:
    """An item for each trace, with its `id` and its parts. They may lie anywhere in the file, so they wait on disk."""
    places: dict[str, list[int]] = defaultdict(list)
    lines: dict[str, int] = {}
    repeated = 0
    with source.options.scratch() as shelf:
        for line, item in items:
            try:
                trace = str(trace_of(item))
            except MISSHAPEN as error:  # Skipping it would leave some trace a step short.
                raise source.error(line, f"{not_from(tool, error)}; export it again") from None
            lines.setdefault(trace, line)
            places[trace].append(shelf.tell())
            pickle.dump(item, shelf)
        for trace, offsets in places.items():
            parts = {}
            for offset in offsets:
                shelf.seek(offset)
                part = pickle.load(shelf)
                parts[repr(part)] = part
            repeated += len(offsets) - len(parts)
            yield lines[trace], {"id": trace, PARTS: list(parts.values())}
    if repeated:
        source.note(f"Rows that repeat an earlier one, as where exports overlap, and were read once: {repeated:,}.")


def seconds(time: Json) -> float | None:
    """From ISO 8601, or from Unix time in any unit."""
    return seconds_of(moment("time", time)) if time else None


@dataclass(frozen=True, kw_only=True)
class Score:
    name: str
    by: str
    value: Json
    human: bool = False
    failed: bool = False
    reason: Json = None
    time: str = ""
    span: Json = None  # The part of the trace that it is about.


def judged(scores: Iterable[Score]) -> Written:
    """A record's grades and votes. A number stays a number."""
    ordered = sorted(scores, key=lambda score: score.time)
    given = [score for score in ordered if score.value is not None or not score.human]
    latest = {(score.name, score.by, score.human, score.span): score for score in given}
    grades, votes, met = [], [], Counter[tuple[str, str, bool]]()
    for score in latest.values():
        # One source's scores on several spans of a trace are different questions, and must not replace each other.
        met[key := (score.name, score.by, score.human)] += 1
        criterion = score.name + f" #{met[key]}" * (met[key] > 1)
        broke = score.failed or (isinstance(score.value, float) and not math.isfinite(score.value))
        said = {"criterion": criterion, "verdict": ERROR if broke else verdict_of(score.value)}
        if score.human:
            votes.append(said | {"reviewer": score.by, "note": score.reason})
        else:
            grades.append(said | {"grader": score.by, "reason": score.reason})
    remarks = [_NO_VERDICT] * (len(ordered) - len(given)) + [_REPLACED] * (len(given) - len(latest))
    return {"grades": grades, "votes": votes, REMARKS: remarks}


def merged(record: Written, more: Written) -> Written:
    return record | more | {REMARKS: record.get(REMARKS, []) + more.get(REMARKS, [])}


def additions(
    source: Source, tool: str, traces: Callable[[], Iterable[Item]], score_of: Callable[[Json], Score | list[Score]]
) -> Iterator[Entry]:
    """For a file of scores alone, which join their traces by id."""
    joining = replace(source, options=replace(source.options, required=JOINING, maps=()))

    def scores(trace: Json) -> Iterator[Score]:
        for found in map(score_of, trace[PARTS]):
            yield from found if isinstance(found, list) else [found]

    return converted(joining, tool, traces, lambda trace: {"id": trace["id"]} | judged(scores(trace)))
