"""A grader file as a definition of OpenAI Graders."""

from pathlib import Path

from evaldocket.campaign.grading import definitions
from evaldocket.campaign.grading.grader import examples_in, guided
from evaldocket.campaign.grading.prompting import evidence_of, example_text
from evaldocket.campaign.targets.prompts import Prompt
from evaldocket.campaign.targets.target import CallError
from evaldocket.campaign.targets.target_file import KINDS, GraderEntry, ModelEntry
from evaldocket.desk.setting import Desk
from evaldocket.rubrics.contract.criteria import Criterion
from evaldocket.rubrics.contract.entries import read_entry
from evaldocket.rubrics.contract.kinds import CHOICE, NUMBER
from evaldocket.rubrics.contract.yamlfile import YamlFile
from evaldocket.rubrics.errors import DocketError, Mistake
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import Json

_SAMPLING = {name: name for name in ("seed", "temperature", "top_p", "reasoning_effort")}
_SAMPLING["max_completion_tokens"] = "max_completions_tokens"


def definition_of(desk: Desk, path: Path | None, rubric: Path | None, named: str | None) -> dict[str, Json]:
    if path is None or rubric is None:
        raise DocketError("To export a grader, name its file with --grader, and its rubric with --rubric.")
    criterion, *others = desk.rubric(rubric).criteria_named(named)
    if others:
        raise DocketError(f"{rubric} has several criteria. Name one with --criterion.")
    file = YamlFile(path)
    if definitions.is_definition(file.content):
        entry = definitions.read_definition(file, criterion).entry
        found = {name: value for name, value in file.content.items() if name not in definitions.OURS}
        if entry.examples or entry.guidance:
            told = _instructions(guided(criterion, entry.guidance), examples_in(path, entry.examples, criterion))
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
    return _converted(desk, path, grader, model, guided(criterion, grader.guidance))


def _converted(desk: Desk, path: Path, grader: GraderEntry, model: ModelEntry, criterion: Criterion) -> dict[str, Json]:
    slots = {name: f"{{{{ item.{name} }}}}" for name in evidence_of(criterion, Record("", ""))}
    slots |= {"output": "{{ sample.output_text }}"} if "output" in slots else {}
    about = {"criterion": criterion.id, "options": list(criterion.options), "range": criterion.range}
    try:
        system, user = (
            Prompt(text).render(**about, question=criterion.question, guidance=criterion.guidance, **slots)
            for text in (model.system, model.prompt if "prompt" in model.model_fields_set else "")
        )
    except (Mistake, CallError) as error:
        raise DocketError(f"{path}: {getattr(error, 'what', error)}. Mend the template.") from None
    case = [f"{name.title()}:\n{slot}" for name, slot in slots.items() if slot not in system + user]
    told = _instructions(criterion, examples_in(path, grader.examples, criterion))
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
        desk.warn(f"The definition has no place for: {', '.join(lost)}.")
    if criterion.range:
        return {"type": definitions.SCORE_MODEL} | found | {"range": list(criterion.range), "sampling_params": sampling}
    passing = [criterion.passing] if criterion.passing else []
    return {"type": definitions.LABEL_MODEL} | found | {"labels": list(criterion.options), "passing_labels": passing}


def _instructions(criterion: Criterion, examples: list[dict[str, Json]]) -> str:
    """Double braces in users' text would be read as a variable there, so they are parted."""
    parts = [
        f"Question: {criterion.question}",
        criterion.guidance,
        *(example_text(criterion, each) for each in examples),
    ]
    return "\n\n".join(filter(None, parts)).replace("{{", "{ {").replace("{{", "{ {")
