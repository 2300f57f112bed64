"""The search for weak slices that nobody named: where a grader errs, people disagree or the system fails."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from evaldocket.reports.agreement import no_such_grader
from evaldocket.reports.labels import Outputs
from evaldocket.results import AsText, Hidden, Model, Result, computed
from evaldocket.rubrics.checks.expressions import variables
from evaldocket.rubrics.filters import ANY, WHERE, Filter, Term, slice_key
from evaldocket.rubrics.kinds import Number
from evaldocket.rubrics.values import Json, dumps
from evaldocket.stats import subgroups
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.sampling import sample_of
from evaldocket.stats.sheet import NONE, Floats, Ints, Mask
from evaldocket.stats.subgroups import FAMILIES
from evaldocket.store import catalog
from evaldocket.store.database import Connection, Store
from evaldocket.store.queries import cases, samples
from evaldocket.store.queries.cases import Case
from evaldocket.store.queries.selection import Selection
from evaldocket.store.words import BREAK, words_of
from evaldocket.text import Page, in_words, plural

_DEPTH, _FIELDS, _WORDS, _WORDS_OF_A_CASE = 3, 60, 800, 2000
_CUTS = (0.1, 0.25, 0.5, 0.75, 0.9)
_HANDICAPS = {"slice": 0.0, "value": 0.1, "number": 0.3, "word": 0.6}
_NAME = re.compile(r"(?!(?:true|false|null|in)$)[A-Za-z_]\w*", re.ASCII)
_QUOTABLE = re.compile(r"""[^'"\\]{0,40}""")


@dataclass(frozen=True, eq=False)
class Conditions:
    terms: list[Term]
    handicaps: Floats
    holds: Mask  # A row for each output, and a column for each term.
    row_of: dict[int, int]

    @property
    def on_output(self) -> Mask:
        return np.array([each.key == WHERE and bool(re.match(r"(size\()?output", each.value)) for each in self.terms])


def conditions_on(cases: Iterable[Case]) -> Conditions:
    rows: dict[tuple[str, Term], list[int]] = defaultdict(list)
    words: dict[str, list[int]] = defaultdict(list)
    numbers: dict[str, dict[int, float]] = defaultdict(dict)
    row_of: dict[int, int] = {}
    for row, case in enumerate(cases):
        row_of[case.id] = row
        for name, value in case.slices.items():
            if value != ANY:
                rows["slice", Term(slice_key(name), value)].append(row)
        for name, whole in variables(case.record).items():
            for (path, value), _ in zip(_fields(name, whole, _DEPTH), range(_FIELDS), strict=False):
                if (literal := _literal(value)) is not None:
                    rows["value", Term(WHERE, f"{path} == {literal}")].append(row)
                if isinstance(value, str | list):
                    numbers[f"size({path})"][row] = len(value)
                elif type(value) in (int, float) and abs(value) < 2**53:
                    numbers[path][row] = value
        said = [word for word in dict.fromkeys(words_of(case.record).split()) if word != BREAK]
        for word in said[:_WORDS_OF_A_CASE]:
            words[word].append(row)

    def divides(members: list[int]) -> bool:
        return FAMILIES <= len(members) <= len(row_of) - FAMILIES

    rows |= {("number", term): members for path, each in numbers.items() for term, members in _thresholds(path, each)}
    telling = sorted(
        (word for word in words if divides(words[word]) and word not in ENGLISH_STOP_WORDS),
        key=lambda word: (-len(words[word]), -len(word)),
    )
    rows |= {("word", Term(None, word)): words[word] for word in telling[:_WORDS] if len(word) <= 40}
    kept = [key for key in rows if divides(rows[key])]
    holds = np.zeros((len(row_of), len(kept)), bool)
    for column, key in enumerate(kept):
        holds[rows[key], column] = True
    return Conditions([term for _, term in kept], np.array([_HANDICAPS[kind] for kind, _ in kept]), holds, row_of)


def _fields(path: str, value: Json, depth: int) -> Iterator[tuple[str, Json]]:
    if not isinstance(value, dict):
        yield path, value
    elif depth:
        for key, item in value.items():
            if _NAME.fullmatch(key):
                yield from _fields(f"{path}.{key}", item, depth - 1)
            elif quoted := _literal(key):
                yield from _fields(f"{path}[{quoted}]", item, depth - 1)


def _literal(value: Json) -> str | None:
    if isinstance(value, str):
        return f"'{value}'" if _QUOTABLE.fullmatch(value) and value.isprintable() else None
    return dumps(value) if isinstance(value, bool) else None


def _thresholds(path: str, by_row: dict[int, float]) -> Iterator[tuple[Term, list[int]]]:
    """Cuts are rounded to two figures, to be read and remembered."""
    rows, values = np.array(list(by_row)), np.array(list(by_row.values()), float)
    for cut in dict.fromkeys(float(f"{each:.2g}") for each in np.quantile(values, _CUTS, method="lower")):
        written = int(cut) if cut.is_integer() else cut
        yield Term(WHERE, f"{path} > {written}"), rows[values > cut].tolist()
        yield Term(WHERE, f"{path} <= {written}"), rows[values <= cut].tolist()


MOST = 5000  # Outputs in one search.
_CODES, _FEWEST = 5, 10  # The codes that are searched by themselves, and the outputs that one needs.
GRADER, LABELS, FINDINGS = "grader", "labels", "findings"


@dataclass(frozen=True, eq=False)
class Problem:
    """Something that goes wrong on some outputs, and a fair sample of outputs to look for it in."""

    about: str
    criterion: str | None
    grader: str | None
    ids: Ints
    family: Ints
    bad: Mask
    weight: Floats
    code: str | None = None


class Topic(Model):
    """What a search looks for: a grader's mistakes, people's fails or findings."""

    about: str
    criterion: str | None
    grader: str | None
    code: str | None


class WeakSlice(Topic):
    """A slice where the problem is commoner than in the rest."""

    filter: AsText[Filter]
    n: int  # Like the figures, of the half that confirmed it.
    rate: Estimate
    rest: Estimate


class Search(Topic):
    """One search, and the size of its sample."""

    outputs: int
    families: int
    found: Hidden[list[WeakSlice]]


class DiscoverResult(Result):
    """The weak slices of a run, and what was searched."""

    run: str
    searched: list[Search]

    @computed
    def found(self) -> list[WeakSlice]:
        return [each for search in self.searched for each in search.found]


def discover(store: Store, chosen: Filter, grader: str | None) -> DiscoverResult:
    """With a grader, only its mistakes. With a criterion, no findings. The holdout is never searched."""
    with store.read() as db:
        run = next(iter(chosen.values("run")), None) or catalog.find_run(db, None).name
        within = chosen.without("run").plus("run", run)
        shown = (within if len(catalog.list_runs(db)) > 1 else chosen.without("run")).without("criterion")
        troubles = [
            trouble
            for outputs in Outputs.each(db, Selection(db, within), by_option=True)
            if outputs.held[outputs.newest.id].current and (outputs.asked or outputs.bases())
            for trouble in _of_criterion(outputs, grader)
        ]
        if grader and not troubles:
            raise no_such_grader(grader)
        if not grader and not chosen.values("criterion"):
            troubles += _of_findings(db, within)
        ids = sorted({n for trouble in troubles for n in trouble.ids.tolist()})
        known = conditions_on(case for n in range(0, len(ids), 200) for case in cases.each(db, ids[n : n + 200]))
    tested = []
    for trouble in troubles:
        holds = known.holds[[known.row_of[n] for n in trouble.ids.tolist()]]
        # A check reads the output, so a condition on that would only say the check again.
        handicaps = np.where(known.on_output * (trouble.about == FINDINGS), np.inf, known.handicaps)
        tested.append(subgroups.tested(subgroups.Table(holds, handicaps, trouble.family, trouble.bad, trouble.weight)))

    def searched(trouble: Problem, strong: Iterable[subgroups.Tested]) -> Search:
        topic, found = {name: getattr(trouble, name) for name in Topic.model_fields}, []
        for each in strong:
            chosen = shown + Filter(tuple(known.terms[n] for n in each.terms))
            found.append(
                WeakSlice(**topic, filter=chosen, n=each.rate.n, rate=each.rate.figure(), rest=each.rest.figure())
            )
        return Search(**topic, outputs=len(trouble.ids), families=len(np.unique(trouble.family)), found=found)

    return DiscoverResult(run=run, searched=list(map(searched, troubles, subgroups.survivors(tested))))


def _of_criterion(outputs: Outputs, only: str | None) -> Iterator[Problem]:
    """Only labels of the sample: hunted ones would invent slices."""
    asked, title = (outputs.sheet.batch != NONE) | (outputs.sheet.label >= 0), outputs.name
    title += f": {outputs.option}" if outputs.option else ""
    people = [None] if only is None and outputs.sheet.passing is not None and not outputs.option else []
    for grader in [*outputs.graders(only), *people]:
        rows = np.flatnonzero(asked & outputs.unseen_by(grader or ""))
        sheet = outputs.take(rows)
        sample = sample_of(sheet, grader or sheet.lead)
        if grader is None:
            used, bad = sample.used, sheet.label != sheet.passing
        elif isinstance(kind := outputs.criterion.answers, Number) and sheet.numbers is not None:
            gap = np.abs(sheet.scores[grader] - sheet.numbers)
            used, bad = sample.used & ~np.isnan(gap), gap > kind.tolerance + 1e-9
        else:
            used, bad = sample.used & (sample.verdict >= 0), sample.verdict != sheet.label
        kept = np.flatnonzero(used)[:MOST]
        columns = (outputs.columns.ids[rows][kept], sheet.family[kept], bad[kept], sample.weight[kept])
        yield Problem(GRADER if grader else LABELS, title, grader, *columns)


def _of_findings(db: Connection, within: Filter) -> Iterator[Problem]:
    """Any finding, and then each of the commonest codes, since each may have a cause of its own."""
    family = samples.any_outputs(db, Selection(db, within.plus("is", "unanswered", negated=True)), MOST)
    ids, by_code = np.array(list(family), int), samples.failing(db, list(family))
    common = sorted((code for code in by_code if len(by_code[code]) >= _FEWEST), key=lambda code: -len(by_code[code]))
    for code in [None, *common[:_CODES]] if len(by_code) > 1 else by_code:
        bad = np.isin(ids, by_code[code] if code else np.concatenate(list(by_code.values())))
        yield Problem(FINDINGS, None, None, ids, np.array(list(family.values())), bad, np.ones(len(ids)), code)


def draw_discovery(page: Page, discovery: DiscoverResult) -> None:
    if not discovery.searched:
        page.say(f"Run {discovery.run} has no finding, grade or pass-or-fail question to search by.")
    for trouble in discovery.searched:
        found = trouble.found
        if trouble.code and not found:
            continue
        heading, deed = _words(trouble)
        page.heading(heading)
        for each in found:
            remark = "   (a word in the case)" * bool(each.filter.values(None))
            page.add([(str(each.filter), "key"), (remark, "dim")], str(each.filter))  # Unwrapped, to be copied.
            page.say(f"  {in_words(each.rate)} of {each.n:,} {deed}, against {in_words(each.rest)} of the rest.")
        if not found:
            page.say(_why_none(trouble), "dim")
    if first := next(iter(discovery.found), None):
        page.add([])
        page.say("Each was found in one half of the families, and its figures are from the other half.", "dim")
        page.add(
            [(f"To read its cases: evaldocket review --screen cases --filter {_for_a_shell(str(first.filter))}", "dim")]
        )


def _words(trouble: Search) -> tuple[str, str]:
    if trouble.about == GRADER:
        return f"Where {trouble.grader} errs on {trouble.criterion}", "are graded wrongly"
    if trouble.about == LABELS:
        return f"Where people fail outputs on {trouble.criterion}", "fail"
    if trouble.code:
        return f"Where outputs have {trouble.code}", "have it"
    return "Where outputs fail a check", "have a finding"


def _why_none(trouble: Search) -> str:
    size = f"{plural(trouble.outputs, 'sampled output')} of {trouble.families:,} families"
    if trouble.families < 4 * FAMILIES:
        more = " Label more in the queue's order." * bool(trouble.criterion)
        return f"Too few to search: {size}, where it takes about {4 * FAMILIES} families.{more}"
    return f"No slice was confirmed in {size}. A small one could still be there."


def _for_a_shell(text: str) -> str:
    """CEL has both kinds of quote, and reads better with the double ones escaped than as `shlex` would put it."""
    return shlex.quote(text) if "'" not in text or "!" in text else '"' + re.sub(r'(["$`\\])', r"\\\1", text) + '"'
