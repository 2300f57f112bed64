"""From a grader file to a grader, and from its reply to a grade."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from evaldocket.formats.json_files import values_in
from evaldocket.formats.source import ReadOptions, Source
from evaldocket.graders import openai_graders
from evaldocket.graders.prompts import Messages, evidence_of, frame_for, reply_schema, with_all
from evaldocket.graders.replies import answer_in, verdict_of
from evaldocket.importer import files_beside
from evaldocket.rubrics.attachments import path_in
from evaldocket.rubrics.case_files import NO_FILES, Files, among, files_of, has_placeholder, with_files
from evaldocket.rubrics.checks.parsing import ParseError, parse_strictly
from evaldocket.rubrics.criteria import ABSTAIN, ERROR, Criterion, name_key
from evaldocket.rubrics.errors import ConfigError, DocketError
from evaldocket.rubrics.kinds import CHOICE, PAIR, other_side
from evaldocket.rubrics.record import Grade, Record
from evaldocket.rubrics.rubric_keys import read_entry
from evaldocket.rubrics.values import MISSING, Json, as_text, at, digest, steps, walk
from evaldocket.rubrics.yamlfile import YamlFile
from evaldocket.runner.targets import Reply, Target
from evaldocket.runner.targets.attachments import written_in
from evaldocket.runner.targets.config import GraderEntry
from evaldocket.runner.targets.loader import build_target
from evaldocket.runner.targets.target import NOT_STORED, CallError, InProcess
from evaldocket.store import case_files
from evaldocket.store.grades import ASKED

if TYPE_CHECKING:
    from evaldocket.store.database import Store

_PASSED_ON = {"system": "{{ input.system }}", "prompt": "{{ input.user }}"}  # The messages are made here.
_LINK = re.compile(r"\w+://[^\s?]+\.(?:png|jpe?g|webp|gif|tiff?|pdf)(?:\?\S*)?", re.IGNORECASE)
_LEFT_OUT = re.compile(r"\[(?:image|file|document|pdf|uri)\w* [a-z2-7]{16}\]")


@dataclass(frozen=True)
class Grader:
    """A target that answers one criterion, and the reading of its replies as grades."""

    criterion: Criterion
    target: Target
    examples: list[dict[str, Json]]
    _wrapped: Callable[[dict[str, Json]], Json]
    _templates: list[str]
    _looks: bool = True  # A comparison of texts does not.

    @property
    def name(self) -> str:
        """NAME@VERSION. Where its code reads files, it is known once `identify` has been called."""
        label = self.target.revision and self.target.revision.label
        return f"{self.target.name}@{digest([self._version, label]).hex()[:8] if label else self._version}"

    @cached_property
    def _version(self) -> str:
        asked = _request(self.criterion, self.examples, Record("", ""))
        return digest([self.target.version, self._templates, asked]).hex()[:8]

    @property
    def is_opaque(self) -> bool:
        """Nothing tells whether its code has changed, so no job may use what an earlier one got from it."""
        return bool(self.target.revision and not self.target.revision.complete)

    @property
    def key(self) -> str:
        """What its replies are cached under."""
        return f"{self.name}{self.target.revision.name}" if self.target.revision and self.is_opaque else self.name

    def identify(self, store: "Store", job: str, sample: Record | None) -> Reply | None:
        """Settle its name. Unless the store knows which files it reads, that takes a call, whose reply is given."""
        replies: list[Reply] = []

        def observe() -> bool:
            if not (revision and revision.observed):
                return True
            replies.extend([self.call(sample, case_files.of(store, sample))] if sample else [])
            return any(each.stop != "error" for each in replies)

        if revision := self.target.revision:
            revision.begin(store, f"{self.target.version} {self.criterion.id}", job, observe)
        return next(iter(replies), None)

    def varied(self, *, guidance: str | None = None, examples: list[dict[str, Json]] | None = None) -> "Grader":
        """The version that its file would give with this guidance, or with these rows in its file of examples."""
        criterion = self.criterion if guidance is None else replace(self.criterion, guidance=guidance)
        shown = self.examples if examples is None else [_example(row, criterion) for row in examples]
        return replace(self, criterion=criterion, examples=shown)

    def cannot_see(self, record: Record) -> bool:
        """Whether it would be shown a placeholder where a page was. It is then not asked, and its grade is an error."""
        return self._looks and has_placeholder(evidence_of(self.criterion, record))

    def call(self, record: Record, files: Files = NO_FILES) -> Reply:
        """`files` are the record's own."""
        if self.cannot_see(record):
            return Reply("")
        case = evidence_of(self.criterion, record)
        self.target.only_named += self._looks and _names_another(case, files)
        files = {name: read for each in self.examples for name, read in files_of(each).items()} | {**among(files, case)}
        try:
            asked = self._wrapped(_request(self.criterion, self.examples, record))
        except CallError as error:
            return Reply("", "error", error=str(error))
        if files and self._templates and self._looks:  # No template may leave out a page of what the criterion shows.
            asked["user"] = with_all(asked["user"], files.keys() - written_in(asked["system"]))
        reply = self.target.call(asked, files)
        return replace(reply, stop="error") if reply.stop == "crash" else reply  # No fault of the system under test.

    def orders(self, record: Record) -> list[Record]:
        """A pair is asked twice, since models favour whichever answer they read first."""
        if self.criterion.kind != PAIR or not record.versus:
            return [record]
        return [record, replace(record, output=record.versus["output"], versus={"output": record.output})]

    def cache_number(self, record: Record) -> int:
        """Replies are cached by input and output. This tells apart the cases that differ in their other evidence."""
        rest = [(record.evidence() or b"").hex(), record.gold if "gold" in self.criterion.shows else None]
        rest += sorted(record.attachments)  # In another case, the same name may be plain data.
        return 0 if rest == ["", None] else int.from_bytes(digest(rest)[:4]) >> 2 << 1

    def read_all(self, replies: list[Reply], record: Record) -> Grade:
        first, *others = map(self.read, replies, self.orders(record))
        if not others or first.verdict == ERROR:
            return first
        if others[0].verdict == ERROR:
            return others[0]
        first.extras["orders"] = orders = [first.verdict, other_side(others[0].verdict)]
        if orders[0] == orders[1]:
            return first
        return replace(first, verdict=ABSTAIN, reason=f"It said {orders[0]}, and {orders[1]} with the sides swapped.")

    def read(self, reply: Reply, record: Record) -> Grade:
        asked = {ASKED: self.criterion.version}
        try:
            verdict, reason, extras = self._answer(reply, record)
        except ValueError as error:
            return Grade(self.criterion.id, self.name, ERROR, str(error), asked | {"raw": reply.text})
        return Grade(self.criterion.id, self.name, verdict, reason, extras | asked)

    def _meaning(self, answer: dict[str, Json]) -> str | None:
        verdict = self.criterion.grade(as_text(verdict_of(answer)), answer.get("score"))
        return None if verdict == ERROR else verdict

    def _answer(self, reply: Reply, record: Record) -> tuple[str, str, dict[str, Json]]:
        if self.cannot_see(record):
            raise ValueError(f"It was not asked, since {NOT_STORED}. If it needs no page, narrow `shows`.")
        if reply.stop != "complete":
            raise ValueError(f"The call ended as {reply.stop}.")
        answer = answer_in(reply.text, [*evidence_of(self.criterion, record).values()], self._meaning)
        said = verdict_of(answer)
        reason = as_text(answer.get("reason") or "")
        verdict, score = self.criterion.grade(as_text(said), answer.get("score")), answer.get("score", said)
        scored = {"score": score} if type(score) in (int, float) and self.criterion.passing else {}
        if verdict == ERROR and scored and said == score:  # It is kept, so that a threshold can be found for it.
            verdict = ABSTAIN
        if verdict == ERROR:
            raise ValueError(f"The verdict is none of the options. {reason}".strip())
        cited, case = (
            answer.get("evidence"),
            evidence_of(self.criterion, replace(record, output=_parsed(record.output))),
        )
        real = [found for each in (cited if isinstance(cited, list) else [cited]) if (found := _located(each, case))]
        if not real and verdict != ABSTAIN:
            raise ValueError("The reply cites nothing that is in the input or the output.")
        return verdict, reason, {"evidence": real} | scored


def is_panel(path: Path | InProcess) -> bool:
    return isinstance(path, Path) and isinstance(content := YamlFile(path).content, dict) and "panel" in content


def load_grader(path: Path | InProcess, criterion: Criterion, python: str | None) -> Grader:
    if isinstance(path, InProcess):
        return Grader(criterion, path.target(), [], dict, [])
    if is_panel(path):
        raise DocketError(f"{path} is a panel, which only weighs stored grades. Name the file of one of its members.")
    if openai_graders.is_definition((file := YamlFile(path)).content):
        return _defined(file, criterion)
    entry, sound = read_entry(GraderEntry, file, (), file.content)
    criterion, examples = guided(criterion, entry.guidance), examples_in(path, entry.examples, criterion)
    wrapped: Callable[[dict[str, Json]], Json] = dict
    templates: list[str] = []
    for kind in ("openai", "anthropic"):
        if isinstance(model := getattr(entry, kind), dict):
            for key in model.keys() & {"messages", "tools"}:
                file.mistake((kind, key), f'a grader takes no "{key}"', "write its words under system and prompt")
            templates = [frame_for(criterion), *(as_text(model.get(key) or "") for key in ("system", "prompt"))]
            try:
                (wrapped := Messages(criterion, *templates[1:]))(_request(criterion, [], Record("", "")))
            except (ConfigError, CallError) as error:
                names = "criterion, question, guidance, options, what the criterion shows, and input and output whole"
                file.mistake((kind,), getattr(error, "what", str(error)), f"a grader's templates have {names}")
            entry = entry.model_copy(update={kind: model | _PASSED_ON})
    plain = entry.model_copy(update={"examples": "", "guidance": {}})
    target = build_target(file, plain, sound, reply_schema(criterion), python)
    if not (templates or entry.version or target.description["files"]):
        file.mistake(("command",), "nothing tells this grader's versions apart", "add version, or files to hash")
        file.raise_mistakes()
    return Grader(criterion, target, examples, wrapped, templates)


def _defined(file: YamlFile, criterion: Criterion) -> Grader:
    read = openai_graders.read_definition(file, criterion)
    entry, templates = read.entry, [as_text(read.entry.model_dump(exclude=set(openai_graders.OURS)))]
    criterion, examples = guided(read.criterion, entry.guidance), examples_in(file.path, entry.examples, criterion)
    if entry.type == openai_graders.STRING_CHECK:
        target = InProcess(read.check, entry.type, only_compares=True).target(entry.name)
        return Grader(criterion, target, [], dict, templates, _looks=False)
    model = GraderEntry(name=entry.name, openai=read.model | _PASSED_ON)
    target = build_target(file, model, True, reply_schema(read.asked), None)
    return Grader(criterion, target, examples, read.messages, templates)


def guided(criterion: Criterion, guidance: dict[str, str]) -> Criterion:
    own = [text.strip() for name, text in guidance.items() if name_key(name) == name_key(criterion.id)]
    return replace(criterion, guidance=own[0]) if own else criterion


def _request(criterion: Criterion, examples: list[dict[str, Json]], record: Record) -> dict[str, Json]:
    asked: dict[str, Json] = {
        "criterion": criterion.id,
        "question": criterion.question or f"Is this output {criterion.id}?",
    }
    asked |= {"guidance": criterion.guidance}
    if criterion.kind != CHOICE:
        asked |= {"kind": criterion.kind} | ({"range": [*map(_plain, criterion.range)]} if criterion.range else {})
    return (
        asked
        | {"options": list(criterion.options), "examples": [*map(dict, examples)]}
        | evidence_of(criterion, record)
    )


def _plain(number: float) -> float:
    return int(number) if number.is_integer() else number


def example_rows(path: Path) -> Iterator[dict[str, Json]]:
    with path.open("rb") as file:
        source = Source(file, str(path), ReadOptions())
        for line, row in values_in(source):
            if not (isinstance(row, dict) and row.keys() >= {"input", "output", "verdict"}):
                raise source.error(line, "an example has input, output and verdict; `export examples` writes some")
            if has_placeholder(row):
                raise source.error(line, f"{NOT_STORED}; remove the example")
            yield files_beside.resolved(source, line, row)


def is_example_of(row: dict[str, Json], criterion: Criterion) -> bool:
    return name_key(as_text(row.get("criterion", criterion.id))) == name_key(criterion.id)


def examples_in(grader: Path, name: str, criterion: Criterion) -> list[dict[str, Json]]:
    """Those for this criterion in the file that a grader's file names, if it names one."""
    rows = example_rows(grader.parent / name) if name else ()
    return [_example(row, criterion) for row in rows if is_example_of(row, criterion)]


def _example(row: dict[str, Json], criterion: Criterion) -> dict[str, Json]:
    shown: dict[str, Json] = {
        name: row[name] for name in ("steps", "contexts", "gold") if name in criterion.shows and name in row
    }
    if criterion.kind == PAIR and isinstance(row.get("versus"), dict):
        shown["versus"] = row["versus"].get("output")
    example = {name: row.get(name, "") for name in ("input", "output", "verdict", "reason")} | shown
    return with_files(example, files_of(row))


def _names_another(case: dict[str, Json], files: Files) -> bool:
    """Whether what the system was given has a "$file" that is no attachment, a link to an image, or the mark of one."""

    def is_one(item: Json) -> bool:
        if isinstance(item, dict):
            return path_in(item) not in (None, *files) or item.get("type") in ("image_url", "input_image", "input_file")
        return isinstance(item, str) and bool(_LEFT_OUT.search(item) or _LINK.fullmatch(item))

    return any(is_one(item) for _, item in walk([case.get("input"), case.get("contexts")]))


def _parsed(output: Json) -> Json:
    with suppress(ParseError):
        return parse_strictly(output) if isinstance(output, str) else output
    return output


def _located(cited: Json, case: dict[str, Json]) -> str | None:
    """A pointer as seen from the whole case, if it leads anywhere. One may start inside either half."""
    if not (isinstance(cited, str) and cited.startswith("/")):
        return None
    return next((p for p in (cited, f"/output{cited}", f"/input{cited}") if at(case, steps(p)) is not MISSING), None)
