"""The `improve` command's job: from a grader and its labels to a better grader file."""

import difflib
import shlex
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString

from evaldocket.context import Context
from evaldocket.files import writing
from evaldocket.formats.json_text import write_jsonl
from evaldocket.graders.grader import Grader, example_rows, is_example_of, load_grader
from evaldocket.graders.prompt_search import FEWEST_DEV, Example, PromptSearch, Version
from evaldocket.importer.files_beside import FilesBeside
from evaldocket.results import Model, Result, computed
from evaldocket.rubrics.criteria import name_key
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.record import Grade
from evaldocket.rubrics.sanitize import one_line
from evaldocket.rubrics.values import as_text, digest
from evaldocket.rubrics.yamlfile import YamlFile, read_text
from evaldocket.runner.targets import load_target
from evaldocket.runner.targets.target import NOT_STORED, InProcess
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import paired, z_for
from evaldocket.store import case_files, catalog, redaction
from evaldocket.store.queries import cases, samples
from evaldocket.store.queries.selection import Selection
from evaldocket.store.splits import DEV, TRAIN
from evaldocket.text import Page, change_in_words, fit, plural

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


class TriedVersion(Model):
    """A version of the grader that was scored on dev, against the old one."""

    grader: str
    change: str
    fixed: int
    broken: int


class ImproveResult(Result):
    """The best version of a grader that a search found, and how it differs from the old one."""

    criterion: str
    old: str
    new: str  # The same, where no version did better.
    out: str
    rubric: str
    old_file: str
    train: int
    mistakes: int
    dev: int
    tried: list[TriedVersion]
    dropped: int  # Versions that fixed none of some other mistakes on train, and so never reached dev.
    calls: int
    budget: int
    difference: Estimate  # In the share of dev that is right. Its interval allows for the number of versions tried.
    fixed: list[str]
    broken: list[str]
    diff: list[str]

    @computed
    def gain_shown(self) -> bool:
        return (self.difference.low or 0) > 0


def improve(context: Context, asked: ImproveRequest) -> ImproveResult:
    rubric = context.rubric(asked.rubric)
    criterion, *others = rubric.criteria_named(asked.criterion)
    if others:
        raise DocketError(f"{asked.rubric} has several criteria. Name one with --criterion.")
    with ExitStack() as stack:
        grader = load_grader(asked.grader, criterion, context.python)
        stack.enter_context(grader.target)
        _check_out(asked, grader)
        writer = asked.writer.target() if isinstance(asked.writer, InProcess) else None
        if isinstance(asked.writer, Path):
            writer = load_target(asked.writer, python=context.python)
        chosen = context.filter(asked.filter, criterion=f"{criterion.id}@{criterion.version}")
        train, dev = (list(_examples(context, chosen.plus("split", name), grader)) for name in (TRAIN, DEV))
        if unseen := sum(grader.cannot_see(each.record) for each in (*train, *dev)):
            context.warn(f"Leaving out {plural(unseen, 'labelled case')} where {NOT_STORED}.")
            train, dev = ([each for each in some if not grader.cannot_see(each.record)] for some in (train, dev))
        if not train or len(dev) < FEWEST_DEV:
            raise DocketError(
                f"To improve a grader takes labels in train, and {FEWEST_DEV} or more in dev; there are {len(train)} "
                f"and {len(dev)}. Run `evaldocket split` if you have not, and label more."
            )
        if rubric.redact:
            with context.store.write() as db:
                redaction.extend(db, catalog.find_run(db, None).id, rubric.redact)  # Cached replies belong to no run.
        search = PromptSearch(context, grader, writer and stack.enter_context(writer), asked.budget, context.progress)
        search.run(train, dev)
        context.warn(*grader.target.remarks())
    _write(asked, search.best, grader)
    return _result(asked, search)


def _check_out(asked: ImproveRequest, grader: Grader) -> None:
    if asked.out.resolve() in (asked.grader.resolve(), asked.rubric.resolve()) or not asked.out.parent.is_dir():
        raise DocketError(f"--out {asked.out} must be a new file, in a folder that exists.")
    if grader.target.description["files"] and asked.out.resolve().parent != asked.grader.resolve().parent:
        raise DocketError(f"{asked.grader} names files by their path from its folder. Give an --out in that folder.")


def _examples(context: Context, chosen: Filter, grader: Grader) -> Iterator[Example]:
    """The desk's store is sealed, so none is of the holdout. Nor is any of a family that gave the grader an example."""
    with context.store.read() as db:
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
                yield Example(
                    case.record.id or "", contents[case.id], *facts, case_files.of(context.store, case.record)
                )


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
            write_jsonl(FilesBeside(path).rows(rows), file)
        document["examples"] = path.name
    with writing(asked.out) as file:
        yaml.dump(document, file)


def _result(asked: ImproveRequest, search: PromptSearch) -> ImproveResult:
    old, best = search.old, search.best
    changes = best.changes(old)
    family, change = np.array([each.family for each in changes], int), np.array(list(changes.values()), float)

    def tally(version: Version) -> TriedVersion:
        signs = list(version.changes(old).values())
        return TriedVersion(
            grader=version.grader.name, change=version.change(old), fixed=signs.count(1), broken=signs.count(-1)
        )

    return ImproveResult(
        criterion=old.grader.criterion.id,
        old=old.grader.name,
        new=best.grader.name,
        out=str(asked.out),
        rubric=str(asked.rubric),
        old_file=str(asked.grader),
        train=len(search.train),
        mistakes=len(search.mistakes),
        dev=len(changes),
        tried=[tally(each) for each in search.tried],
        dropped=search.dropped,
        calls=search.paid,
        budget=asked.budget,
        difference=paired(family, change, z=z_for(len(search.tried))),
        fixed=[each.name for each, sign in changes.items() if sign > 0],
        broken=[each.name for each, sign in changes.items() if sign < 0],
        diff=[line for line in difflib.ndiff(_prompt(old.grader), _prompt(best.grader)) if line[0] != "?"]
        * (best is not old),
    )


def _prompt(grader: Grader) -> list[str]:
    """The parts of it that the search can change."""
    shown = (f"Example, {as_text(each['verdict'])}: {as_text(each['output'])[:200]}" for each in grader.examples)
    return [*grader.criterion.guidance.splitlines(), *shown]


def draw_improved(page: Page, done: ImproveResult) -> None:
    page.heading(f"{done.old} on {done.criterion}")
    page.say(
        f"It gets {done.mistakes:,} of {plural(done.train, 'labelled case')} of train wrong, or does not decide them."
    )
    page.say(f"{plural(done.calls, 'call')} made, of a budget of {done.budget:,}.", "dim")
    if done.tried:
        page.heading(f"Versions tried on {plural(done.dev, 'case')} of dev")
    for each in done.tried:
        tally = f"{each.fixed:>4} fixed {each.broken:>4} broken  {each.change}"
        page.add([(fit(each.grader, len(done.old) + 1) + tally, "strong" if each.grader == done.new else "plain")])
    if done.dropped:
        page.say(f"{plural(done.dropped, 'version')} fixed no other mistake of train, and went no further.", "dim")
    page.add([])
    if done.new == done.old:
        page.say(f"No gain shown: no version did better on dev. {done.out} holds the grader as it was.", "warning")
        return
    change = f"{done.new} is right on {change_in_words(done.difference)} more of dev"
    if done.gain_shown:
        page.say(f"A gain on dev: {change}.", "good")
    else:
        page.say(f"No gain shown: {change}, which could be luck.", "warning")
    for name, ids in (("Fixed", done.fixed), ("Broken", done.broken)):
        page.say(f"{name}: {one_line(', '.join(ids), 400) or 'none'}")
    page.heading("The prompt's change")
    for line in done.diff:
        page.say(line, {"+": "good", "-": "mark"}.get(line[0], "dim"))
    page.add([])
    page.say(f"Wrote {done.out}. The holdout was not touched. When you have done with dev, score it once:")
    for file in (done.old_file, done.out):
        command = ["grade", "--rubric", done.rubric, "--grader", file, "--criterion", done.criterion]
        page.add([(f"  evaldocket {shlex.join(command)}", "key")])
    page.add([(f"  evaldocket {shlex.join(['bridge', done.old, done.new])} --filter split:holdout", "key")])
