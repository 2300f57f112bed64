"""A filter as SQL. Each term is an indexed list of output ids."""

from collections import defaultdict
from collections.abc import Container, Iterator
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    FromClause,
    Select,
    Table,
    and_,
    bindparam,
    case,
    cast,
    false,
    func,
    literal_column,
    or_,
    select,
    text,
    union_all,
)

from evaldocket.rubrics.checks.findings import SEVERITIES, Finding
from evaldocket.rubrics.checks.gold import field_pointer
from evaldocket.rubrics.criteria import ABSTAIN, ERROR, FINDING_OPTIONS, REAL, Criterion, fold, name_key
from evaldocket.rubrics.filters import (
    ANY,
    BY,
    KEYS,
    NOTE,
    OF_FIELDS,
    SAVED,
    SLICE_PREFIX,
    WHERE,
    YIELDING,
    Filter,
    FilterError,
    Term,
    code_and_place,
    moment_of,
)
from evaldocket.rubrics.kinds import MULTI, Number, list_in
from evaldocket.rubrics.record import ORIGINS, Record
from evaldocket.rubrics.values import any_position, unpack
from evaldocket.store import catalog, decisions, families, names, notes, search, shapes, splits
from evaldocket.store.database import Store
from evaldocket.store.labels import INHERITED, RULING, UNCLEAR
from evaldocket.store.models import (
    INDEXED_TOGETHER,
    NOT_VALID,
    answers,
    bodies,
    covered,
    criteria,
    field_counts,
    findings,
    grades,
    journal,
    outputs,
    properties,
    run_criteria,
    runs,
    shrinks,
    strata,
    tags,
    tasks,
)
from evaldocket.store.names import find_slice, in_slice, own_key
from evaldocket.store.queries import cases
from evaldocket.store.splits import HELD
from evaldocket.store.words import Phrase, spaced, words, words_of

# Filters on a time or a latency. Their indexes go block by block, so that matches come nearly in the order of ids.

RANGED = ("since", "until", "slower")
_BLOCK: ColumnElement[int] = outputs.c.id.op("/")(literal_column(str(INDEXED_TOGETHER)))


def condition(term: Term) -> ColumnElement[bool]:
    if term.key != "slower":
        return outputs.c.moment >= moment_of(term) if term.key == "since" else outputs.c.moment < moment_of(term)
    if not term.value.replace(".", "", 1).isdecimal():
        raise FilterError(f'"{term}" needs milliseconds, as in slower:800.')
    return outputs.c.latency_us >= round(min(float(term.value), 1e12) * 1000)


def page(db: Connection, conditions: list[ColumnElement[bool]], size: int, after: int, before: int | None) -> list[int]:
    """The outputs next to an id that meet the conditions, one of which is a range. An empty block costs one probe."""
    end = (db.scalar(select(func.max(outputs.c.id))) or 0) + 1
    end, order = min(before or end, end), list[Any]([_BLOCK, outputs.c.id])
    numbers = range(after // INDEXED_TOGETHER, end // INDEXED_TOGETHER + 1)
    between = (outputs.c.id + 0).between(after + 1, end - 1)  # Said plainly, it would be walked instead of the index.
    found = select(outputs.c.id).where(_BLOCK.in_(numbers), between, *conditions)
    return sorted(db.scalars(found.order_by(*(order if before is None else [n.desc() for n in order])).limit(size)))


_UNANSWERED = outputs.c.stop.is_not(None) & (outputs.c.stop == "error")
_CONDITIONS = {
    "valid": outputs.c.sound & outputs.c.stop.is_(None),
    "invalid": and_(text(NOT_VALID), ~_UNANSWERED),
    "unanswered": _UNANSWERED,
    "refused": outputs.c.stop.is_not(None) & (outputs.c.stop == "refusal"),
    "truncated": outputs.c.stop.is_not(None) & (outputs.c.stop == "truncated"),
    "repaired": outputs.c.repaired_valid & ~outputs.c.sound,
    "retried": outputs.c.retries.is_not(None),
    "cold": outputs.c.cold,
    "gold": outputs.c.field_set_id.is_not(None),
    "invalid-request": outputs.c.invalid_request,
}


def outputs_in(db: Connection, state: str, chosen: Filter) -> Select[Any] | None:
    if state == "failure":
        return select(findings.c.output_id).where(findings.c.code != "CHECK_ERROR")
    if state in ("confirmed", "undecided"):
        return by_verdict(db, chosen, confirmed=state == "confirmed")
    return select(outputs.c.id).where(_CONDITIONS[state]) if state in _CONDITIONS else None


def finding_pools(db: Connection, chosen: Filter) -> dict[str, list[int]]:
    """The strata of the findings that have the filter's code and severity, by code."""
    pools, alike = defaultdict[str, list[int]](list), defaultdict(list)
    codes = [code_and_place(value)[0] for value in chosen.values("code")]
    for pool, kind in db.execute(select(strata.c.id, strata.c.kind).where(strata.c.criterion_id.is_(None))).all():
        alike[kind].append(pool)
    for kind, ids in alike.items():
        severity, code, _ = unpack(kind)
        wanted = [(severity, chosen.values("severity")), (code, codes)]
        if all(value.lower() in (has.lower(), ANY) for has, values in wanted for value in values):
            pools[code] += ids
    return pools


def by_verdict(db: Connection, chosen: Filter, *, confirmed: bool) -> Select[Any]:
    """A label outranks a replay: the check may be wrong."""
    agreed = {n: each.id for n, each in decisions.current(db).items() if each.act == decisions.CONFIRM}
    code_of = dict(db.execute(select(shrinks.c.id, shrinks.c.code).where(shrinks.c.id.in_(agreed))).all())
    conditions, pools = [], finding_pools(db, chosen)
    for code, ids in pools.items():
        shown = shrinks.c.confirmed_by_replay | shrinks.c.id.in_(agreed)
        replayed = select(shrinks.c.id).where(shrinks.c.output_id == tasks.c.output_id, shrinks.c.code == code, shown)
        its = covered.c.decision_id.in_([decision for n, decision in agreed.items() if code_of[n] == code])
        known = (
            replayed.exists()
            | select(covered.c.output_id).where(covered.c.output_id == tasks.c.output_id, its).exists()
        )
        unlabelled = tasks.c.label.is_(None)
        verdict = (tasks.c.label == REAL) | (unlabelled & known) if confirmed else unlabelled & ~known
        conditions.append((tasks.c.stratum_id + 0).in_(ids) & verdict)  # By that index, a page would need a sort.
    if not confirmed:
        asked = select(tasks.c.output_id).where(tasks.c.output_id == findings.c.output_id, or_(false(), *conditions))
        return select(findings.c.output_id).where(findings.c.code.in_(pools), asked.exists())
    own = tasks.alias()
    vouched_for = union_all(
        select(own.c.output_id).where(own.c.label == REAL), select(shrinks.c.output_id), select(covered.c.output_id)
    )
    return select(tasks.c.output_id).where(tasks.c.output_id.in_(vouched_for), or_(false(), *conditions))


_STAMP = select(*(select(func.max(table.c.id)).scalar_subquery() for table in (outputs, journal)))
_REMEMBERED = 4


def where(db: Connection, source: str, run_ids: list[int]) -> Select[Any]:
    """A screen asks for the same filter several times, so a connection remembers its last few answers."""
    known: dict[object, list[int]] = db.info.setdefault("where", {})
    if (key := (source, *run_ids, tuple(db.execute(_STAMP).one()))) not in known:
        for old in list(known)[:-_REMEMBERED]:
            del known[old]
        known[key] = matching(db, source, run_ids)
    return listed(known[key])


def listed(ids: list[int]) -> Select[Any]:
    return select(outputs.c.id).where(outputs.c.id.in_(bindparam(None, ids, expanding=True, literal_execute=True)))


def matching(db: Connection, source: str, run_ids: list[int]) -> list[int]:
    from evaldocket.rubrics.checks.expressions import Where  # Only now, since it loads CEL.

    condition, rows = Where(source), select(outputs.c.id, bodies.c.record).select_from(outputs.join(bodies))
    rows = rows.where(outputs.c.purged.is_(None), *([outputs.c.run_id.in_(run_ids)] if run_ids else []))
    read = db.execute(rows, execution_options={"yield_per": 20})
    found = [n for n, body in read if condition.holds(Record.from_body(unpack(body)))]
    condition.require_one_answer()
    return found


DECIDED = grades.c.verdict.not_in([ABSTAIN, ERROR])


def contradicts(criteria: dict[int, Criterion]) -> ColumnElement[bool]:
    """For a grade joined to its task. Two numbers that are close do not."""
    gap = func.abs(cast(grades.c.verdict, Double) - cast(tasks.c.label, Double))
    numbers = [
        (DECIDED & (grades.c.criterion_id == n), gap > each.answers.tolerance + 1e-9)
        for n, each in criteria.items()
        if isinstance(each.answers, Number)
    ]
    unequal = DECIDED & (grades.c.verdict != tasks.c.label)
    return case(*numbers, else_=unequal) if numbers else unequal


# A filter as SQL. Each term is an indexed list of output ids: one is walked, and the others are probed.

# The keys that are likely to match the fewest come first.
_DRIVERS = ("id", "family", "tag", "is", "code", "wrong", "label", None, "severity", "grade")
_LAST_ID = 2**31 - 1
_COUNTED_TOGETHER = 2**17
_FEW_TWINS = 5000
_MISSES = 5  # Records that are read in vain before the index is asked.
_OF_FINDINGS = ("code", "severity", "owner", "wrong")
_OF_GRADERS = ("grader", "agrees", "differs")
_FINDING_STATES = ("failure", "invalid", "confirmed", "undecided")
_PRYING = (None, "id", "family")
_SPLITS = (*splits.SPLITS, splits.CONTAMINATED)
_BASES = {"ruled": RULING, "unclear": UNCLEAR, "inherited": INHERITED}


class Selection:
    """The outputs that a filter picks. `criterion:` and `grader:` also narrow `grade:`, `label:` and `is:`.

    An import's outputs are left out until it is complete, unless `unfinished` ones are wanted too.
    Sealed outputs are left out, unless it is only for `counting` and cannot single one out by its text or id.
    In counting a stretch of time, an output that several runs hold is counted once, by its latest copy.
    """

    def __init__(self, db: Connection, chosen: Filter, *, counting: bool = False, unfinished: bool = False) -> None:
        self.filter, self._shows_unfinished = chosen, unfinished
        self._criteria = catalog.all_criteria(db) if chosen else {}
        self.criterion_ids: set[int] | None = None  # The questions in scope; None for all.
        for name in chosen.values("criterion"):
            named = self._named_criteria(db, name)
            self.criterion_ids = named if self.criterion_ids is None else named & self.criterion_ids
        named_graders = {term.value for term in chosen.terms if term.key in _OF_GRADERS}
        self._graders = {name: names.find_graders(db, name) for name in sorted(named_graders)}
        ranked = sorted(
            chosen.terms, key=lambda t: _DRIVERS.index(t.key) if t.key in _DRIVERS else 10 + (t.key in KEYS)
        )
        self._lists = [(term.negated, self._list(db, term)) for term in ranked]
        self._walked = next((place for place, (negated, _) in enumerate(self._lists) if not negated), -1)
        # SQLite's search index takes a hundred times as long to probe for an id as to list one.
        searches = {place for place, term in enumerate(ranked) if term.key is None and db.dialect.name == "sqlite"}
        self._gathered = searches - {self._walked}
        self._ranged = self._walked >= 0 and ranked[self._walked].key in RANGED and ranked[self._walked]
        own = {term: own_key(db, term) for term in chosen.terms}
        starred = {place for place in searches if ranked[place].value.endswith("*")}
        self._beginning = Phrase(ranked[self._walked].value) if self._walked in starred else None
        # With no list to walk, ids that are all left out are passed over by counting them, which is far quicker.
        sliced = {n for n, t in enumerate(ranked) if t.key == "origin" or not (t.key in (None, *KEYS) or own[t])}
        self._counted = [self._lists[place][1] for place in (searches - starred) | sliced if self._walked < 0]
        self.by_notes = NOTE in own.values()
        voted = any(key == BY and not term.negated for term, key in own.items()) or "labelled" in chosen.values("is")
        self.settled_too = chosen.about_votes or voted  # A queue then serves what others have answered, too.
        prying = self.by_notes or any(key == "extra" and term.value != ANY for term, key in own.items())
        prying = prying or WHERE in own.values() or any(term.key in _PRYING for term in chosen.terms)
        self.hides_sealed = not splits.is_unsealed(db) and (not counting or prying)
        if self.hides_sealed:
            self._lists.append((True, select(outputs.c.id).where(outputs.c.split.in_(splits.SEALED))))
        self._hiding = len(self._lists)
        self._hide_unfinished(db)
        by_time = counting and not chosen.values("run") and any(map(chosen.values, ("since", "until")))
        self.copies = self._earlier_copies(db) if by_time else []
        if self.copies:
            self._lists.insert(self._hiding, (True, listed(self.copies)))
            self._hiding += 1

    def _hide_unfinished(self, db: Connection) -> None:
        """Asked again for each page, since a screen keeps its selection while imports come and go."""
        self.unfinished = [] if self._shows_unfinished else catalog.unfinished_imports(db)
        theirs = select(outputs.c.id).where(outputs.c.import_id.in_(self.unfinished))
        self._lists = self._lists[: self._hiding] + [(True, theirs)] * bool(self.unfinished)

    def _earlier_copies(self, db: Connection) -> list[int]:
        """The matches that a later run repeats with the same id, time, input and output, as overlapping exports do."""
        ends = select(func.min(outputs.c.moment), func.max(outputs.c.moment), outputs.c.run_id)
        ranged = [condition(t) for t in self.filter.terms if t.key in ("since", "until") and not t.negated]
        spans = sorted(db.execute(ends.where(*ranged).group_by(outputs.c.run_id)).all())
        overlapping, furthest = set[int](), (float("-inf"), 0)
        for start, end, run_id in spans:
            if start <= furthest[0]:
                overlapping |= {run_id, furthest[1]}
            furthest = max(furthest, (end, run_id))
        if not overlapping:
            return []
        own, copy = outputs.alias(), outputs.alias()
        same = [copy.c[name] == own.c[name] for name in ("family_id", "content", "name", "attempt", "moment")]
        later = select(copy.c.id).where(*same, copy.c.id > own.c.id, *self.holds(copy.c.id))
        found = select(own.c.id).where(own.c.run_id.in_(overlapping), later.exists(), *self.holds(own.c.id))
        return list(db.scalars(found))

    def within(self, output_id: ColumnElement[int]) -> list[ColumnElement[bool]]:
        """Like `holds`, for a query that goes through all matches."""
        return [output_id.in_(self.ids())] if self._lists else []

    def holds(self, output_id: ColumnElement[int], *, skip: Container[int] = ()) -> list[ColumnElement[bool]]:
        """Conditions for a query that has an output's id."""
        conditions: list[ColumnElement[bool]] = []
        for place, (negated, ids) in enumerate(self._lists):
            if place not in skip:
                listed = ids.subquery()
                found = select(listed.c[0]).where(listed.c[0] == output_id).correlate_except(listed).exists()
                conditions.append(~found if negated else found)
        return conditions

    def ids(self, after: int = 0, before: int = _LAST_ID, *, once: bool = True) -> Select[Any]:
        """Every match between two ids, in one column."""

        def between(ids: Select[Any]) -> Select[Any]:
            column = ids.subquery().c[0]
            return select(column).where(column > after, *([column < before] if before < _LAST_ID else []))

        walked = between(self._lists[self._walked][1] if self._walked >= 0 else select(outputs.c.id))
        column = walked.selected_columns[0]
        for negated, ids in (self._lists[place] for place in self._gathered):
            walked = walked.where(column.not_in(between(ids)) if negated else column.in_(between(ids)))
        return (walked.distinct() if once else walked).where(*self.holds(column, skip={self._walked, *self._gathered}))

    def page(self, db: Connection, size: int, *, after: int = 0, before: int | None = None) -> list[int]:
        """The matches next to an id, in the order imported."""
        self._hide_unfinished(db)
        if self._ranged and not self._gathered:
            conditions = [condition(self._ranged), *self.holds(outputs.c.id, skip={self._walked})]
            return page(db, conditions, size, after, before)
        if any(_only_origin(db, origin.lower()) for origin in self.filter.values("origin", negated=True)):
            return []
        backwards, found = before is not None, list[int]()
        if not (self._gathered or self._counted or self._beginning):
            return self._first(db, size, after, before or _LAST_ID, backwards=backwards)
        end = min(before or _LAST_ID, (db.scalar(select(func.max(outputs.c.id))) or 0) + 1)
        if self._beginning and not self._gathered:
            read = self._read(db, self._beginning, size, after, end, backwards=backwards)
            return self._first(db, size, after, end, backwards=backwards) if read is None else read
        widest = _COUNTED_TOGETHER if self._counted else _LAST_ID
        for span in _stretches(after, end, 4 * size, widest, backwards=backwards):
            if not any(_fills(db, ids, *span) for ids in self._counted):
                found += self._first(db, size - len(found), *span, backwards=backwards)
                if len(found) == size:
                    break
        return sorted(found)

    def _read(
        self, db: Connection, phrase: Phrase, size: int, after: int, before: int, *, backwards: bool
    ) -> list[int] | None:
        """A page from the nearest records themselves. None where too few of them match to tell.

        For a beginning, SQLite's index first merges the lists of all words that have it, however small the page.
        """
        low, high = next(_stretches(after, before, 2 * size, _LAST_ID, backwards=backwards), (after, before))
        rows = select(outputs.c.id).where(outputs.c.id > low, outputs.c.id < high, outputs.c.purged.is_(None))
        ids = sorted(db.scalars(rows.where(*self.holds(outputs.c.id, skip={self._walked}))), reverse=backwards)
        if ids and cases.within_budget(db, ids) != ids:
            return None
        found, records = list[int](), cases.records_of(db, ids)
        for read, n in enumerate(ids):
            if read > 2 * len(found) + _MISSES:
                return None
            found += [n] * (phrase.sought in spaced(words_of(records[n])))
            if len(found) == size:
                return sorted(found)
        return sorted(found) if (low, high) == (after, before) else None

    def _first(self, db: Connection, size: int, after: int, before: int, *, backwards: bool) -> list[int]:
        """Repeats are dropped here. Asked for distinct ids, SQLite would sort every match of several codes."""
        found: set[int] = set()
        while len(found) < size:
            column = (ids := self.ids(after, before, once=False)).selected_columns[0]
            some = db.scalars(ids.order_by(column.desc() if backwards else column).limit(size)).all()
            found.update(some)
            if len(some) < size:
                break
            after, before = (after, some[-1]) if backwards else (some[-1], before)
        return sorted(sorted(found, reverse=backwards)[:size])

    def count(self, db: Connection) -> int:
        self._hide_unfinished(db)
        return db.execute(select(func.count()).select_from(self.ids().subquery())).scalar_one()

    def has(self, db: Connection, output_id: int) -> bool:
        return db.scalar(select(outputs.c.id).where(outputs.c.id == output_id, *self.holds(outputs.c.id))) is not None

    def pages(self, db: Connection) -> Iterator[list[int]]:
        after = 0
        while page := self.page(db, 500, after=after):
            yield page
            after = page[-1]

    def twins_of(self, own: FromClause) -> Select[int]:
        """The matches that are other outputs for the same input as a row of `own`."""
        twin = outputs.alias()
        same = (twin.c.family_id == own.c.family_id, twin.c.case_digest == own.c.case_digest, twin.c.id != own.c.id)
        return select(twin.c.id).where(*same, *self.holds(twin.c.id))

    def twin_of(self, db: Connection, output_id: int) -> int | None:
        own = outputs.alias()
        return db.scalars(self.twins_of(own).where(own.c.id == output_id).limit(1)).first()

    @property
    def about_findings(self) -> bool:
        """It picks outputs by their findings, and not by a criterion."""
        values = self.filter.values
        by_finding = any(map(values, _OF_FINDINGS)) or any(state in _FINDING_STATES for state in values("is"))
        return by_finding and not any(map(values, ("criterion", "grade", "label")))

    def first_question(self, case: cases.Case) -> cases.Question:
        """The question that this filter is most likely about."""
        if self.about_findings:
            named = {value.lower() for key in _OF_FINDINGS for value in self.filter.values(key)}
            named |= {part.lower() for value in self.filter.values("code") for part in code_and_place(value) if part}

            def marks(finding: Finding) -> set[str]:
                rule = finding.property
                return {each.lower() for each in (rule.code, rule.severity, rule.owner, any_position(finding.pointer))}

            return max(case.questions, key=lambda q: len(marks(q.finding) & named) if q.finding else -1)
        scope = self.criterion_ids or ()
        return min(case.questions, key=lambda q: (q.key.criterion_id not in scope, q.criterion.is_finding, not q.asked))

    def _list(self, db: Connection, term: Term) -> Select[Any]:
        value = term.value
        match term.key:
            case None:
                if not words(value).strip():
                    raise FilterError(f'"{value}" has no letter or digit to search for.')
                return search.matching(db, value)
            case "run":
                if (run := catalog.find_runs(db, value)[0]).name == value:
                    return select(outputs.c.id).where(outputs.c.run_id == run.id)
                days = select(runs.c.id).where(runs.c.stream == value)
                return select(outputs.c.id).where(
                    (outputs.c.run_id + 0).in_(days)
                )  # By that index, a page needs a sort.
            case "id":
                return select(outputs.c.id).where(outputs.c.name == value)
            case "family":
                return select(outputs.c.id).where(outputs.c.family_id == (families.find(db, value) or 0))
            case "code":
                return _with_code(db, *code_and_place(value))
            case "severity":
                return select(findings.c.output_id).where(findings.c.severity == _one_of(term, SEVERITIES))
            case "origin":
                return in_slice("origin", _one_of(term, ORIGINS))
            case "criterion":
                named = tasks.c.criterion_id.in_(self._named_criteria(db, value))
                return select(tasks.c.output_id).where(named, _for_lists(tasks))
            case "grader":
                return self._scoped(grades).where(grades.c.grader.in_(self._graders[value]), _for_lists(grades))
            case "grade":
                return self._scoped(grades).where(self._says(grades.c.verdict, term, (ABSTAIN, ERROR)))
            case "label":
                return self._scoped(tasks).where(self._says(tasks.c.label, term, FINDING_OPTIONS))
            case "is" if value == "json":
                return self._by_shape(db, term)
            case "is":
                found = outputs_in(db, value, self.filter)
                return self._state(value) if found is None else found
            case "owner":
                rules = db.execute(select(properties.c.id, properties.c.body))
                owned = [n for n, body in rules if catalog.read_property(body).owner.lower() == value.lower()]
                return select(findings.c.output_id).where(findings.c.property_id.in_(owned))
            case "wrong":
                field = (field_counts.c.field == field_pointer(value)) | (value == ANY)
                sets = select(field_counts.c.set_id).where(field, field_counts.c.hits < field_counts.c.leaves)
                return select(outputs.c.id).where(outputs.c.field_set_id.is_not(None), outputs.c.field_set_id.in_(sets))
            case "since" | "until" | "slower":
                return select(outputs.c.id).where(condition(term))
            case "twin":
                own = outputs.alias()
                has_one = Selection(db, Filter.parse(value)).twins_of(own).exists()
                return select(own.c.id).where(*_among_repeats(db, own.c.id), has_one)
            case "tag":
                return select(tags.c.output_id).where((tags.c.tag == value.lower()) | (value == ANY))
            case "split":
                return select(outputs.c.id).where(
                    outputs.c.split.in_(_SPLITS if value == ANY else [_one_of(term, _SPLITS)])
                )
            case "agrees" | "differs":
                same = (grades.c.output_id == tasks.c.output_id, grades.c.criterion_id == tasks.c.criterion_id)
                theirs = select(grades.c.grader).where(*same, grades.c.grader.in_(self._graders[value]), DECIDED)
                how = ~contradicts(self._criteria) if term.key == "agrees" else contradicts(self._criteria)
                return self._scoped(tasks).where(tasks.c.label.is_not(None), theirs.where(how).exists())
            case _ if own_key(db, term) in OF_FIELDS:
                return self._by_shape(db, term)
            case _ if own_key(db, term) == BY:
                voted = names.voted_by(db, value)
                scope = self.criterion_ids
                return voted if scope is None else voted.where(answers.c.criterion_id.in_(scope))
            case _ if own_key(db, term) == SAVED:
                raise FilterError(f'"{term}" cannot stand here. Write out what it stands for.')
            case _ if own_key(db, term) == NOTE:
                if value != ANY and not words(value).strip():
                    raise FilterError(f'"{value}" has no letter or digit to search for.')
                return listed(notes.outputs_saying(db, value))
            case _ if own_key(db, term) == WHERE:
                runs_named = (run for name in self.filter.values("run") for run in catalog.find_runs(db, name))
                return where(db, value, [run.id for run in runs_named])
            case _:
                return in_slice(find_slice(db, term.key.removeprefix(SLICE_PREFIX), (*KEYS, *YIELDING)), value)

    def _by_shape(self, db: Connection, term: Term) -> Select[Any]:
        named = self.filter.values("run")
        runs = [run for run in catalog.list_runs(db) if all(name in (run.name, run.stream) for name in named)]
        return shapes.picked(db, term, runs, listed)

    def _state(self, state: str) -> Select[Any]:
        if state == "unlabelled":
            asked = select(strata.c.id).outerjoin(run_criteria, HELD).where(run_criteria.c.asked.is_not(false()))
            return self._scoped(tasks).where(
                tasks.c.label.is_(None), asked.where(strata.c.id == tasks.c.stratum_id).exists()
            )
        if state == "labelled":
            return self._scoped(tasks).where(tasks.c.label.is_not(None))
        if state == "disagree":
            same = (grades.c.output_id == tasks.c.output_id, grades.c.criterion_id == tasks.c.criterion_id)
            against = self._scoped(grades).where(*same, contradicts(self._criteria))
            return self._scoped(tasks).where(tasks.c.label.is_not(None), against.exists())
        if state in _BASES:
            return self._scoped(tasks).where(tasks.c.basis == _BASES[state])
        return self._scoped(tasks).where(tasks.c[state])

    def _scoped(self, table: Table) -> Select[Any]:
        ids = select(table.c.output_id)
        if self.criterion_ids is not None:
            ids = ids.where(table.c.criterion_id.in_(self.criterion_ids))
        if table is grades and (graders := self.filter.values("grader")):
            ids = ids.where(grades.c.grader.in_([each for name in graders for each in self._graders[name]]))
        return ids

    def _named_criteria(self, db: Connection, name: str) -> set[int]:
        """All versions of a criterion, or with NAME@VERSION one. A finding's name may leave off its end."""
        if name.split(":")[0] == "finding":
            rows = db.execute(select(criteria.c.id, criteria.c.name).where(criteria.c.is_finding))
            return {n for n, full in rows if full == name or full.startswith(f"{name}:")}
        spellings = {
            n: (name_key(each.id), name_key(f"{each.id}@{each.version}")) for n, each in self._criteria.items()
        }
        if found := {n for n, names in spellings.items() if name_key(name) in names}:
            return found
        known = ", ".join(dict.fromkeys(each.id for each in self._criteria.values()))
        raise FilterError(f'There is no criterion "{name}". The store has: {known}.')

    def _says(self, column: ColumnElement[str], term: Term, extra: tuple[str, ...]) -> ColumnElement[bool]:
        """One option of several is said by every list that has it."""
        scope = [each for n, each in self._criteria.items() if self.criterion_ids is None or n in self.criterion_ids]
        known = dict.fromkeys([*(option for each in scope for option in each.options), *extra])
        found = {option for option in known if fold(option) == fold(term.value)}
        meant = [(each.kind, said) for each in scope if (said := each.answers.parse(term.value))]
        found = found or {said for _, said in meant} or {_one_of(term, tuple(known))}
        within = [said[1:-1] for kind, said in meant if kind == MULTI and len(list_in(said) or ()) == 1]
        return or_(column.in_(found), *(column.contains(item, autoescape=True) for item in within))


def select_from(store: Store, text: str, *, counting: bool = False) -> Selection:
    with store.read() as db:
        return Selection(db, Filter.parse(text), counting=counting)


def _stretches(after: int, before: int, reach: int, widest: int, *, backwards: bool) -> Iterator[tuple[int, int]]:
    """The ids between two, as ever wider stretches. Each is given by the ids on either side of it."""
    while before - after > 1:
        reach = min(reach, widest, before - after - 1)
        yield (before - reach - 1, before) if backwards else (after, after + reach + 1)
        after, before = (after, before - reach) if backwards else (after + reach, before)
        reach *= 8


def _fills(db: Connection, ids: Select[Any], after: int, before: int) -> bool:
    """Whether a list that repeats no id has every one between these two."""
    column = ids.subquery().c[0]
    return db.scalar(select(func.count()).where(column > after, column < before)) == before - after - 1


def _among_repeats(db: Connection, output_id: ColumnElement[int]) -> list[ColumnElement[bool]]:
    """Holds for every output that has a twin. Where many may have one, it is quicker to try each in turn."""
    repeating, kin = outputs.alias(), outputs.alias()
    if db.scalar(select(repeating.c.family_id).where(repeating.c.repeats).offset(_FEW_TWINS).limit(1)):
        return []
    ids = select(kin.c.id).where(kin.c.family_id.in_(select(repeating.c.family_id).where(repeating.c.repeats)))
    return [] if db.scalar(ids.offset(_FEW_TWINS).limit(1)) else [output_id.in_(ids)]


def _only_origin(db: Connection, origin: str) -> bool:
    """Every output has one, even once it is purged."""
    return not any(db.scalar(in_slice("origin", other).limit(1)) for other in ORIGINS if other != origin)


def _for_lists(table: Table) -> ColumnElement[bool]:
    """Always true. It opens an index that SQLite would otherwise prefer to better ones, in other queries."""
    return table.c.criterion_id > literal_column("0")


def _with_code(db: Connection, code: str, place: str) -> Select[Any]:
    names.require_code(db, code)
    its = findings.c.code.in_({code, code.upper()}) | (code == ANY)
    if place:
        pointers = db.scalars(select(findings.c.pointer).where(its).distinct()) if ANY in place else [place]
        its &= findings.c.pointer.in_([each for each in pointers if any_position(each) == place])
    return select(findings.c.output_id).where(its)


def _one_of(term: Term, known: tuple[str, ...]) -> str:
    if term.value.lower() not in known:
        raise FilterError(f'"{term.key}:{term.value}" is not known. Use one of: {", ".join(known)}.')
    return term.value.lower()
