"""Writing to a rubric from the app: a tag becomes a criterion with labels, or a log's criteria get a floor."""

import io
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from evaldocket.context import Context
from evaldocket.files import replacing
from evaldocket.importer.recheck import recheck
from evaldocket.results import Result
from evaldocket.rubrics.criteria import FAIL, PASS, name_key
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.kinds import CHOICE, PAIR
from evaldocket.rubrics.values import Json
from evaldocket.rubrics.wording import plural
from evaldocket.store import catalog, votes
from evaldocket.store.database import Connection
from evaldocket.store.queries import notes
from evaldocket.store.queries.selection import Selection


def with_criteria(text: str, entries: list[dict[str, Json]]) -> str:
    """The text must be that of a rubric that loads.

    A round trip keeps comments, but evens out spacing. So where the new lines alone give the same document, no other
    line is touched.
    """
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    document = yaml.load(text) or {}
    spliced = _spliced(text, document, _dumped(yaml, entries))
    document["criteria"] = document.get("criteria") or []
    document["criteria"].extend(entries)
    with suppress(YAMLError):
        if yaml.load(spliced) == document:
            return spliced
    yaml.indent(mapping=2, sequence=4, offset=2)
    return _dumped(yaml, document)


def _spliced(text: str, document: Any, added: str) -> str:
    ending = "\r\n" if "\r\n" in text else "\n"
    lines = [line + "\n" for line in text.removesuffix("\n").split("\n")]
    end, indent, heading = len(lines), "  ", ["", "criteria:"]
    if "criteria" in document:
        start, heading = document.lc.key("criteria")[0], []
        end = min((line for key in document if (line := document.lc.key(key)[0]) > start), default=end)
        indent = next((dash[1] for line in lines[start:end] if (dash := re.match(r"( *)-\s", line))), indent)
        while not lines[end - 1].strip() or lines[end - 1][: len(indent) + 1].lstrip().startswith("#"):
            end -= 1  # These lead up to the next key.
    new = [*heading, *(indent + line for line in added.removesuffix("\n").split("\n"))]
    return "".join([*lines[:end], *(line + ending for line in new), *lines[end:]])


def _dumped(yaml: YAML, value: Json) -> str:
    yaml.dump(value, written := io.StringIO())
    return written.getvalue()


_NEW = '# What "right" means for these outputs. Name it with --rubric when you import more.\nname: my-rubric\n'


class PromoteResult(Result):
    """The runs in which a tag became a criterion, and how many labels it gave."""

    runs: list[str]
    labels: int
    remarks: list[str]


def promote(context: Context, chosen: Filter, tag: str, question: str, path: Path) -> PromoteResult:
    """The criterion has the tag's name, and `question` is one whose "no" is the failure. Doing it again is safe."""
    if not (question := question.strip()):
        raise DocketError("Write the question, so that a good output passes it.")
    rubric = context.rubric(path) if path.exists() else None
    with context.store.read() as db:
        ids = notes.tagged(db, Selection(db, chosen), tag)
        named = {n: run for n, (run, _) in notes.names(db, ids).items()}
        every = [run for run in catalog.list_runs(db) if run.name in set(named.values())]
        runs = [run for run in every if run.rubric_digest in (None, rubric and rubric.digest)]
        if not runs:
            raise DocketError(_why_not(every[0], path) if every else f'No output here has the tag "{tag}".')
        entries = [] if rubric else _in_use(db, runs)
    known = {name_key(each.id): each.question for each in rubric.criteria} if rubric else {}
    known |= {name_key(each["id"]): "" for each in entries}
    if name_key(tag) not in known:
        entries.append({"id": tag, "question": question, "options": [PASS, FAIL]})
        text = with_criteria(path.read_bytes().decode("utf-8") if rubric else _NEW, entries)
        with replacing(path) as partial:
            partial.write_bytes(text.encode("utf-8", "backslashreplace"))
            context.rubric(partial)  # A file that would not load never takes the rubric's place.
    elif known[name_key(tag)] != question:
        raise DocketError(f'There is a criterion "{tag}" already. Give the tag another name first.')
    heard, labels, left = len(context.warnings), 0, 0
    for run in runs[::-1]:
        list(recheck(context, path, run.name))
        own = [n for n in ids if named[n] == run.name]
        count = _label(context, run, tag, own)
        labels, left = labels + count, left + len(own) - count
    remarks = [f"{run.name} has another rubric, and was left as it is." for run in every if run not in runs]
    remarks += [f"{plural(left, 'tagged output')} failed an earlier check, and so got no label."] * bool(left)
    return PromoteResult(
        runs=[run.name for run in runs], labels=labels, remarks=[*remarks, *dict.fromkeys(context.warnings[heard:])]
    )


def lacks_rubric(context: Context, chosen: Filter) -> str | None:
    """The run that the gate would judge, if it has no rubric to be judged by."""
    with context.store.read() as db:
        run = catalog.find_run(db, named[0]) if (named := chosen.values("run")) else catalog.newest_release(db)
        if run.rubric_id:
            return None
        _with_a_pass(db, run)
    return run.name


def _with_a_pass(db: Connection, run: catalog.Run) -> list[str]:
    if found := [each["id"] for each in _in_use(db, [run]) if PASS in each["options"]]:
        return found
    if any(held.criterion.kind == PAIR for held in catalog.criteria_of(db, run.id)):
        raise DocketError("The gate judges one system, and these are pairs. The Report screen says which side wins.")
    raise DocketError("The gate needs a question that is answered pass or fail, and a grade or a vote on it.")


def write_first_rubric(context: Context, run: str, floor: float, path: Path) -> None:
    """It asks what the run's log asked, and gates each such criterion at this pass rate."""
    with context.store.read() as db:
        found = catalog.find_run(db, run)
        entries, gated = _in_use(db, [found]), dict.fromkeys(_with_a_pass(db, found), floor)
    if path.exists():
        raise DocketError(f"There is a {path} already. Put the floor under `gate` in it, and choose recheck.")
    text = with_criteria(_NEW, entries) + "\n" + _dumped(YAML(), {"gate": {"criteria": gated}})
    path.write_bytes(text.encode("utf-8", "backslashreplace"))


def _why_not(run: catalog.Run, path: Path) -> str:
    has = f'The run "{run.name}" has the rubric "{run.rubric_name}"'
    if not path.exists():
        return f"{has}, and there is no {path}. Name that rubric's file."
    apply = f"evaldocket recheck --rubric {shlex.quote(str(path))} --run {shlex.quote(run.name)}"
    return f"{has}, which {path} differs from. Name its file, or first run `{apply}`."


def _in_use(db: Connection, runs: list[catalog.Run]) -> list[dict[str, Json]]:
    """The choices that a log brought, with grades or votes. A first rubric adopts them, or they would not be asked."""
    found = {}
    for run in runs:
        for held in catalog.criteria_of(db, run.id):
            each = held.criterion
            used = held.lead or notes.has_votes(db, held.id)
            if held.asked and used and each.kind == CHOICE and len(each.options) > 1:
                asked = {"question": "What is your verdict?", "options": list(each.options), "adopts": [each.id]}
                found[each.id] = {"id": each.id} | asked
    return list(found.values())


def _label(context: Context, run: catalog.Run, tag: str, output_ids: list[int]) -> int:
    with context.store.read() as db:
        asked = catalog.criteria_of(db, run.id)
    held, count = next(each for each in asked if each.current and name_key(each.criterion.id) == name_key(tag)), 0
    if held.criterion.vote(FAIL) != FAIL:
        raise DocketError(f'The criterion "{tag}" has no option "{FAIL}". Give the tag another name first.')
    for start in range(0, len(output_ids), 200):
        with context.store.batch() as db:
            count += votes.label(db, output_ids[start : start + 200], held.id, context.who, FAIL)
    return count
