"""The `export` command's job, from the request to the file."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO, TypeAlias

from evaldocket.context import Context
from evaldocket.exports import calibration_sets
from evaldocket.exports.datasets import as_inspect_sample, as_promptfoo_test
from evaldocket.exports.packets import PacketContents, Sheet, packed
from evaldocket.files import replacing, writing
from evaldocket.formats import parquet
from evaldocket.formats.cells import write_csv, write_records_csv
from evaldocket.formats.json_text import write_json_array, write_jsonl
from evaldocket.formats.workbook import write_workbook
from evaldocket.graders import openai_graders
from evaldocket.graders.grader import examples_in, guided
from evaldocket.graders.prompts import evidence_of, example_text
from evaldocket.importer.files_beside import FilesBeside
from evaldocket.reports.check import finding_json
from evaldocket.reports.trust_file import trust_file_of
from evaldocket.rubrics.attachments import found_in
from evaldocket.rubrics.case_files import files_of, with_files
from evaldocket.rubrics.criteria import CANT_TELL, ERROR, Criterion, name_key
from evaldocket.rubrics.errors import ConfigError, DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.kinds import CHOICE, NUMBER, number_in
from evaldocket.rubrics.record import Grade, Note, Record, Vote
from evaldocket.rubrics.rubric_keys import read_entry
from evaldocket.rubrics.values import Json
from evaldocket.rubrics.wording import choose_from, plural
from evaldocket.rubrics.yamlfile import YamlFile
from evaldocket.runner.targets.config import KINDS, GraderEntry, ModelEntry
from evaldocket.runner.targets.prompts import Prompt
from evaldocket.runner.targets.target import CallError
from evaldocket.shrink import review
from evaldocket.store import case_files, catalog, notes, splits
from evaldocket.store.database import Store
from evaldocket.store.queries import cases, exports
from evaldocket.store.queries.cases import Question
from evaldocket.store.queries.selection import Selection

Rows: TypeAlias = Iterator[dict[str, Json]]


def records(
    store: Store, selection: Selection, warn: Callable[[str], object] = lambda said: None, *, findings: bool = False
) -> Rows:
    """Each output with its grades, current votes, rulings, tags and notes, as `import` reads it."""
    left_out, unchecked = Counter[str](), 0
    for case, context in exports.every_case(store, selection):
        current = {name_key(question.criterion.id) for question in case.questions if question.current}
        grades, votes = [], []
        for question in case.questions:
            name = question.criterion.id
            if question.current or name_key(name) not in current:
                grades += _grades(question)
            else:  # Under its bare name, a vote on an earlier question would pass for one on today's.
                name = f"{name}@{question.criterion.version}"
            votes += _votes(name, question)
            left_out["votes that are set aside"] += sum(bool(question.verdict_of(who)) for who in question.aside)
            left_out["deferrals"] += sum(map(question.deferred_by, question.answers))
            left_out["grades on an earlier version of a criterion"] += len(question.grades) * (
                name != question.criterion.id
            )
        row = replace(case.record, grades=grades, votes=votes, tags=case.tags_of(), notes=_notes(case, votes)).to_json()
        ruled = any(vote.ruling for vote in votes)
        kinds = {each.criterion.id: each.criterion.answers for each in case.questions}
        for given in (*row.get("grades", ()), *row.get("votes", ()), *(row["rulings"] if ruled else ())):
            if kind := kinds.get(given["criterion"]):
                given["verdict"] = kind.value(given["verdict"])
        if findings:
            row |= {"logged_findings": row.pop("findings")} if "findings" in row else {}
            # An empty list would say that the output passed.
            row |= {"findings": list(map(finding_json, case.findings))} if context.rubric else {}
            unchecked += not context.rubric
        files = case_files.of(store, case.record)
        yield from (with_files(each, files) for each in (row, *context.shrinks))
    with store.read() as db:
        left_out["marks of a wrong step"] = sum(
            each.outputs for each in notes.wrong_steps_by_tool(db, selection.holds(notes.OUTPUT))
        )
    if unchecked:
        warn(f"No rubric has checked {plural(unchecked, 'output')}, so `findings` is left out there.")
    if counts := [f"{what} ({count:,})" for what, count in left_out.items() if count]:
        warn(f"A record has no place for {', '.join(counts)}. `evaldocket backup` keeps everything.")


def _votes(name: str, question: Question) -> list[Vote]:
    """The current votes and the ruling, in the order given. A question that was ruled unclear has "can't tell"."""
    ruling = question.ruling
    return [
        Vote(name, each.reviewer, each.verdict or CANT_TELL, each.note, each is ruling, each.blind)
        for each in sorted([*question.votes, *filter(None, [ruling])])
    ]


def _notes(case: cases.Case, votes: list[Vote]) -> list[Note]:
    """All but those that go out with a vote. A note may still be waiting for its vote."""
    found = [Note(note.reviewer, note.text, note.pointer) for note in case.notes]
    for question in case.questions:
        writers = dict.fromkeys(event.reviewer for event in question.history if event.note)
        written = (Note(who, question.note_of(who)) for who in writers)
        found += [each for each in written if each.text and all((v.reviewer, v.note) != each[:2] for v in votes)]
    return list(dict.fromkeys(found))


def _grades(question: Question) -> list[Grade]:
    # An error goes out as one: its text alone would be read back as a new option where there is no rubric.
    return [
        Grade(question.criterion.id, grade.grader, grade.verdict, grade.reason, _as_written(grade) | grade.extras)
        for grade in question.grades
    ]


def _as_written(grade: cases.Grade) -> dict[str, Json]:
    found: dict[str, Json] = {"text": grade.written} if grade.verdict == ERROR != grade.written else {}
    score = number_in(grade.written) if number_in(grade.verdict) is None else None
    return found | ({} if score in (None, 0, 1) else {"score": score})


def for_tool(store: Store, tool: str | None, rows: Iterable[dict[str, Json]]) -> Rows:
    with store.read() as db:
        schemas = {
            run.name: catalog.rubric_description(db, run.id).get("output_schema") for run in catalog.list_runs(db)
        }
    for row in rows:
        yield (
            as_inspect_sample(row)
            if tool == "inspect"
            else as_promptfoo_test(row, schemas.get(row.get("lineage", {}).get("run")))
        )


_TOOLS = ("inspect", "promptfoo")
_Rows = Iterable[dict[str, Json]]


@dataclass(frozen=True, kw_only=True)
class ExportRequest:
    what: str
    out: Path | None = None
    format: str | None = None
    filter: str = ""
    split: str | None = None
    manifest: Path | None = None
    per_label: int = 3
    unseal: str | None = None
    grader: Path | None = None
    rubric: Path | None = None
    criterion: str | None = None
    count: int | None = None
    until: str | None = None
    findings: bool = False


def export(context: Context, asked: ExportRequest) -> int:
    """Write the rows, with no file named to standard output, and say how many there were."""
    write, out = _writer(asked), asked.out
    with _rows(context, asked) as found:
        attached = FilesBeside(out if out and (out.is_file() or not out.exists()) and str(out) != "-" else None)
        rows: _Rows = found
        if isinstance(found, calibration_sets.CalibrationSet):
            found.as_written = attached.row
        else:
            rows = _without_pages(context, found) if isinstance(found, Sheet) else attached.rows(found)
        if out and out.suffix.lower() == ".parquet":
            from evaldocket.formats.parquet.writer import write_parquet

            with replacing(out) as partial:
                count = write_parquet(rows, partial, exact=asked.what == "records")
        elif out and write is None:
            with replacing(out) as partial:
                count, cut = write_workbook(rows, partial, found.form if isinstance(found, Sheet) else None)
            if cut:
                context.warn(
                    f"Cut {plural(cut, 'cell')} at the format's limit, and said so in each. JSON Lines has no limit."
                )
        else:
            # Spreadsheets read UTF-8 only where a byte-order mark says so.
            with writing(out, "utf-8-sig" if out and write in (write_csv, write_records_csv) else "utf-8") as file:
                count = (write or write_csv)(_in_format(context, asked, rows), file)
    if out and asked.what == "trust":
        context.warn(f"Wrote {out}. Give it to `evaldocket gate --trust`.")
    elif out or not count:
        context.warn(f"Wrote {plural(count, 'row')}{f' to {out}' if out else ''}.")
    if files := attached.names and plural(len(attached.names), "attachment"):
        context.warn(
            f"Wrote {files} to {attached.folder}." if attached.folder else f"To get the {files} too, give --out."
        )
        if asked.format in _TOOLS:
            context.warn(
                f"{asked.format} will see only their paths, as text, unless your own code there sends the files."
            )
    if asked.what == "regressions" and not count:
        context.warn(review.HOW_TO_GET_SOME)
    manifest = asked.manifest or (out.with_suffix(".manifest.json") if out and out.is_file() else None)
    if isinstance(found, calibration_sets.CalibrationSet) and manifest:
        with writing(manifest) as file:
            print(json.dumps(found.manifest(), indent=2, sort_keys=True), file=file)
        context.warn(f"Its manifest is {manifest}.")
    return count


def _without_pages(context: Context, sheet: Sheet) -> Rows:
    count = 0
    for row in sheet:
        count += any(found_in(row))
        yield row
    if count:
        context.warn(f"A sheet cannot show the images and PDFs of {plural(count, 'row')}. `export packet` does.")


def exported(context: Context, asked: ExportRequest) -> _Rows:
    """The rows themselves, read as they are asked for."""
    _writer(asked)
    with _rows(context, asked) as found:
        return (dict(row) for row in _in_format(context, asked, found))


def _in_format(context: Context, asked: ExportRequest, found: _Rows) -> _Rows:
    return for_tool(context.store, asked.format, found) if asked.format in _TOOLS else found


def packing(context: Context, asked: ExportRequest) -> AbstractContextManager[PacketContents]:
    return packed(context, _filter(context, asked), asked.count, asked.until, asked.unseal)


@contextmanager
def _rows(context: Context, asked: ExportRequest) -> Iterator[_Rows]:
    if asked.count is None and asked.until is None:
        yield _stored(context, asked)
    elif asked.what == "sheet":
        with packing(context, asked) as contents:
            yield Sheet.of_packet(contents)
    else:
        raise DocketError("--count and --until are for a packet or a sheet. Narrow other exports with --filter.")


def _filter(context: Context, asked: ExportRequest) -> Filter:
    split = asked.split or ("train" if asked.what == "examples" else None)
    if splits.HOLDOUT in Filter.parse(asked.filter).plus("split", split).values("split") and asked.unseal is None:
        raise DocketError("The holdout is sealed. To read it, give --unseal REASON, which is logged.")
    return context.filter(asked.filter, split=split, criterion=asked.criterion)


def _stored(context: Context, asked: ExportRequest) -> _Rows:
    if asked.what == "grader":
        return [definition_of(context, asked.grader, asked.rubric, asked.criterion)]
    if asked.what == "trust":
        return [trust_file_of(context, asked.criterion)]
    kinds: dict[str, Callable[[], _Rows]] = {
        "records": lambda: records(store, selection, context.warn, findings=asked.findings),
        "votes": lambda: exports.current_votes(store, selection),
        "sheet": lambda: Sheet.of_all(store, selection, context.who),
        "calibration": lambda: calibration_sets.CalibrationSet(store, selection),
        "examples": lambda: calibration_sets.examples(store, selection, asked.per_label),
        "regressions": lambda: review.regressions(store, selection),
    }
    if asked.what not in kinds:
        known = [*kinds, "grader", "packet", "trust"]
        raise DocketError(f'"{asked.what}" cannot be exported; {choose_from(asked.what, known)}')
    chosen, store = _filter(context, asked), context.unsealed(asked.unseal, f"export {asked.what}")
    with store.read() as db:
        selection = Selection(db, chosen)
        if selection.hides_sealed and splits.any_sealed(db) and not chosen.values("split"):
            context.warn("The holdout is sealed, and is left out.")
        if asked.what in ("records", "calibration") and (purged := exports.purged_in(db, selection)):
            context.warn(f"Leaving out {plural(purged, 'purged output')}.")
    return kinds[asked.what]()


def _writer(asked: ExportRequest) -> Callable[[_Rows, TextIO], int] | None:
    """None for a workbook or Parquet, which are not text."""
    suffix = asked.out.suffix.lower() if asked.out else ""
    if asked.findings and asked.what != "records":
        raise DocketError("--findings is for `export records`. Leave it out.")
    if suffix == ".parquet":
        if asked.what not in ("records", "votes", "calibration") or asked.format:
            raise DocketError("Parquet is for records, votes and calibration, with no --format. Name a .jsonl file.")
        if not parquet.is_installed():
            raise DocketError(f"{parquet.NEEDS_EXTRA}.")
        return None
    if asked.what == "trust":
        if asked.filter or asked.split or asked.unseal is not None or asked.grader or asked.rubric:
            raise DocketError(
                "A trust file rests on the same labels as the gate, and only --criterion narrows it. "
                "Leave out --filter, --split, --unseal, --grader and --rubric."
            )
        if asked.format or suffix in (".csv", ".jsonl", ".xlsx", ".xls", ".ods"):
            raise DocketError("A trust file is JSON. Give --out FILE.json, and leave out --format.")
        return _write_one
    if asked.what == "grader" and asked.format in (None, "openai"):
        return _write_one
    if asked.format not in (None, *(formats := ("jsonl", "csv", *_TOOLS))):
        raise DocketError(f'"{asked.format}" is not written; {choose_from(str(asked.format), formats)}')
    if asked.format in _TOOLS and asked.what not in ("calibration", "regressions"):
        raise DocketError(f"--format {asked.format} is for calibration and regressions.")
    if suffix in (".xls", ".ods") or (suffix == ".xlsx" and asked.format):
        raise DocketError(f"{suffix} is not written so. Name a .xlsx or .csv file, and leave out --format.")
    if suffix == ".xlsx":
        return None
    if asked.what == "sheet" and asked.count and (asked.format or suffix.lstrip(".")) != "csv":
        raise DocketError("A sheet with --count comes back as a table. Give --out FILE.xlsx or FILE.csv.")
    if asked.format in _TOOLS and (suffix == ".json" or (asked.format == "promptfoo" and suffix != ".jsonl")):
        return write_json_array
    if asked.format == "csv" or (asked.format is None and suffix == ".csv"):
        return write_records_csv if asked.what == "records" else write_csv
    return write_jsonl


def _write_one(found: _Rows, file: TextIO) -> int:
    print(json.dumps(next(iter(found)), indent=2), file=file)
    return 1


_SAMPLING = {name: name for name in ("seed", "temperature", "top_p", "reasoning_effort")}
_SAMPLING["max_completion_tokens"] = "max_completions_tokens"


def definition_of(context: Context, path: Path | None, rubric: Path | None, named: str | None) -> dict[str, Json]:
    if path is None or rubric is None:
        raise DocketError("To export a grader, name its file with --grader, and its rubric with --rubric.")
    criterion, *others = context.rubric(rubric).criteria_named(named)
    if others:
        raise DocketError(f"{rubric} has several criteria. Name one with --criterion.")
    file = YamlFile(path)
    if openai_graders.is_definition(file.content):
        entry = openai_graders.read_definition(file, criterion).entry
        found = {name: value for name, value in file.content.items() if name not in openai_graders.OURS}
        if entry.examples or entry.guidance:
            told = _instructions(guided(criterion, entry.guidance), _examples(context, path, entry.examples, criterion))
            found["input"] = [{"role": "developer", "content": told}, *found["input"]]
        return found
    kind = next(
        (each for each in (*KINDS, "panel") if isinstance(file.content, dict) and each in file.content), "openai"
    )
    if kind != "openai" or criterion.kind not in (CHOICE, NUMBER):
        what = f"a grader of the kind {kind}" if kind != "openai" else f"a question of the kind {criterion.kind}"
        raise DocketError(
            f"OpenAI Graders has nothing for {what}. Only an `openai` grader of a choice or a number is written."
        )
    grader, _ = read_entry(GraderEntry, file, (), file.content)
    model, _ = read_entry(ModelEntry, file, ("openai",), grader.openai)
    file.raise_mistakes()
    return _converted(context, path, grader, model, guided(criterion, grader.guidance))


def _converted(
    context: Context, path: Path, grader: GraderEntry, model: ModelEntry, criterion: Criterion
) -> dict[str, Json]:
    slots = {name: f"{{{{ item.{name} }}}}" for name in evidence_of(criterion, Record("", ""))}
    slots |= {"output": "{{ sample.output_text }}"} if "output" in slots else {}
    about = {"criterion": criterion.id, "options": list(criterion.options), "range": criterion.range}
    try:
        system, user = (
            Prompt(text).render(**about, question=criterion.question, guidance=criterion.guidance, **slots)
            for text in (model.system, model.prompt if "prompt" in model.model_fields_set else "")
        )
    except (ConfigError, CallError) as error:
        raise DocketError(f"{path}: {getattr(error, 'what', error)}. Fix the template.") from None
    case = [f"{name.title()}:\n{slot}" for name, slot in slots.items() if slot not in system + user]
    told = _instructions(criterion, _examples(context, path, grader.examples, criterion))
    messages = [{"role": "developer", "content": f"{system}\n\n{told}".strip()}]
    messages.append({"role": "user", "content": "\n\n".join([user, *case]).strip()})
    found: dict[str, Json] = {"name": grader.name, "model": model.model, "input": messages}
    sampling = {
        _SAMPLING[name]: value for name, value in model.parameters.items() if name in _SAMPLING and criterion.range
    }
    lost = [name for name in model.parameters if _SAMPLING.get(name) not in sampling] + ["base_url"] * bool(
        model.base_url
    )
    if lost:
        context.warn(f"The definition has no place for: {', '.join(lost)}.")
    if criterion.range:
        return (
            {"type": openai_graders.SCORE_MODEL} | found | {"range": list(criterion.range), "sampling_params": sampling}
        )
    passing = [criterion.passing] if criterion.passing else []
    return {"type": openai_graders.LABEL_MODEL} | found | {"labels": list(criterion.options), "passing_labels": passing}


def _examples(context: Context, path: Path, name: str, criterion: Criterion) -> list[dict[str, Json]]:
    if any(map(files_of, examples := examples_in(path, name, criterion))):
        context.warn("The definition has no place for the images and PDFs of the examples, and holds only their names.")
    return examples


def _instructions(criterion: Criterion, examples: list[dict[str, Json]]) -> str:
    """Double braces in users' text would be read as a variable there, so they are parted."""
    parts = [
        f"Question: {criterion.question}",
        criterion.guidance,
        *(example_text(criterion, each) for each in examples),
    ]
    return "\n\n".join(filter(None, parts)).replace("{{", "{ {").replace("{{", "{ {")
