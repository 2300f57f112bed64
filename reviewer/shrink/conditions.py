"""What a failure asks of one value: the value is varied, and what the failing variants share becomes a test in CEL."""

import re
from collections.abc import Callable
from statistics import median_low

from evaldocket.rubrics.values import Json, canonical, dumps

Fails = Callable[[Json], bool | None]  # With this in the value's place. None: outside the domain, so not tried.
Tests = list[str] | None  # Each has {} for the value. None: the value is free. Empty: it could not be varied.

_DRAWS, _FEW, _WORDS, _TRIMS = 3, 6, 6, 24
_PLAIN = ("Good morning.", "other", "x7")
_OTHER_DIGITS = str.maketrans("0123456789", "3456789123")
_SPECIAL = re.compile(r"[.$*+?(){}|]")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DATE_PARTS = {(0, 4): (2000, 2020, 2040), (5, 7): (1, 4, 8, 12), (8, 10): (1, 11, 24, 28, 31)}  # Values to try.


def literal(value: Json) -> str:
    """Single quotes read better inside a filter's double ones."""
    plain = isinstance(value, str) and value.isprintable() and not re.search(r"""['"\\]""", value)
    return (f"'{value}'" if plain else dumps(value)).replace("{", "{{").replace("}", "}}")


def tests_of(value: Json, others: list[Json], choices: list[Json], fails: Fails) -> Tests:
    """`others` are what the run's inputs have in this place, and `choices` the schema's list, if it has one."""
    if choices or isinstance(value, bool):
        return _among(value, choices or [False, True], fails)
    if type(value) in (int, float):
        return _number(value, [each for each in others if type(each) in (int, float)], fails)
    if isinstance(value, str):
        return _text(value, [each for each in others if isinstance(each, str)], fails)
    outcomes = _drawn([each for each in others if canonical(each) != canonical(value)], fails)
    return None if all(outcomes.values()) else ["{} == null" if value is None else "size({}) == 0"]


def _drawn(candidates: list[Json], fails: Fails) -> dict[int, bool]:
    """The first few that are inside the domain, by their place."""
    found: dict[int, bool] = {}
    for n, each in enumerate(candidates[:50]):
        if len(found) < _DRAWS and (outcome := fails(each)) is not None:
            found[n] = outcome
    return found


def _among(value: Json, choices: list[Json], fails: Fails) -> Tests:
    outcomes = [(each, canonical(each) == canonical(value) or fails(each)) for each in choices[:20]]
    failing = [literal(each) for each, failed in outcomes if failed] or [literal(value)]
    if len(failing) == len(outcomes) > 1 or (len(failing) > 1 and all(failed is not False for _, failed in outcomes)):
        return None
    return [f"{{}} == {failing[0]}" if len(failing) == 1 else f"{{}} in [{', '.join(failing)}]"]


def _number(value: float, others: list[float], fails: Fails) -> Tests:
    step, tests, varied = 1 if all(type(each) is int for each in (value, *others)) else 0.01, [], False
    for way, sign in ((-1, ">="), (1, "<=")):
        beyond = sorted({each for each in others if (each - value) * way > 0}, key=lambda each: each * way)
        probes = [round(value + way * step, 6)] * (way < 0 or not beyond)
        probes += [median_low(beyond), beyond[-1]] if beyond else [10 * abs(value) + 97] * (way > 0)
        failing = value
        for probe in dict.fromkeys(probes):
            varied |= (outcome := fails(probe)) is not None
            if outcome is False:
                tests.append(f"{{}} {sign} {dumps(edge(failing, probe, step, fails))}")
                break
            failing = probe if outcome else failing
    if len(tests) == 2 and tests[0][5:] == tests[1][5:]:
        return [f"{{}} == {dumps(value)}"]
    return tests or (None if varied else [])


def edge(failing: float, passing: float, step: float, fails: Fails) -> float:
    """The failing value that is nearest to a passing one, by halving."""
    while (apart := round((passing - failing) / step) if step != 1 else int(passing - failing)) not in (-1, 0, 1):
        middle = failing + apart // 2 * step if step == 1 else round(failing + apart // 2 * step, 6)
        if middle in (failing, passing):
            break
        failing, passing = (middle, passing) if fails(middle) else (failing, middle)
    return failing


def _text(value: str, others: list[str], fails: Fails) -> Tests:
    words, kinds = value.split(), list(dict.fromkeys(others))
    if value in kinds and len(kinds) <= _FEW < len(others) // 2 and not any(" " in each for each in kinds):
        return _among(value, kinds, fails)
    unlike = [
        each for each in (*kinds, *_PLAIN) if each != value and not any(word.lower() in each.lower() for word in words)
    ]
    unlike = list(dict.fromkeys([*unlike[:2], *_PLAIN[:1], *unlike[2:]]))
    outcomes = _drawn(unlike, fails)
    if _DATE.match(value) and not all(outcomes.values()):
        return _date(value, fails)
    if (passing := next((unlike[n] for n, failed in outcomes.items() if not failed), None)) is None:
        if len(value) > len(_PLAIN[0]) and fails(_PLAIN[2]) is False:  # Every draw happened to be long enough.
            return _length(value, _PLAIN[2], fails)
        return None if outcomes else []
    if len(value) != len(passing) and fails("x" * len(value)) and (value or fails("x")):
        # Where filler of either length fails, it is the passing text that is special.
        return None if fails("x" * len(passing)) else _length(value, passing, fails)
    if len(words) > len(passing.split()) > 0 and fails(_filler(len(words))):  # Any words would do.
        count = edge(len(words), len(passing.split()), 1, lambda count: fails(_filler(int(count))))
        return [f"size({{}}.split(' ')) >= {count}"]
    return _contained(value, passing, fails) or [f"{{}} == {literal(value)}"]


def _filler(words: int) -> str:
    return " ".join(["x"] * words)


def _length(value: str, passing: str, fails: Fails) -> Tests:
    size = edge(len(value), len(passing), 1, lambda size: fails("x" * int(size)))
    return [f"size({{}}) {'>=' if len(value) > len(passing) else '<='} {size}"]


def _date(value: str, fails: Fails) -> Tests:
    tests = [test for span, others in _DATE_PARTS.items() for test in _date_part(value, *span, others, fails)]
    return tests or [f"{{}} == {literal(value)}"]


def _date_part(value: str, start: int, end: int, others: tuple[int, ...], fails: Fails) -> list[str]:
    """The range of the year, the month or the day, with the rest of the date as it is."""

    def spelled(number: float) -> str:
        return f"{number:0{end - start}}"

    def fails_at(number: float) -> bool | None:
        return fails(value[:start] + spelled(number) + value[end:])

    own, limits = int(value[start:end]), {}
    for sign, beyond in ((">=", [n for n in others[::-1] if n < own]), ("<=", [n for n in others if n > own])):
        if passing := next((n for n in beyond if fails_at(n) is False), None):
            limits[sign] = edge(own, passing, 1, fails_at)
    limits = {"==": own} if list(limits.values()) == [own, own] else limits
    span = start if end == len(value) else f"{start}, {end}"  # Our CEL refuses an end that is the text's length.
    return [f"{{}}.substring({span}) {sign} '{spelled(n)}'" for sign, n in limits.items()]


def _contained(value: str, passing: str, fails: Fails) -> Tests:
    """The words or the phrase that make a passing text fail, down to the characters that it takes."""

    def fails_with(parts: list[str]) -> bool:
        return bool(fails(f"{passing} {' and '.join(parts)} again"))

    words = value.split()
    parts = words[::-1] if 1 < len(words) <= _WORDS and fails_with(words[::-1]) else [value]
    if not value or not fails_with(parts):
        return [f"{{}}.startsWith({literal(value)})"] if value and fails(f"{value} {passing}") else None
    for n in range(len(parts)):
        for cut in (slice(1, None), slice(None, -1)):
            for _ in range(_TRIMS):
                if len(parts[n]) == 1 or not fails_with([*parts[:n], parts[n][cut], *parts[n + 1 :]]):
                    break
                parts[n] = parts[n][cut]
    if (others := [each.translate(_OTHER_DIGITS) for each in parts]) != parts and fails_with(others):
        patterns = (
            "[0-9]+".join(_SPECIAL.sub(r"[\g<0>]", text) for text in re.split("[0-9]+", each)) for each in parts[::-1]
        )
        if not any(sign in each for each in parts for sign in "^[]\\"):
            return [f"{{}}.matches({literal(each)})" for each in patterns]
    swapped = [each.encode(errors="replace").swapcase().decode() for each in parts]
    if swapped != parts and fails_with(swapped):
        return [
            f"{{}}.lowerAscii().contains({literal(each.encode(errors='replace').lower().decode())})"
            for each in parts[::-1]
        ]
    return [f"{{}}.contains({literal(each)})" for each in parts[::-1]]
