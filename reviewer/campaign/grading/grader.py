"""From a grader file to a grader, and from its reply to a grade."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from evaldocket.campaign.grading.prompting import FRAME, Messages, reply_schema
from evaldocket.campaign.targets import Reply, Target
from evaldocket.campaign.targets.in_process import InProcess
from evaldocket.campaign.targets.loading import build_target
from evaldocket.campaign.targets.target import CallError
from evaldocket.campaign.targets.target_file import GraderEntry
from evaldocket.formats.json_lines import values_in
from evaldocket.formats.source import ReadOptions, Source
from evaldocket.rubrics.checks.parsing import ParseError, parse_strictly
from evaldocket.rubrics.contract.criteria import ABSTAIN, ERROR, Criterion, name_key
from evaldocket.rubrics.contract.entries import read_entry
from evaldocket.rubrics.contract.yamlfile import YamlFile
from evaldocket.rubrics.errors import Mistake
from evaldocket.rubrics.record import Grade, Record
from evaldocket.rubrics.values import MISSING, Json, as_text, at, digest, steps
from evaldocket.store.intake.grading import ASKED


@dataclass(frozen=True)
class Grader:
    name: str  # NAME@VERSION
    criterion: Criterion
    target: Target
    examples: list[dict[str, Json]]
    _wrapped: Callable[[dict[str, Json]], Json]
    name_without_imports: str  # Its name if only its own files counted.

    def call(self, record: Record) -> Reply:
        return self.target.call(self._wrapped(_request(self.criterion, self.examples, record)))

    def read(self, reply: Reply, record: Record) -> Grade:
        extras = {ASKED: self.criterion.version}
        try:
            verdict, reason, evidence = self._answer(reply, record)
        except ValueError as error:
            return Grade(self.criterion.id, self.name, ERROR, str(error), extras | {"raw": reply.text})
        return Grade(self.criterion.id, self.name, verdict, reason, {"evidence": evidence} | extras)

    def _answer(self, reply: Reply, record: Record) -> tuple[str, str, list[str]]:
        if reply.stop != "complete":
            raise ValueError(f"The call ended as {reply.stop}.")
        try:
            answer = parse_strictly(reply.text)
        except ParseError as error:
            raise ValueError(f"The reply is not one JSON value: {error.message}") from None
        if not isinstance(answer, dict) or answer.get("verdict") in (None, ""):
            raise ValueError('The reply has no "verdict".')
        reason = as_text(answer.get("reason") or "")
        if (verdict := self.criterion.grade(as_text(answer["verdict"]))) == ERROR:
            raise ValueError(f"The verdict is none of the options. {reason}".strip())
        cited, case = answer.get("evidence"), {"input": record.input, "output": _parsed(record.output)}
        real = [found for each in (cited if isinstance(cited, list) else [cited]) if (found := _located(each, case))]
        if not real and verdict != ABSTAIN:
            raise ValueError("The reply cites nothing that is in the input or the output.")
        return verdict, reason, real


def load_grader(path: Path | InProcess, criterion: Criterion, python: str | None) -> Grader:
    if isinstance(path, InProcess):
        target = path.target()
        name = _named(target, target.version, [], criterion, [])
        return Grader(name, criterion, target, [], dict, name)
    file = YamlFile(path)
    entry, sound = read_entry(GraderEntry, file, (), file.content)
    examples = _examples(path.parent / entry.examples, criterion) if entry.examples else []
    wrapped: Callable[[dict[str, Json]], Json] = dict
    templates: list[str] = []
    for kind in ("openai", "anthropic"):
        if isinstance(model := getattr(entry, kind), dict):
            templates = [FRAME, *(as_text(model.get(key) or "") for key in ("system", "prompt"))]
            try:
                (wrapped := Messages(*templates[1:]))(_request(criterion, [], Record("", "")))
            except (Mistake, CallError) as error:
                names = "criterion, question, guidance, options, and input and output whole"
                file.mistake((kind,), getattr(error, "what", str(error)), f"a grader's templates have {names}")
            entry = entry.model_copy(
                update={kind: model | {"system": "{{ input.system }}", "prompt": "{{ input.user }}"}}
            )
    target = build_target(file, entry.model_copy(update={"examples": ""}), sound, reply_schema(criterion), python)
    if not (templates or entry.version or target.description["files"]):
        file.mistake(("command",), "nothing tells this grader's versions apart", "add version, or files to hash")
        file.raise_mistakes()
    name, without_imports = (
        _named(target, version, templates, criterion, examples)
        for version in (target.version, target.version_without_imports)
    )
    return Grader(name, criterion, target, examples, wrapped, without_imports)


def _named(
    target: Target, version: str, templates: list[str], criterion: Criterion, examples: list[dict[str, Json]]
) -> str:
    return f"{target.name}@{digest([version, templates, _request(criterion, examples, Record('', ''))]).hex()[:8]}"


def _request(criterion: Criterion, examples: list[dict[str, Json]], record: Record) -> dict[str, Json]:
    asked = {"criterion": criterion.id, "question": criterion.question or f"Is this output {criterion.id}?"}
    asked |= {"guidance": criterion.guidance}
    return asked | {
        "options": list(criterion.options),
        "examples": examples,
        "input": record.input,
        "output": record.output,
    }


def _examples(path: Path, criterion: Criterion) -> list[dict[str, Json]]:
    found = []
    with path.open("rb") as file:
        source = Source(file, str(path), ReadOptions())
        for line, row in values_in(source):
            if not (isinstance(row, dict) and row.keys() >= {"input", "output", "verdict"}):
                raise source.error(line, "an example has input, output and verdict; `export examples` writes some")
            if name_key(as_text(row.get("criterion", criterion.id))) == name_key(criterion.id):
                found.append({name: row.get(name, "") for name in ("input", "output", "verdict", "reason")})
    return found


def _parsed(output: Json) -> Json:
    with suppress(ParseError):
        return parse_strictly(output) if isinstance(output, str) else output
    return output


def _located(cited: Json, case: dict[str, Json]) -> str | None:
    """A pointer as seen from the whole case, if it leads anywhere. One may start inside either half."""
    if not (isinstance(cited, str) and cited.startswith("/")):
        return None
    return next((p for p in (cited, f"/output{cited}", f"/input{cited}") if at(case, steps(p)) is not MISSING), None)
