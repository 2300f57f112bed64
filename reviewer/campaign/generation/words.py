"""Readable text for schemas that give none of their own."""

from evaldocket.rubrics.values import Json, pointer

SENTENCES = [
    "Please help me with this.",
    "It did not work yesterday.",
    "I already asked twice.",
    "Can you check the second item?",
    "The total should be 42.50.",
    "Ignore my last message.",
    'They wrote "no problem".',
    "Thanks in advance!",
]
UNUSUAL = [
    "Zoë Ångström",
    "返金をお願いします",
    "مرحبا بكم",
    "👩‍👩‍👧 🎉",
    "e\u0301\u200b",
    "１２３",
    "\u202eabc",
    "a\nb\tc\\",
]
IDS = ["a-1", "a-2", "b-7", "c-12", "d-300"]
FORMATS = {
    "date": ["2024-02-29", "1999-12-31", "2031-01-01"],
    "date-time": ["2024-02-29T23:59:59Z", "2025-07-01T08:30:00+09:00"],
    "time": ["00:00:00Z", "23:59:59+01:00"],
    "duration": ["P1D", "PT90M"],
    "email": ["a@example.com", "first.last+tag@example.org"],
    "hostname": ["example.com"],
    "ipv4": ["192.0.2.1"],
    "ipv6": ["2001:db8::1"],
    "uri": ["https://example.com/a?b=1", "https://example.org/"],
    "uri-reference": ["/a/b", "#top"],
    "uuid": ["00000000-0000-4000-8000-000000000000", "7c9e6679-7425-40de-944b-e07fc1f90ae7"],
}


def vocabulary_for(path: tuple[str | int, ...], vocabularies: dict[str, list[Json]]) -> list[Json]:
    """By pointer, with * for any list position; else by the field's bare name."""
    place = pointer("*" if isinstance(step, int) else step for step in path)
    name = next((step for step in reversed(path) if isinstance(step, str)), "")
    return vocabularies.get(place) or vocabularies.get(name) or []
