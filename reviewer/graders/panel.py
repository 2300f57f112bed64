"""A grader made of other graders' verdicts. It calls nothing: it is fitted once on labels, and kept in the store."""

import shlex
from dataclasses import asdict
from pathlib import Path

import numpy as np

from evaldocket.context import Context
from evaldocket.graders.calls import GradedCriterion, asked_in
from evaldocket.reports.labels import Outputs
from evaldocket.rubrics.criteria import ABSTAIN, ERROR, Criterion
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.kinds import CHOICE, PAIR
from evaldocket.rubrics.record import Grade
from evaldocket.rubrics.rubric_keys import read_entry
from evaldocket.rubrics.values import Json, digest
from evaldocket.rubrics.wording import plural
from evaldocket.rubrics.yamlfile import YamlFile
from evaldocket.runner.targets.config import PanelEntry, PanelFileEntry
from evaldocket.stats import grader_models
from evaldocket.stats.sampling import sample_of
from evaldocket.stats.sheet import ABSTAINED, ERRED, NONE
from evaldocket.store import graders, grades
from evaldocket.store import names as stored_names
from evaldocket.store.catalog import Run
from evaldocket.store.database import Connection
from evaldocket.store.queries.selection import Selection

FEWEST = 30  # Labels to fit on.
_ENOUGH_SAMPLED = 100


def grade(
    context: Context, path: Path, criterion: Criterion, run: Run, selection: Selection, *, fresh: bool
) -> GradedCriterion:
    """With `fresh` it is fitted anew, which makes a new version if the labels have changed."""
    name, entry = _read(path)
    if criterion.kind not in (CHOICE, PAIR):
        raise DocketError(f'A panel decides between options, and "{criterion.id}" is of the kind {criterion.kind}.')
    with context.store.read() as db:
        criterion_id = asked_in(db, run, criterion)
        members = _members(db, entry.graders, run, criterion_id)
        definition = digest([name, criterion.id, criterion.version, members, entry.agreement])
        kept = None if fresh else graders.latest(db, definition)
    name, fitted = kept or _fit(context, name, definition, criterion, members, entry.agreement)
    weights, done, after = (
        grader_models.Weights(**fitted["weights"]),
        GradedCriterion(criterion=criterion.id, grader=name),
        0,
    )
    with context.store.read() as db:
        lacking = grades.ungraded(selection, criterion_id, name)
        done.earlier = grades.count(db, grades.gradable(selection)) - grades.count(db, lacking)
    decided: dict[tuple[str, ...], Grade] = {}
    while True:
        with context.store.batch() as db:
            if not (page := grades.verdicts_on(db, lacking, after, criterion_id, members)):
                break
            whole = {
                n: tuple(said[member] for member in members) for n, said in page.items() if len(said) == len(members)
            }
            for verdicts in set(whole.values()) - decided.keys():
                option, sure = weights.decide(verdicts)
                verdict = option if sure >= (fitted["confidence"] or 2) else ABSTAIN
                heard = ", ".join(f"{member} said {said}" for member, said in zip(members, verdicts, strict=True))
                reason = f"{heard}. That makes {option} {sure:.0%} likely."
                decided[verdicts] = Grade(criterion.id, name, verdict, reason, {grades.ASKED: criterion.version})
            grades.add(db, run.id, criterion_id, [(n, decided[verdicts]) for n, verdicts in whole.items()])
        done.verdicts.update(decided[verdicts].verdict for verdicts in whole.values())
        done.ungraded, after = done.ungraded + len(page) - len(whole), max(page)
    if done.ungraded:
        context.warn(f"{plural(done.ungraded, 'output')} stayed ungraded, for want of a grade from every member.")
    if done.verdicts[ABSTAIN]:
        theirs = shlex.quote(str(Filter().plus("grader", name).plus("grade", ABSTAIN)))
        context.warn(f"The queue now asks people about its abstentions. For those alone: review --filter {theirs}")
    return done


def _read(path: Path) -> tuple[str, PanelEntry]:
    file = YamlFile(path)
    whole, _ = read_entry(PanelFileEntry, file, (), file.content)
    entry, _ = read_entry(PanelEntry, file, ("panel",), whole.panel)
    file.raise_mistakes()
    return whole.name.strip(), entry


def _members(db: Connection, names: list[str], run: Run, criterion_id: int) -> list[str]:
    known, members = stored_names.graders(db, run.id, criterion_id), []
    retired = graders.those_retired(db)
    for name in names:
        found = stored_names.graders_meant(name, known)
        if len(found := [each for each in found if each not in retired] or found) != 1:
            raise DocketError(
                f'"{name}" must be one grader of this criterion in the run "{run.name}", which has: '
                f"{', '.join(known) or 'none'}. Grade the run with each member first, and name one as NAME@VERSION."
            )
        members += found
    return sorted(set(members))


def _fit(
    context: Context, name: str, definition: bytes, criterion: Criterion, members: list[str], wanted: float
) -> tuple[str, dict[str, Json]]:
    with context.store.read() as db:  # The context's own store is sealed, whatever the command was allowed.
        chosen = Filter().plus("criterion", f"{criterion.id}@{criterion.version}")
        outputs = next(Outputs.each(db, Selection(db, chosen)), None)
    rows, weight = _examples(outputs, members) if outputs else ([], [])
    if outputs is None or len(rows) < FEWEST or len(set(outputs.sheet.family[rows])) < grader_models.FOLDS:
        raise DocketError(
            f"A panel needs {FEWEST} labels, of {grader_models.FOLDS} families or more, "
            "on outputs outside the holdout that "
            f"all its members graded. There are {len(rows)}: label more, and run this again."
        )
    sheet = outputs.sheet
    words = dict(enumerate(sheet.options)) | {ABSTAINED: ABSTAIN, ERRED: ERROR}
    verdicts = list(
        zip(*([words[code] for code in sheet.grades[each][rows].tolist()] for each in members), strict=True)
    )
    labels = [words[code] for code in sheet.label[rows].tolist()]
    fitted = grader_models.fit(verdicts, labels, sheet.family[rows], np.array(weight), wanted)
    name = f"{name}@{digest([definition.hex(), asdict(fitted)]).hex()[:8]}"
    with context.store.write() as db:
        graders.keep(db, definition, name, asdict(fitted))
        graders.keep_panel_examples(db, name, outputs.columns.ids[rows].tolist(), members)
    expected = (
        f"should decide {fitted.decides:.0%} of outputs, and agree with people on {fitted.agreement:.0%} of those"
    )
    if fitted.confidence is None:
        expected = f"reaches {wanted:.0%} nowhere, so it abstains on everything"
    context.warn(f"Fitted {name} on {plural(len(rows), 'label')}. By cross-validation it {expected}.")
    if outputs.holdout is None:
        context.warn(
            "Its trust must rest on other labels than these. `evaldocket split` keeps some apart for the next fit."
        )
    return name, asdict(fitted)


def _examples(outputs: Outputs, members: list[str]) -> tuple[list[int], list[float]]:
    """The sample's labels and weights. Where they are few, those picked by hand serve too: trust is measured apart."""
    sheet = outputs.sheet
    usable = outputs.unseen_by(*members) & ((sheet.batch != NONE) | (sheet.label >= 0))
    rows = np.flatnonzero(usable & np.all([sheet.verdicts(each) != NONE for each in members], axis=0))
    weight, labelled = sample_of(outputs.take(rows), members[0]).weight, sheet.label[rows] >= 0
    if np.count_nonzero(weight) < min(_ENOUGH_SAMPLED, max(labelled.sum() / 2, FEWEST)):
        weight = labelled * 1.0
    return rows[weight > 0].tolist(), weight[weight > 0].tolist()
