"""`improve`, from the request to a new grader file."""

import difflib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString

from evaldocket.campaign.grading.grader import Grader, example_rows, is_example_of, load_grader
from evaldocket.campaign.improving.climbing import FEWEST_DEV, Climb, Version
from evaldocket.campaign.improving.lessons import Lesson
from evaldocket.campaign.targets import load_target
from evaldocket.campaign.targets.in_process import InProcess
from evaldocket.desk.files import writing
from evaldocket.desk.setting import Desk
from evaldocket.formats.json_text import write_jsonl
from evaldocket.measure.differences import paired, z_for
from evaldocket.measure.figure import Figure
from evaldocket.rubrics.contract.criteria import name_key
from evaldocket.rubrics.contract.yamlfile import YamlFile, read_text
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.record import Grade
from evaldocket.rubrics.values import Json, as_text, digest
from evaldocket.store.engine import redaction
from evaldocket.store.groups import catalog
from evaldocket.store.groups.splits import DEV, TRAIN
from evaldocket.store.queries import cases, samples
from evaldocket.store.queries.selection import Selection

_MOST = 500  # Labelled cases that are read, of train and of dev.


@dataclass(frozen=True, kw_only=True)
class ImproveRequest:
    rubric: Path
    grader: Path
    writer: Path | InProcess | None
    budget: int
    out: Path
    criterion: str | None
    filter: str


@dataclass(frozen=True)
class Improved:
    criterion: str
    old: str
    new: str  # The same, where no version did better.
    out: str
    rubric: str
    old_file: str
    train: int
    mistakes: int
    dev: int
    tried: list[dict[str, Json]]
    dropped: int  # Versions that mended none of some other mistakes on train, and so never reached dev.
    calls: int
    budget: int
    difference: Figure  # In the share of dev that is right. Its interval allows for the number of versions tried.
    fixed: list[str]
    broken: list[str]
    diff: list[str]

    @property
    def gain_shown(self) -> bool:
        return (self.difference.low or 0) > 0

    def to_json(self) -> dict[str, Json]:
        return vars(self) | {"difference": self.difference.to_json(), "gain_shown": self.gain_shown}


def improve(desk: Desk, asked: ImproveRequest) -> Improved:
    rubric = desk.rubric(asked.rubric)
    criterion, *others = rubric.criteria_named(asked.criterion)
    if others:
        raise DocketError(f"{asked.rubric} has several criteria. Name one with --criterion.")
    with ExitStack() as stack:
        grader = load_grader(asked.grader, criterion, desk.python)
        stack.enter_context(grader.target)
        _check_out(asked, grader)
        writer = asked.writer.target() if isinstance(asked.writer, InProcess) else None
        if isinstance(asked.writer, Path):
            writer = load_target(asked.writer, python=desk.python)
        chosen = desk.filter(asked.filter, criterion=f"{criterion.id}@{criterion.version}")
        train, dev = (list(_lessons(desk, chosen.plus("split", name), grader)) for name in (TRAIN, DEV))
        if not train or len(dev) < FEWEST_DEV:
            raise DocketError(
                f"To improve a grader takes labels in train, and {FEWEST_DEV} or more in dev; there are {len(train)} "
                f"and {len(dev)}. Run `evaldocket split` if you have not, and label more."
            )
        if rubric.redact:
            with desk.store.write() as db:
                redaction.extend(db, catalog.find_run(db, None).id, rubric.redact)  # Cached replies belong to no run.
        climb = Climb(desk, grader, writer and stack.enter_context(writer), asked.budget, desk.progress)
        climb.run(train, dev)
    _write(asked, climb.best, grader)
    return _result(asked, climb)


def _check_out(asked: ImproveRequest, grader: Grader) -> None:
    if asked.out.resolve() in (asked.grader.resolve(), asked.rubric.resolve()) or not asked.out.parent.is_dir():
        raise DocketError(f"--out {asked.out} must be a new file, in a folder that exists.")
    if grader.target.description["files"] and asked.out.resolve().parent != asked.grader.resolve().parent:
        raise DocketError(f"{asked.grader} names files by their path from its folder. Give an --out in that folder.")


def _lessons(desk: Desk, chosen: Filter, grader: Grader) -> Iterator[Lesson]:
    """The desk's store is sealed, so none is of the holdout. Nor is any of a family that gave the grader an example."""
    with desk.store.read() as db:
        selection = Selection(db, chosen)
        contents = samples.with_labels(db, selection, [digest(each["input"]) for each in grader.examples], _MOST)
        for case in cases.each(db, list(contents)):
            question = selection.first_question(case)
            if question.label is not None:
                said = [
                    each.note for each in [question.ruling, *question.votes] if each and each.verdict == question.label
                ]
                stored = {
                    g.grader: Grade(question.criterion.id, g.grader, g.verdict, g.reason) for g in question.grades
                }
                facts = (case.family_id, case.record, question.label, next(filter(None, said), ""), stored)
                yield Lesson(case.record.id or "", contents[case.id], *facts)


def _write(asked: ImproveRequest, best: Version, old: Grader) -> None:
    """The old file, comments and all, with what changed. Other criteria keep their examples."""
    yaml, criterion = YAML(), old.criterion
    yaml.preserve_quotes, yaml.width = True, 120
    document, earlier = yaml.load(read_text(asked.grader)), YamlFile(asked.grader).content.get("examples")
    if (guidance := best.grader.criterion.guidance) != criterion.guidance:
        document["guidance"] = {
            **{
                name: text
                for name, text in document.get("guidance", {}).items()
                if name_key(name) != name_key(criterion.id)
            },
            criterion.id: LiteralScalarString(guidance) if guidance.replace("\n", "").isprintable() else guidance,
        }
    if best.rows is not None or earlier:
        rows = list(example_rows(asked.grader.parent / earlier)) if earlier else []
        if best.rows is not None:
            rows = [row for row in rows if not is_example_of(row, criterion)] + best.rows
        with writing(path := asked.out.with_suffix(".examples.jsonl")) as file:
            write_jsonl(rows, file)
        document["examples"] = path.name
    with writing(asked.out) as file:
        yaml.dump(document, file)


def _result(asked: ImproveRequest, climb: Climb) -> Improved:
    old, best = climb.old, climb.best
    changes = best.changes(old)
    family, change = np.array([each.family for each in changes], int), np.array(list(changes.values()), float)

    def tally(version: Version) -> dict[str, Json]:
        signs = list(version.changes(old).values())
        return {
            "grader": version.grader.name,
            "change": version.change(old),
            "fixed": signs.count(1),
            "broken": signs.count(-1),
        }

    return Improved(
        criterion=old.grader.criterion.id,
        old=old.grader.name,
        new=best.grader.name,
        out=str(asked.out),
        rubric=str(asked.rubric),
        old_file=str(asked.grader),
        train=len(climb.train),
        mistakes=len(climb.mistakes),
        dev=len(changes),
        tried=[tally(each) for each in climb.tried],
        dropped=climb.dropped,
        calls=climb.paid,
        budget=asked.budget,
        difference=paired(family, change, z=z_for(len(climb.tried))),
        fixed=[each.name for each, sign in changes.items() if sign > 0],
        broken=[each.name for each, sign in changes.items() if sign < 0],
        diff=[line for line in difflib.ndiff(_prompt(old.grader), _prompt(best.grader)) if line[0] != "?"]
        * (best is not old),
    )


def _prompt(grader: Grader) -> list[str]:
    """The parts of it that the search can change."""
    shown = (f"Example, {as_text(each['verdict'])}: {as_text(each['output'])[:200]}" for each in grader.examples)
    return [*grader.criterion.guidance.splitlines(), *shown]
