"""Labels for a grader's author: a whole set with its manifest, or a few balanced examples."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from evaldocket.formats.json_text import safe_dumps
from evaldocket.rubrics.case_files import has_placeholder, with_files
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import Json, digest, pack
from evaldocket.store import case_files
from evaldocket.store.database import Store
from evaldocket.store.labels import INHERITED, RULING
from evaldocket.store.queries import exports
from evaldocket.store.queries.cases import Case, Question
from evaldocket.store.queries.selection import Selection

if TYPE_CHECKING:
    from evaldocket.reports.labels import Weights

_SLICE_VALUES = 200  # A slice with more is an id of some kind, and is left out of the manifest.


class CalibrationSet:
    """One row for each label on a criterion. The manifest is whole once they have been read."""

    def __init__(self, store: Store, selection: Selection) -> None:
        self._store, self._selection = store, selection
        self.as_written: Callable[[dict[str, Json]], dict[str, Json]] = dict  # The manifest hashes the file's lines.
        self._hash, self._rows = hashlib.sha256(), 0
        self._versions: dict[bytes, Json] = {}
        self._labels: dict[str, Counter[str]] = defaultdict(Counter)
        self._slices: dict[str, Counter[str]] = defaultdict(Counter)
        self._splits, self._bases = Counter[str](), Counter[str]()
        self._weights: dict[tuple[str, str], Weights] = {}
        self._strata: list[dict[str, Json]] = []
        self._agreement: list[dict[str, Json]] = []

    def __iter__(self) -> Iterator[dict[str, Json]]:
        self._measure()
        for case, question, context in _labelled(self._store, self._selection):
            criterion = question.criterion
            weights = self._weights.get((criterion.id, criterion.version))
            row: dict[str, Json] = _row(case, question, context) | {"weight": weights.of(case.id) if weights else 0}
            row = self.as_written(with_files(row, case_files.of(self._store, case.record)))
            self._hash.update(f"{safe_dumps(row)}\n".encode())
            self._rows += 1
            self._versions.setdefault(digest([criterion.id, row["versions"]]), {"name": criterion.id} | row["versions"])
            self._labels[criterion.id][question.label or ""] += 1
            self._splits[case.split or "none"] += 1
            self._bases[row["basis"]] += 1
            for name, value in case.slices.items():
                if len(self._slices[name]) <= _SLICE_VALUES:
                    self._slices[name][value] += 1
            yield row

    def manifest(self) -> dict[str, Json]:
        return {
            "filter": str(self._selection.filter),
            "rows": self._rows,
            "sha256": self._hash.hexdigest(),
            "versions": list(self._versions.values()),
            "splits": self._splits,
            "labels": self._labels,
            "bases": self._bases,
            "slices": {name: counts for name, counts in self._slices.items() if len(counts) <= _SLICE_VALUES},
            "weights": self._strata,
            "agreement": self._agreement,
        }

    def _measure(self) -> None:
        from evaldocket.reports.agreement import AgreementResult, rows_of, subject_of
        from evaldocket.reports.labels import Outputs, Weights

        with self._store.read() as db:
            for outputs in Outputs.each(db, self._selection, by_option=True):
                criterion, subject = outputs.criterion, subject_of(outputs)
                if outputs.option in (None, *criterion.options[:1]):
                    weights = self._weights[criterion.id, criterion.version] = Weights(outputs)
                    self._strata += weights.strata
                subject.rows = list(rows_of(outputs, self._selection.filter, None, {}))
                measured = AgreementResult(filter=self._selection.filter, subjects=[subject], caveats=[], holdout=None)
                self._agreement.append({name: measured[name] for name in ("graders", "reviewers")})


def examples(store: Store, selection: Selection, per_label: int) -> Iterator[dict[str, Json]]:
    """As many of each label, each from another family. Those with a reason, with a ruling, and short come first."""
    best: dict[tuple[str, str], dict[int, tuple[tuple[object, ...], dict[str, Json]]]] = defaultdict(dict)
    for case, question, _ in _labelled(store, selection):
        if has_placeholder([case.record.input, case.record.output, _evidence(case.record)]):
            continue  # It would teach a grader to judge a page that it cannot see.
        if question.current and not (question.open or question.disputed or question.basis == INHERITED):
            notes = [
                each.note for each in [question.ruling, *question.votes] if each and each.verdict == question.label
            ]
            row = {
                "criterion": question.criterion.id,
                "id": case.record.id,
                "input": case.record.input,
                "output": case.record.output,
            }
            kind, label = question.criterion.answers, question.label or ""
            row |= _evidence(case.record) | {"verdict": kind.value(label), "reason": next(filter(None, notes), "")}
            row = with_files(row, case_files.of(store, case.record))
            rank = (not row["reason"], question.basis != RULING, len(pack(row)), case.id)
            kept = best[row["criterion"], kind.stratum(label)]
            kept[case.family_id] = min(kept.get(case.family_id, (rank, row)), (rank, row), key=lambda each: each[0])
            if len(kept) > per_label:
                del kept[max(kept, key=lambda family: kept[family][0])]
    if not best:
        raise DocketError(
            f"No settled label matches {selection.filter}. Run `evaldocket split`, and label some of train."
        )
    for criterion in dict.fromkeys(name for name, _ in best):
        groups = [
            sorted(kept.values(), key=lambda each: each[0])
            for (name, _), kept in sorted(best.items())
            if name == criterion
        ]
        if len(groups) < 2:
            raise DocketError(
                f'Every label of "{criterion}" here is the same, so no set is balanced. Label more first.'
            )
        yield from (row for turn in zip(*groups, strict=False) for _, row in turn)


def _evidence(record: Record) -> dict[str, Json]:
    return {name: value for name in ("steps", "contexts", "versus") if (value := getattr(record, name))}


def _labelled(store: Store, selection: Selection) -> Iterator[tuple[Case, Question, exports.OutputContext]]:
    scope = selection.criterion_ids
    for case, context in exports.every_case(store, selection, labelled=True):
        for question in case.questions:
            wanted = question.key.criterion_id in scope if scope is not None else not question.criterion.is_finding
            if wanted and question.label is not None:
                yield case, question, context


def _row(case: Case, question: Question, context: exports.OutputContext) -> dict[str, Json]:
    record, criterion = case.record, question.criterion
    value = criterion.answers.value
    return {
        "run": case.run,
        "id": record.id,
        "attempt": record.attempt,
        "criterion": criterion.id,
        "question": criterion.question,
        "input": record.input,
        "output": record.output,
        **_evidence(record),
        "label": question.label and value(question.label),
        "basis": question.basis,
        "provisional": question.open,
        "ruling": question.ruling and question.ruling.note,
        "votes": [
            {"reviewer": v.reviewer, "verdict": value(v.verdict or ""), "blind": v.blind} for v in question.votes
        ],
        "notes": [vote.note for vote in question.votes if vote.note],
        "grades": [{"grader": g.grader, "verdict": value(g.verdict), "reason": g.reason} for g in question.grades],
        "codes": list(dict.fromkeys(finding.property.code for finding in case.findings)),
        "slices": dict(sorted(case.slices.items())),
        "family": context.family,
        "split": case.split,
        "versions": {"criterion": criterion.version, "rubric": context.rubric, "checks": context.checks},
    }
