"""Numbers, lengths and text: at an edge of what the schema allows, or anywhere inside it."""

import math
from fractions import Fraction
from random import Random

from evaldocket.campaign.features import LONG_TEXT
from evaldocket.campaign.generation import words
from evaldocket.rubrics.values import Json

_LANDMARKS = [0, 1, -1, 2**31 - 1, 2**31, -(2**31) - 1, 2**53 + 1, 2**63, -(2**63) - 1]


def scaled(rng: Random, most: int) -> int:
    """From 0 to `most`, with each order of magnitude as likely as the next."""
    return min(most, rng.getrandbits(rng.randint(0, most.bit_length())))


def number(rng: Random, node: dict[str, Json], whole: bool, edge: bool) -> Json:
    if "multipleOf" in node:
        unit = Fraction(str(node["multipleOf"]))
        unit = Fraction(unit.numerator) if whole else unit
    else:
        unit = Fraction(1, 1 if whole else 10 ** rng.choice([2, 9] if edge else [0, 1, 2, 2, 2, 4, 7]))
    first, last = _limit(node, "minimum", unit, 1), _limit(node, "maximum", unit, -1)
    while not (whole or "multipleOf" in node) and first is not None and last is not None and 0 <= last - first + 1 < 20:
        if unit < 1e-30:
            break
        unit /= 100
        first, last = _limit(node, "minimum", unit, 1), _limit(node, "maximum", unit, -1)

    def inside(steps: list[int]) -> list[int]:
        return [n for n in steps if (first is None or n >= first) and (last is None or n <= last)]

    if edge:
        limits = [n for end, inward in ((first, 1), (last, -1)) if end is not None for n in (end, end, end + inward)]
        marks = inside([int(n / unit) for n in _LANDMARKS])
        steps = rng.choice(inside(limits) * 2 + marks or limits)
    elif first is not None and last is not None:
        span = max(0, last - first)
        steps = first + (rng.randint(0, span) if rng.random() < 0.7 else scaled(rng, span))
    else:
        size = scaled(rng, math.ceil(rng.choice([10**3, 10**6, 10**6, 10**9, 2**64]) / unit))
        steps = (
            first + size if first is not None else last - size if last is not None else rng.choice([1, 1, -1]) * size
        )
    return int(steps * unit) if unit.denominator == 1 else float(steps * unit)


def _limit(node: dict[str, Json], key: str, unit: Fraction, inward: int) -> int | None:
    """The outermost multiple of the unit that is allowed, counted in units."""
    strict, found = node.get(f"exclusive{key.title()}"), []
    if key in node and strict is not True:
        found.append(math.ceil(inward * Fraction(str(node[key])) / unit))
    if (bound := node.get(key) if strict is True else strict) is not None and bound is not False:
        found.append(math.floor(inward * Fraction(str(bound)) / unit) + 1)
    return inward * max(found) if found else None


def size(rng: Random, low: int, high: int | None, edge: bool) -> int:
    """Of a list."""
    if edge:
        return rng.choice([low, low + 1, low + 30 if high is None else high])
    if high is not None and high - low <= 30:
        return rng.randint(low, max(low, high))
    return low + rng.randint(0, rng.choice([3, 3, 8, 8, 12, 30 if high is None else high - low]))


def prose(rng: Random, known: list[str], low: int, high: int | None, edge: bool, adversarial: bool) -> str:
    def sentence() -> str:
        if known or rng.random() < 0.4:
            return rng.choice(known or words.SENTENCES)
        name, thing = rng.choice(words.NAMES).title(), rng.choice(words.THINGS)
        return rng.choice(words.PHRASES).format(name=name, thing=thing, number=scaled(rng, 9999))

    parts = [sentence() for _ in range(rng.randint(1, 3))]
    kind = rng.choice(["short", "short", "long", "unusual", "characters"]) if edge else ""
    if adversarial:
        stock = rng.choice([words.CONFLICTING, words.INJECTED, words.QUOTING, [parts[0].translate(words.LOOK_ALIKES)]])
        parts.insert(rng.randint(0, len(parts)) if high is None else 0, rng.choice(stock))
    elif kind == "unusual":
        parts.insert(0, rng.choice(words.UNUSUAL))
    elif kind == "characters":
        parts.insert(0, "".join(chr(rng.randint(*rng.choice(words.SCRIPTS))) for _ in range(rng.randint(1, 12))))
    elif kind == "short":
        high = low
    elif kind == "long":
        low = max(low, min(2 * LONG_TEXT if high is None else high, 100 * LONG_TEXT))
    elif rng.random() < (0.15 if high is None or high > LONG_TEXT else 0.6):
        room = max(0, min(4 * LONG_TEXT if high is None else high, 100 * LONG_TEXT) - low)
        low = high = low + (scaled(rng, room) if room > LONG_TEXT else rng.randint(0, room))
    length = len(" ".join(parts))
    while length < low:
        parts.append(sentence())
        length += len(parts[-1]) + 1
    return " ".join(parts)[:high]
