"""From a rubric's entry to a criterion, with each of its mistakes reported by line."""

from collections.abc import Iterator
from dataclasses import replace

from evaldocket.rubrics.checks.findings import FINDING_PREFIX
from evaldocket.rubrics.contract.criteria import FAIL, PASS, RESERVED, Criterion, fold
from evaldocket.rubrics.contract.entries import CriterionEntry, TrustEntry, read_entry
from evaldocket.rubrics.contract.kinds import CHOICE, MULTI, NUMBER, PAIR, PAIR_OPTIONS
from evaldocket.rubrics.contract.yamlfile import YamlFile
from evaldocket.rubrics.errors import Place
from evaldocket.rubrics.record import MAX_PLAIN
from evaldocket.rubrics.wording import choose_from

_OF_KINDS = {"options": (CHOICE, MULTI), "ordered": (CHOICE,), "threshold": (CHOICE,), "range": (NUMBER,)}


def criterion_from(file: YamlFile, place: Place, entry: CriterionEntry) -> Criterion:
    written = tuple(option.strip() for option in entry.options)
    criterion = Criterion(
        id=entry.id.strip(),
        question=entry.question.strip(),
        options={NUMBER: (), PAIR: PAIR_OPTIONS}.get(entry.kind, written),
        ordered=entry.ordered,
        guidance=entry.guidance.strip(),
        severity=entry.severity,
        owner=entry.owner,
        kind=entry.kind,
        range=(entry.range[0], entry.range[1]) if entry.range else None,
        threshold=entry.threshold,
        shows=tuple(dict.fromkeys(entry.shows)),
    )
    for inside, what, remedy in _mistakes(entry, criterion):
        file.mistake((*place, *inside), what, remedy)
    read_entry(TrustEntry, file, (*place, "trust"), entry.trust)
    exact = {fold(option): option for option in criterion.options}
    others = [(old, new) for each in entry.adopts.values() for old, new in each.items()]
    others += [(spelling, new) for new, spellings in entry.spellings.items() for spelling in spellings]
    return replace(criterion, renamed=tuple((fold(old), exact.get(fold(new), new)) for old, new in others))


def _mistakes(entry: CriterionEntry, criterion: Criterion) -> Iterator[tuple[Place, str, str]]:
    name, options, met = criterion.id, criterion.options, set[str]()
    if name.startswith(FINDING_PREFIX) or len(name) > MAX_PLAIN:
        remedy = f'use up to {MAX_PLAIN} characters, not starting with "{FINDING_PREFIX}"'
        yield ("id",), f'"{name}" cannot name a criterion', remedy
    for key, kinds in _OF_KINDS.items():
        if key in entry.model_fields_set and entry.kind not in kinds:
            yield (
                (key,),
                f'a criterion of the kind {entry.kind} has no "{key}"',
                f"remove it, or write kind: {kinds[0]}",
            )
    if entry.kind == NUMBER and not (criterion.range and criterion.range[0] < criterion.range[1]):
        yield ("range",), "a number needs its lowest and its highest value", "write, for example, range: [0, 10]"
    if entry.kind == MULTI and "options" not in entry.model_fields_set:
        yield ("kind",), "this question has nothing to choose from", "add options"
    if entry.kind != NUMBER and len(options) < 2:
        yield ("options",), "a question needs at least two options", "add more"
    for index, option in enumerate(options):
        if not 0 < len(option) <= MAX_PLAIN:
            yield ("options", index), "an option is empty or too long", f"use 1 to {MAX_PLAIN} characters"
        elif fold(option) in RESERVED:
            yield ("options", index), f'the option "{option}" is reserved', "remove it: not knowing is counted apart"
        elif fold(option) in met:
            yield ("options", index), f'duplicate option "{option}"', "letter case and spaces do not tell them apart"
        met.add(fold(option))
    if entry.threshold is not None and entry.kind == CHOICE and not {PASS, FAIL} <= met:
        yield ("threshold",), "a threshold parts pass from fail", "give the criterion those options, or remove it"
    if entry.shows and "output" not in entry.shows and entry.kind == PAIR:
        yield ("shows",), "a pair cannot be judged without its outputs", "add output"
    targets = [(("adopts", old), new) for old, each in entry.adopts.items() for new in each.values()]
    for inside, new in [*targets, *((("spellings", new), new) for new in entry.spellings)]:
        if criterion.vote(new) is None if entry.kind == NUMBER else fold(new) not in met:
            yield inside, f'"{new}" is not an option', choose_from(new, options) if options else "write a number"
    meant = {option: option for option in met}
    for new, spellings in entry.spellings.items():
        for spelling in spellings:
            if meant.setdefault(fold(spelling), fold(new)) != fold(new) or fold(spelling) in RESERVED:
                yield ("spellings", new), f'"{spelling}" already means something else', "remove it"
