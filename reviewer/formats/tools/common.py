"""What the readers of other tools' logs share: from an item of the log to an entry."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TypeAlias

from evaldocket.formats.fields import MissingFieldError, record_from
from evaldocket.formats.json_text import safe_dumps
from evaldocket.formats.mapping import FieldMap, missing_fields, paths_in
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.spellings import SCORE, Thresholds, TimeColumn
from evaldocket.rubrics.attachments import ENCODED
from evaldocket.rubrics.criteria import ABSTAIN, FAIL, PASS
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.record import Record, tokens_of
from evaldocket.rubrics.values import Json, as_text

Item: TypeAlias = tuple[int, Json]  # Its line, and its value.
Written: TypeAlias = dict[str, Json]  # A record as JSON.
VARIANT = "_variant"  # In a written record: see `Entry.variant`.
REMARKS = (
    "_remarks"  # In a written record: for each verdict that was left out or read in another way, a sentence on why.
)
ON_ERRORS = "Verdicts that were left out because the call had failed, and there is no output to judge"
MISSHAPEN = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError)
_BUG = re.compile(r"(?:Key|Index|Attribute|Name|UnboundLocal|ZeroDivision|Assertion|Type|Recursion)Error\b(?!: fetch)")
_EXCEPTION = re.compile(r"\b[A-Z]\w*(?:Error|Exception)\b|^[A-Z][\w.]*\(|^Exception\b")
_TRANSPORT = re.compile(
    r"Timeout|(?i:timed? out|deadline.?exceeded|rate.?limit|too many requests|overloaded|service.?unavailable"
    r"|bad gateway|internal.?server.?error|connect(?:ion)?.?(?:error|refused|reset|aborted|closed)|fetch failed"
    r"|(?:error code|status|status.code|http(?:/[\d.]+)?|http.?error|server error)\W{0,4}(?:408|429|5\d\d)\b)"
    r"|\b(?:408|429|5\d\d) (?:Server|Client) Error|API (?:call )?error|\bE(?:CONN[A-Z]+|TIMEDOUT|NOTFOUND)\b"
    r"|(?:API|APIStatus|Server|Authentication|PermissionDenied|Cancelled|Retry|Protocol|BrokenPipe|SSL|Read)Error"
    r"|ResourceExhausted|Throttling"
)


def converted(
    source: Source, tool: str, items: Callable[[], Iterable[Item]], convert: Callable[[Json], Written]
) -> Iterator[Entry]:
    """An entry for each item. `items` is called a second time if a score needs the others to be understood."""
    mapping = FieldMap(source)

    def mapped(written: Written, item: Json) -> Written:
        return mapping.overlay(written, item, item.get("data")) if mapping.maps else written

    def every_time() -> Iterator[Json]:
        for _, item in items():
            with suppress(RecordError, *MISSHAPEN):
                yield mapped(convert(item), item).get("time")

    times = TimeColumn(every_time, source.note)

    def record_of(item: Json) -> tuple[Record, str, list[str]]:
        written = convert(item)
        variant, remarks = written.pop(VARIANT, ""), written.pop(REMARKS, [])
        return record_from(times.settled(mapped(written, item)), source.options.required), variant, remarks

    def every_record() -> Iterator[Record]:
        for _, item in items():
            with suppress(RecordError, *MISSHAPEN):
                yield record_of(item)[0]

    thresholds, counted = Thresholds(source, every_record), Counter[str]()
    first_lines: dict[str, int] = {}
    for line, item in items():
        try:
            record, variant, remarks = record_of(item)
            counted.update(remarks)
            for remark in remarks:
                first_lines.setdefault(remark, line)
            thresholds.apply(record)
            text = safe_dumps(record.to_json())
            source.check_size(line, ENCODED.sub("", text) if len(text) > 2**20 else text)  # Attachments are kept apart.
            yield Entry(line, text, record, converted=True, variant=variant)
        except MissingFieldError as error:
            mapping.check_all_found(error.fields)
            raise source.error(
                line, missing_fields(error.fields, paths_in(item.get("data") or item), "field")
            ) from None
        except (RecordError, *MISSHAPEN) as error:
            fault = str(error) if isinstance(error, RecordError) else f"{not_from(tool, error)}; export it again"
            yield Entry(line, safe_dumps(item), None, fault, converted=True)
    mapping.check_all_found()
    thresholds.note_unused()
    for remark, count in counted.items():
        source.note(f"{remark.replace('{line}', str(first_lines[remark]))}: {count:,}.")


def not_from(tool: str, error: Exception) -> str:
    what = f"it has no {error}" if isinstance(error, KeyError) else "a value is of the wrong kind"
    return f"this is not as {tool} writes it: {what}"


def incomplete(what: str) -> Entry:
    """For a log that is sound but not whole. It is refused, unless the user asks for what there is."""
    return Entry(1, "", None, f"{what}, so its figures would not be those of the whole run", converted=True)


def grade_of(criterion: str, grader: str, value: Json, reason: Json = None) -> Written:
    """A number is left for `Thresholds` to decide."""
    grade = {"criterion": criterion, "grader": grader, "reason": reason}
    if type(value) in (int, float):
        return grade | ({"verdict": "", SCORE: value} if math.isfinite(value) else {"verdict": ABSTAIN})
    return grade | {"verdict": verdict_of(value)}


def verdict_of(value: Json) -> str:
    return (PASS if value else FAIL) if isinstance(value, bool) else "" if value is None else as_text(value)


def failure_stop(text: str) -> str:
    """The stop of a call that failed: `crash` for an exception in the system's own code, and otherwise `error`."""
    text = text.strip()
    own = _BUG.match(text) or (_EXCEPTION.search(text) and not _TRANSPORT.search(text))
    return "crash" if own else "error"


def tokens_field(read: Json, written: Json, cache_read: Json = None, cache_write: Json = None) -> Written:
    """A record's `tokens`, where the log counted any. `read` includes the cached ones."""
    counts = {"input": read or 0, "output": written or 0, "cache_read": cache_read, "cache_write": cache_write}
    counts = {name: int(n) if type(n) is float and n.is_integer() else n for name, n in counts.items()}
    counts = {name: n for name, n in counts.items() if n or not name.startswith("cache")}
    return {"tokens": counts} if any(tokens_of(counts) or ()) else {}


def milliseconds(seconds: float | None) -> float | None:
    return None if seconds is None else round(1000 * seconds, 3)


def present(**fields: Json) -> Written:
    return {name: value for name, value in fields.items() if value not in (None, "", {}, [])}
