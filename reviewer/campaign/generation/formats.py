"""Text for each `format`. Hosts and addresses are those reserved for examples, in case the target follows one."""

import base64
import calendar
import uuid
from collections.abc import Callable
from random import Random

from evaldocket.campaign.generation.scalars import scaled
from evaldocket.campaign.generation.words import NAMES, THINGS


def _date(rng: Random, edge: bool) -> str:
    if edge and rng.random() < 0.7:
        leap_days = [f"{rng.randrange(1904, 2100, 4)}-02-29"] * 3
        return rng.choice([*leap_days, "0001-01-01", "1969-12-31", "1970-01-01", "2038-01-19", "9999-12-31"])
    year, month = rng.randint(*rng.choice([(2015, 2035)] * 4 + [(1900, 2100)] * 2 + [(1, 9999)])), rng.randint(1, 12)
    last = calendar.monthrange(year, month)[1]
    return f"{year:04}-{month:02}-{rng.choice([1, last]) if edge else rng.randint(1, last):02}"


def _time(rng: Random, edge: bool) -> str:
    if edge:
        return rng.choice(["00:00:00", "12:00:00", "23:59:59.999999"]) + rng.choice(["Z", "+00:00", "+14:00", "-12:00"])
    zone = f"{rng.choice('+-')}{rng.randint(1, 11):02}:{rng.choice(['00', '00', '00', '30', '45'])}"
    clock = f"{rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(60):02}"
    return clock + rng.choice(["", "", f".{rng.randrange(1000):03}"]) + rng.choice(["Z", zone, zone])


def _duration(rng: Random, edge: bool) -> str:
    shape = rng.choice(["P{}D", "P{}W", "PT{}M", "PT{}S", "PT{}H{}M", "P{}Y{}M", "P{}DT{}H"])
    return shape.format(*(0 if edge else scaled(rng, 400) for _ in range(2)))


def _host(rng: Random, edge: bool) -> str:
    labels = ["a" * 63] if edge else rng.sample(THINGS, rng.randint(0, 2))
    return ".".join([*labels, "example", rng.choice(["com", "org", "net"])])


def _email(rng: Random, edge: bool) -> str:
    first, second = rng.sample(NAMES, 2)
    local = first + rng.choice(["", str(scaled(rng, 999)), *(mark + second for mark in ".+-_'")])
    return f"{rng.choice(['a', local.upper(), first.ljust(64, 'x')]) if edge else local}@{_host(rng, False)}"


def _path(rng: Random, edge: bool) -> str:
    return "/" if edge else "".join(f"/{each}" for each in [*rng.sample(THINGS, rng.randint(0, 3)), scaled(rng, 9999)])


def _reference(rng: Random, edge: bool) -> str:
    return _path(rng, edge) + rng.choice(["", "", f"?q={rng.choice(NAMES)}%20x&page={scaled(rng, 99)}", "#top"])


def _uri(rng: Random, edge: bool) -> str:
    port = f":{rng.randint(1024, 65535)}" * (rng.random() < 0.1)
    return f"{rng.choice(['https', 'https', 'http'])}://{_host(rng, edge)}{port}{_reference(rng, edge)}"


def _ipv4(rng: Random, edge: bool) -> str:
    return (
        f"{rng.choice(['192.0.2', '198.51.100', '203.0.113'])}.{rng.choice([0, 255]) if edge else rng.randrange(256)}"
    )


def _ipv6(rng: Random, edge: bool) -> str:
    groups = [f"{rng.getrandbits(16):x}" for _ in range(0 if edge else rng.randint(1, 6))]
    return "2001:db8:" + ":" * (len(groups) < 6) + ":".join(groups)


FORMATS: dict[str, Callable[[Random, bool], str]] = {
    "date": _date,
    "time": _time,
    "date-time": lambda rng, edge: f"{_date(rng, edge)}T{_time(rng, edge)}",
    "duration": _duration,
    **dict.fromkeys(["email", "idn-email"], _email),
    **dict.fromkeys(["hostname", "idn-hostname"], _host),
    **dict.fromkeys(["uri", "iri", "url"], _uri),
    **dict.fromkeys(["uri-reference", "iri-reference"], _reference),
    "uri-template": lambda rng, edge: f"{_path(rng, edge)}{{{rng.choice(THINGS)}}}",
    "json-pointer": _path,
    "relative-json-pointer": lambda rng, edge: f"{scaled(rng, 9)}{_path(rng, edge)}",
    "ipv4": _ipv4,
    "ipv6": _ipv6,
    "uuid": lambda rng, edge: str(uuid.UUID(int=0 if edge else rng.getrandbits(128), version=4)),
    "regex": lambda rng, _: rng.choice(["^{}$", "{}s?", "({})+", "[a-z]*{}"]).format(rng.choice(THINGS)),
    "byte": lambda rng, edge: base64.b64encode(rng.randbytes(0 if edge else rng.randint(1, 48))).decode(),
}
