"""Numbers, booleans, times and fixed words as people write them, and how a numeric score becomes a verdict."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property, lru_cache

from evaldocket.formats.json_text import quoted
from evaldocket.formats.source import Source
from evaldocket.formats.wire.messages import stop_of
from evaldocket.rubrics.criteria import ABSTAIN, FAIL, PASS, name_key
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.record import ORIGINS, STOPS, Grade, Record
from evaldocket.rubrics.values import Json, as_text

# Numbers, booleans, times and fixed words as people and spreadsheets write them. Nothing ambiguous is guessed.

_MAX_COUNT = 2**31 - 1  # What an integer column holds in any database.

_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0"), False
)
# With the providers' own words, so that --map stop=finish_reason works.

_THOUSANDS_OR_DECIMALS = re.compile(r"([1-9]\d{0,2})([,.])(\d{3})")
_GROUPED = re.compile(r"\d{1,3}(?P<mark>[,.' ])\d{3}(?:(?P=mark)\d{3})*(?:(?!(?P=mark))[.,]\d+)?")

_ISO = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?")
_CLOCK = re.compile(
    r"(?:[\s,]+(?:at )?|T)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*(?P<half>[AP]M)?"
    r"\s*(?:(?P<utc>Z|UTC|GMT)|(?P<offset>[+-]\d\d(?::?\d\d)?))?$",
    re.IGNORECASE,
)
# A number with an exponent that has few digits was rounded by a spreadsheet, and may be hours off.
_EPOCH = re.compile(r"\d{9,19}(\.\d+)?|\d\.\d{9,}[eE]\+?\d\d?")
_PER_SECOND = {9: 1, 10: 1, 12: 10**3, 13: 10**3, 15: 10**6, 16: 10**6, 18: 10**9, 19: 10**9}  # By a time's digits.
_SHORT_NUMBER = re.compile(r"-?\d{1,7}([.,]\d+)?")
_SERIAL_DAYS = range(36526, 73051)  # The years 2000 to 2099, as spreadsheets count days.
_DAY_FIRST, _MONTH_FIRST = "the day first", "the month first"
_WEEKDAY_OR_ORDINAL = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b", re.IGNORECASE)
_WITH_MONTH_NAME = [day.replace("%b", month) for day in ("%d %b %Y", "%b %d %Y", "%d %b %y") for month in ("%b", "%B")]


def origin(field: str, value: Json) -> str:
    if (word := as_text(value).strip().lower()) in ORIGINS:
        return word
    raise _fault(field, value, f"use one of {', '.join(ORIGINS)}")


def stop(field: str, value: Json) -> str:
    if (word := as_text(value).strip().lower()) in STOPS:
        return word
    if word := stop_of(value) or "":
        return word
    raise _fault(field, value, f"use one of {', '.join(STOPS)}")


def boolean(field: str, value: Json) -> bool:
    meant = value if type(value) is bool else _BOOLEANS.get(as_text(value).strip().lower())
    if meant is None:
        raise _fault(field, value, "write true or false")
    return meant


def refuse_doubtful(field: str, value: Json, marks: str) -> None:
    """Refuses a number such as 1,400, if its mark is among those that may stand for thousands or for decimals."""
    if (found := _THOUSANDS_OR_DECIMALS.fullmatch(as_text(value))) and found[2] in marks:
        whole, _, part = found.groups()
        raise _fault(field, value, f"it could be thousands or decimals, so write {whole}{part} or {whole}.{part}0")


def number(field: str, value: Json) -> float:
    if type(value) is int or type(value) is float:
        return value
    text = unicodedata.normalize("NFKC", as_text(value)).strip()
    text = text.removesuffix("ms").rstrip() if field.endswith("_ms") else text
    refuse_doubtful(field, text, marks=",")
    grouped = _GROUPED.fullmatch(text)
    for spelling in (text, text.replace(",", "."), text.replace(grouped["mark"], "") if grouped else ""):
        for kind in (int, float):
            with suppress(ValueError):
                return kind(spelling.replace(",", "."))
    raise _fault(field, value, "write a number with no unit")


def count(field: str, value: Json) -> int:
    amount = number(field, value)
    if 0 <= amount <= _MAX_COUNT and amount == int(amount):
        return int(amount)
    raise _fault(field, value, f"write a whole number from 0 to {_MAX_COUNT}")


class TimeColumn:
    """A file's times as a whole: they say whether 02/04/2026 has the day first, and whether 46095 is a date."""

    def __init__(self, every_time: Callable[[], Iterable[Json]], note: Callable[[str], None]) -> None:
        self._every_time, self._note = every_time, note

    def settled(self, row: Json) -> Json:
        """The row with its time in ISO 8601, if it takes the other rows to read it."""
        if not isinstance(row, dict) or row.get("time") is None or _ISO.fullmatch(text := as_text(row["time"]).strip()):
            return row
        if (days := _serial(text)) is not None and self._are_serials:
            self._note("The times were read as a spreadsheet's day numbers, in which 46023 is 1 January 2026.")
            read = datetime(1899, 12, 30) + timedelta(seconds=round(days * 86400))
            return row | {"time": (read.date() if days.is_integer() else read).isoformat()}
        if len(set(_readings(text).values())) > 1 and len(self._orders) == 1:
            (order,) = self._orders
            self._note(f"Dates that could be read both ways were read with {order}, as the other rows have it.")
            return row | {"time": moment("time", text, order)}
        return row

    @cached_property
    def _are_serials(self) -> bool:
        """A column of durations has smaller or larger numbers too."""
        texts = (as_text(each).strip() for each in self._every_time())
        return all(_serial(text) is not None for text in texts if _SHORT_NUMBER.fullmatch(text))

    @cached_property
    def _orders(self) -> set[str]:
        found = (_readings(as_text(each).strip()).keys() for each in self._every_time())
        return {order for orders in found if len(orders) == 1 for order in orders if order}


def _serial(text: str) -> float | None:
    days = float(text.replace(",", ".")) if _SHORT_NUMBER.fullmatch(text) else 0.0
    return days if int(days) in _SERIAL_DAYS else None


def _readings(text: str) -> dict[str, date]:
    clock = _CLOCK.search(text)
    return {} if _EPOCH.fullmatch(text) else _days(text[: clock.start()] if clock else text)


def moment(field: str, value: Json, order: str | None = None) -> str:
    """ISO 8601. A time with no zone is given none."""
    text = f"{value:f}" if type(value) is float else as_text(value).strip()
    with suppress(ValueError):
        if _EPOCH.fullmatch(text) and (unit := _PER_SECOND.get(Decimal(text).adjusted() + 1)):
            return datetime.fromtimestamp(float(Decimal(text) / unit), UTC).isoformat()
        if _ISO.fullmatch(text):
            datetime.fromisoformat(text)
            return text
        clock = _CLOCK.search(text)
        days = sorted({day for its, day in _readings(text).items() if order in (None, its)})
        if len(days) > 1:
            raise _fault(field, value, f"it could be {' or '.join(map(str, days))}, so write which")
        if days:
            return (datetime.combine(days[0], _time(clock)) if clock else days[0]).isoformat()
        return datetime.fromisoformat(text).isoformat()
    raise _fault(field, value, "write it as in 2025-03-31T14:05:00Z")


@lru_cache(maxsize=1024)
def _days(text: str) -> dict[str, date]:
    """Every day that the text may mean, by the order that it then has. The order is empty where none is in doubt."""
    words = " ".join(re.split(r"[\s,./-]+", _WEEKDAY_OR_ORDINAL.sub("", text))).strip()
    layouts = dict.fromkeys(["%Y %m %d", "%d %m %Y", "%d %m %y", *_WITH_MONTH_NAME], "")
    if "." not in text:  # Nobody who writes dots puts the month first.
        layouts |= dict.fromkeys(["%d %m %Y", "%d %m %y"], _DAY_FIRST)
        layouts |= dict.fromkeys(["%m %d %Y", "%m %d %y"], _MONTH_FIRST)
    if re.fullmatch(r"\d{8}", words):
        layouts = {"%Y%m%d": ""}
    days = {}
    for layout, order in layouts.items():
        with suppress(ValueError):
            days[order] = datetime.strptime(words, layout).date()
    return days


def _time(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        hour = hour % 12 + (12 if clock["half"].upper() == "PM" else 0)
    return time.fromisoformat(f"{hour:02}{clock['rest']}{'Z' if clock['utc'] else clock['offset'] or ''}")


def _fault(field: str, value: Json, advice: str) -> RecordError:
    return RecordError(
        f'"{field}" is {quoted(value)}; {advice} (if it means something else here: --map slices.my_{field}={field})'
    )


SCORE = "score"


def number_in(text: str) -> float | None:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


class Thresholds:
    """A tool's bare score has no verdict yet. In a table the number is the verdict, and only a threshold changes it."""

    def __init__(self, source: Source, every_record: Callable[[], Iterable[Record]]) -> None:
        self._source, self._every_record = source, every_record
        self._bars: dict[str, float] = {}  # By criterion; under "" for all.
        for word in source.options.thresholds:
            name, _, written = word.rpartition("=")
            if (bar := number_in(written)) is None:
                raise source.error(1, f'--threshold "{word}" is not a number; write 0.7, or CRITERION=0.7')
            self._bars[name_key(name)] = bar
        self._unused = set(self._bars)

    def apply(self, record: Record) -> None:
        for grade in record.grades:
            score = self._score(grade)
            if self._bars and grade.criterion in self._scored and (bar := self._bar(grade.criterion)) is not None:
                # Another threshold makes another grader, whose verdicts must not be pooled with this one's.
                grade.grader += f">={bar:g}"
                if score is not None:
                    grade.verdict, grade.extras[SCORE] = PASS if score >= bar else FAIL, score
            elif score is not None and not grade.verdict:
                self._by_itself(grade, score)
        for vote in record.votes if self._bars else ():
            if (score := number_in(vote.verdict)) is not None and (bar := self._bar(vote.criterion)) is not None:
                if bar > 1 and self._voted[vote.criterion] == {0, 1}:
                    self._source.note(f'The votes on "{vote.criterion}" are 1 and 0, so --threshold left them alone.')
                else:
                    vote.verdict = PASS if score >= bar else FAIL

    def note_unused(self) -> None:
        for name in sorted(self._unused):
            self._source.note(
                f"--threshold met no bare score{f' of {name}' if name else ''} here, and changed nothing."
            )

    def _score(self, grade: Grade) -> float | None:
        score = number_in(grade.verdict) if grade.verdict else grade.extras.get(SCORE)
        return score if isinstance(score, int | float) else None

    @cached_property
    def _scored(self) -> dict[str, bool]:
        """The criteria that have scores, and whether any lies outside 0 to 1. On a scale of 1 to 5, a 1 is no pass."""
        found: dict[str, bool] = {}
        for grade in (grade for record in self._every_record() for grade in record.grades):
            if (score := self._score(grade)) is not None:
                found[grade.criterion] = found.get(grade.criterion, False) or not 0 <= score <= 1
        return found

    @cached_property
    def _voted(self) -> dict[str, set[float]]:
        """Up to three of the numbers in each criterion's votes: enough to tell pass and fail from a scale."""
        found: dict[str, set[float]] = defaultdict(set)
        for vote in (vote for record in self._every_record() for vote in record.votes):
            if len(found[vote.criterion]) < 3 and (score := number_in(vote.verdict)) is not None:
                found[vote.criterion].add(score)
        return found

    def _bar(self, criterion: str) -> float | None:
        key = name_key(criterion) if name_key(criterion) in self._bars else ""
        self._unused.discard(key)
        return self._bars.get(key)

    def _by_itself(self, grade: Grade, score: float) -> None:
        name = grade.criterion
        if score in (0, 1) and not self._scored[name]:
            grade.verdict = PASS if score else FAIL
            self._source.note(f'For "{name}", a score of 1 was taken as a pass and 0 as a fail.')
        else:
            grade.verdict = ABSTAIN
            self._source.note(
                f'"{name}" has scores other than 0 and 1. They are kept, and count as abstentions unless the rubric '
                f"has `spellings` for them; to make them verdicts, give --threshold {name}=NUMBER."
            )
