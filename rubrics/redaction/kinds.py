"""The kinds of personal data, and how each is spotted in plain text."""

import ipaddress
import re
from collections.abc import Callable, Iterator
from functools import partial

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.wording import choose_from

Spot = tuple[int, int, str]  # Start, end, and the value in the spelling that decides its placeholder.
Finder = Callable[[str], Iterator[Spot]]

PATTERN = "text"  # The kind of what the user's own pattern finds.
_LETTER = r"[^\W_\u0e00-\u1dff\u1f00-\U0010ffff]"  # Not of a script without spaces, whose words would join an address.
_LOCAL = rf"(?:{_LETTER}|[._%+-]|(?<={_LETTER})'(?={_LETTER}))"
_EMAIL = re.compile(
    rf"(?<!{_LETTER})(?:{_LETTER}|_){_LOCAL}{{0,63}}?(?:@|%40)"
    rf"(?:(?:{_LETTER}|-){{1,63}}+\.){{1,8}}(?!\d){_LETTER}{{2,24}}"
)
_GAP = "[ \u00a0-]"
_DIGITS = re.compile(rf"(?<![A-Za-z\d])(?<!\d\.)\d{{3,19}}+(?:{_GAP}\d{{1,6}}+){{0,12}}")
# Issuers' first digits, with the lengths that each gives. One number in ten passes the check digit by chance.
_ISSUED = re.compile(r"4\d{12}(\d{3}){0,2}|(5[0-8]|2[2-7]|6\d|35)\d{14}(\d{3})?|3[47]\d{13}|3[0689]\d{12}")
_IBAN = re.compile(rf"(?<![A-Za-z0-9])(?=([A-Za-z]{{2}}\d\d(?:{_GAP}?[A-Za-z0-9]){{11,30}}))", re.ASCII)
_IP4 = re.compile(r"(?<![A-Za-z0-9])(?<!\d\.)\d{1,3}(?:\.\d{1,3}){3}(?!\d|\.\d)", re.ASCII)
_IP6 = re.compile(r"(?<![A-Za-z0-9])(?:[0-9A-Fa-f]{0,4}:){2,7}[0-9A-Fa-f]{0,4}(?:(?:\.\d{1,3}){3})?(?![A-Za-z0-9])")
_DIALLED = re.compile(
    r"(?<![A-Za-z\d+])(?<!\d\.)(?!\d+\.\d+(?![\d.]))"
    r"[+＋]?\(?\d(?:[ \u00a0().\u2010-\u2015/-]{0,3}\d){6,60}+(?![A-Za-z:])"
)
_AMERICAN = re.compile(r"(?:1\D)?\(?\d{3}\)?\D{1,2}\d{3}\D\d{4}")
_DATE = re.compile(r"\d\d([./-])\d\d\1\d{4}\b")
SECRET_NAME = r"(?:password|passwd|secret|(?:api|access|secret|private)[ _-]?key|(?:access|auth|refresh|api)[_-]?token)"
_SECRETS = [
    re.compile(each)
    for each in (
        r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[A-Za-z0-9+/=\s]*+(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?)",
        r"\b((?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|hf_|AIza)[A-Za-z0-9_-]{16,})",
        r"\b((?:AKIA|ASIA)[A-Z0-9]{16})\b",
        r"(?<![\w-])(eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)",
        r"\b(?:Bearer|Basic) (?=[A-Za-z._~+/-]{0,99}[\d=])([A-Za-z0-9._~+/=-]{16,})",
        r"://[^\s/:@\"]{1,99}:([^\s/@\"]{1,200})@",
        rf"(?i){SECRET_NAME}[\"']? ?[:=] ?"
        r"(?:\"([^\"\0\n]{1,200})\"|'([^'\0\n]{1,200})'|([^\s\"'\0,;&{}\[\]]{6,}))",
    )
]


def _emails(text: str) -> Iterator[Spot]:
    if "@" in text or "%40" in text:
        yield from ((*found.span(), found[0].casefold().replace("%40", "@")) for found in _EMAIL.finditer(text))


def _cards(text: str) -> Iterator[Spot]:
    """Digits may stand before the number or after it, such as an expiry date, so each run of groups is tried."""
    from stdnum import luhn

    for run in _DIGITS.finditer(text):
        groups = list(re.finditer(r"\d+", run[0])) if len(run[0]) >= 13 else []
        for first, opening in enumerate(groups):
            for last in range(min(first + 5, len(groups)), first, -1):
                digits = "".join(str(int(digit)) for group in groups[first:last] for digit in group[0])
                if _ISSUED.fullmatch(digits) and luhn.is_valid(digits):
                    yield run.start() + opening.start(), run.start() + groups[last - 1].end(), digits
                    break


def _ibans(text: str) -> Iterator[Spot]:
    from stdnum import iban

    for found in _IBAN.finditer(text):
        for word in reversed(list(re.finditer(r"\w+", found[1]))):  # The words after it look like more of it.
            if iban.is_valid(compact := re.sub(r"\W", "", found[1][: word.end()]).upper(), check_country=False):
                yield found.start(), found.start() + word.end(), compact
                break


def _addresses(text: str) -> Iterator[Spot]:
    for found in (*(_IP6.finditer(text) if text.count(":") > 1 else ()), *_IP4.finditer(text)):
        try:
            address = ipaddress.ip_address(found[0])
        except ValueError:
            continue
        if address.version == 4 or sum(map(str.isalnum, found[0])) > 4:  # Not a slice such as [1::2].
            yield found.start(), found.end(), address.compressed


def _phones(region: str, text: str) -> Iterator[Spot]:
    """A number counts if the numbering plan has it, or if it is written as only a telephone number is."""
    import phonenumbers as plan

    for run in _DIALLED.finditer(text):
        for home in dict.fromkeys((region, "US", "DE")):  # Germany's plan allows the lengths of most others.
            for found in plan.PhoneNumberMatcher(run[0], home, leniency=plan.Leniency.POSSIBLE):
                written = found.raw_string
                trunk = re.match(r"\(?0\d", written) and sum(map(str.isdecimal, written)) > 9
                looks_it = written[0] in "+＋" or (trunk and not written.isdecimal()) or _AMERICAN.fullmatch(written)
                if (looks_it or (home == region and plan.is_valid_number(found.number))) and not _DATE.match(written):
                    spelled = plan.format_number(found.number, plan.PhoneNumberFormat.E164)
                    yield run.start() + found.start, run.start() + found.end, spelled


def _secrets(text: str) -> Iterator[Spot]:
    for found in (found for pattern in _SECRETS for found in pattern.finditer(text)):
        if (group := found.lastindex) and found[group] not in ("null", "string", "required"):
            yield found.start(group), found.end(group), found[group]


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[Spot]:
    return ((*found.span(), found[0]) for found in pattern.finditer(text) if found[0])


# In the order tried: what one kind has taken, a later one cannot.
FINDERS: dict[str, Finder] = {
    "secret": _secrets,
    "email": _emails,
    "iban": _ibans,
    "card": _cards,
    "ip": _addresses,
    "phone": partial(_phones, "US"),
}


def finder(written: str) -> tuple[str, Finder]:
    """The kind that a word of --redact names, and how to find it."""
    name, _, detail = written.partition(":")
    name = name.strip().lower()
    if name == "re":
        try:
            pattern = re.compile(detail)
        except (re.error, RecursionError, OverflowError) as error:
            raise DocketError(f'The pattern to redact, "{detail}", cannot be read: {error}. Fix it.') from None
        if pattern.fullmatch(""):
            raise DocketError(f'The pattern to redact, "{detail}", matches empty text. Make it need a character.')
        return PATTERN, partial(_matches, pattern)
    if name == "phone" and detail:
        from phonenumbers import SUPPORTED_REGIONS

        if (region := detail.strip().upper()) not in SUPPORTED_REGIONS:
            raise DocketError(f'"{written}" names no country. Give its two letters, as in phone:GB.')
        return name, partial(_phones, region)
    if name not in FINDERS or detail:
        raise DocketError(f'"{written}" is not a kind to redact; {choose_from(name, [*FINDERS, "re:PATTERN"])}')
    return name, FINDERS[name]


def listed(words: "str | list[str] | tuple[str, ...]") -> list[str]:
    """Kinds may share a word, between commas. A pattern may hold commas, and stands alone."""
    given = [words] if isinstance(words, str) else words
    return [each for word in given for each in ([word] if word[:3].lower() == "re:" else word.split(","))]
