"""From a target file to a target. Mistakes are reported by line, before any call."""

import os.path
import shlex
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from evaldocket.rubrics.checks.python_rules import split_reference
from evaldocket.rubrics.errors import ConfigError, DocketError
from evaldocket.rubrics.file_reads import changed, fingerprint
from evaldocket.rubrics.rubric_keys import read_entry
from evaldocket.rubrics.values import Json, digest
from evaldocket.rubrics.workers.clients import project_imports
from evaldocket.rubrics.yamlfile import YamlFile
from evaldocket.runner.targets.config import KINDS, ModelEntry, PricesEntry, TargetEntry, variants_in
from evaldocket.runner.targets.processes import Command, Function
from evaldocket.runner.targets.target import Caller, Target
from evaldocket.runner.targets.versions import Revision, some_of

_NO_EFFECT = ("name", "timeout", "concurrency", "retries", "prices")  # These change no answer, and so no version.


def load_target(path: Path, *, output_schema: Json = None, python: str | None = None) -> Target:
    """One target. Of a file with variants, the path names one, as `FILE:VARIANT`."""
    first, *_ = variants = variants_in(path)
    if first.levels:
        names = some_of([each.name for each in variants])
        raise DocketError(f"{path} has variants: {names}. Name one, as in {shlex.quote(f'{path}:{first.name}')}.")
    return target_in(first.file, output_schema, python)


def target_in(file: YamlFile, output_schema: Json, python: str | None) -> Target:
    entry, sound = read_entry(TargetEntry, file, (), file.content)
    return build_target(file, entry, sound, output_schema, python)


def build_target(file: YamlFile, entry: TargetEntry, sound: bool, output_schema: Json, python: str | None) -> Target:
    kinds = [kind for kind in KINDS if getattr(entry, kind)]
    if len(kinds) != 1 and sound:
        file.mistake(tuple(kinds[1:2]), "a target is of just one kind", f"give one of: {', '.join(KINDS)}")
    _check_keys(file, entry)
    folder = file.path.parent
    for index, name in enumerate(entry.files):
        if not (folder / name).is_file():
            file.mistake(
                ("files", index), f"there is no file {folder / name}", "give its path from the target's folder"
            )
    file.raise_mistakes()
    (kind,) = kinds
    facts = entry.model_dump(exclude_defaults=True)
    try:
        sources = _sources(entry, folder)
        modules = project_imports(folder / sources[0], folder, python) if kind == "python" else {}
        modules = _unlisted(modules, folder, entry.files)
        facts["files"] = {name: fingerprint(folder / name) for name in [*sources, *entry.files]}
        if modules:  # Otherwise it keeps the version that it always had.
            facts["imports"] = {name: fingerprint(path) for name, path in modules.items()}
        covered = {path: fingerprint(path) for path in [*(folder / name for name in facts["files"]), *modules.values()]}
        revision = Revision(folder, covered, declared=bool(entry.version or entry.files), observed=kind == "python")
        if kind == "command":
            revision.note(_imported_by(sources, folder, python), complete=False)
        caller = _caller(file, entry, kind, output_schema, revision, python)
    except ConfigError as mistake:
        file.mistake((kind, *mistake.inside), mistake.what, mistake.remedy)
        file.raise_mistakes()
        raise
    description = facts | {"declared_version": entry.version, "version": _version(facts, kind, output_schema)}
    retries = (3 if kind in ("openai", "anthropic") else 0) if entry.retries is None else entry.retries
    if kind in ("openai", "anthropic"):
        description["sdk"] = f"{kind} {version(kind)}"
    target = Target(caller, description, entry.concurrency, retries)
    target.warnings = file.warnings
    if revision.observed or (kind == "command" and (revision.files or not revision.complete)):
        target.revision = revision
    own = {file.path.name: fingerprint(file.path)}
    target.changed_files = lambda: changed(own, folder) + revision.changed()
    return target


def _check_keys(file: YamlFile, entry: TargetEntry) -> None:
    if entry.variants is not None:
        file.mistake(("variants",), "a grader has no variants", "give each version a file of its own")
    if entry.prices is not None:
        read_entry(PricesEntry, file, ("prices",), entry.prices)
    if entry.returns == "record" and (entry.openai or entry.anthropic):
        file.mistake(("returns",), '"returns" is for a command or a function', "remove it: a model reports by itself")
    if entry.parameters and (entry.command or entry.openai or entry.anthropic):
        remedy = "write them into the command" if entry.command else "indent them under the model"
        file.mistake(("parameters",), 'here, "parameters" are the arguments of a Python function', remedy)


def _version(facts: dict[str, Json], kind: str, schema: Json) -> str:
    decisive = {key: value for key, value in facts.items() if key not in _NO_EFFECT}
    return digest([decisive, _schema_sent(kind, schema)]).hex()[:8]


def _unlisted(modules: dict[str, Path], folder: Path, files: list[str]) -> dict[str, Path]:
    listed = {(folder / name).resolve() for name in files}
    return {name: path for name, path in modules.items() if path not in listed}


def _imported_by(scripts: list[str], folder: Path, python: str | None) -> dict[str, str]:
    """What a command reads cannot be watched, but a Python script's imports can be read from its source."""
    modules = dict[str, Path]()
    for script in scripts:
        if script.endswith(".py"):
            with suppress(ConfigError):  # The command may well run under another Python.
                modules |= project_imports(folder / script, folder, python)
    return {os.path.relpath(path, folder.resolve()): fingerprint(path) for path in modules.values()}


def _sources(entry: TargetEntry, folder: Path) -> list[str]:
    """The files that a target names. Not a command's interpreter, which differs from one machine to the next."""
    if entry.python:
        split_reference(entry.python, folder, "app.py:function")
        return [entry.python.rpartition(":")[0]]
    words = enumerate(entry.command or ())
    return [word for n, word in words if (n or not Path(word).is_absolute()) and _is_file(folder, word)]


def models_in(schema: Json) -> list[str]:
    """The names of the Pydantic models that a schema may have been made from."""
    parts = [schema, *schema.get("$defs", {}).values()] if isinstance(schema, dict) else []
    return [each["title"] for each in parts if isinstance(each, dict) and isinstance(each.get("title"), str)]


def _caller(
    file: YamlFile, entry: TargetEntry, kind: str, schema: Json, revision: Revision, python: str | None
) -> Caller:
    if entry.command:
        return Command(entry.command, entry, revision)
    if entry.python:
        source, name = split_reference(entry.python, file.path.parent, "app.py:function")
        return Function(source, name, entry, revision, models_in(schema), python)
    from evaldocket.runner.targets import providers
    from evaldocket.runner.targets.prompts import Templates
    from evaldocket.runner.targets.providers import notes_on_tools

    model, _ = read_entry(ModelEntry, file, (kind,), getattr(entry, kind))
    if model.base_url and "@" in model.base_url.split("/", 3)[:3][-1]:
        file.mistake((kind, "base_url"), "the address holds a password, which would be stored", "use api_key_env")
    if model.tools and model.schema_mode == "tool":
        file.mistake((kind, "schema_mode"), "a forced call would leave the tools unused", "choose another schema_mode")
    templates = Templates(file, kind, model)
    file.raise_mistakes()
    provider = (providers.OpenAI if kind == "openai" else providers.Anthropic)(model, templates, schema, entry.timeout)
    if notes := provider.notes | notes_on_tools(model.tools, kind):
        file.warn((kind,), f"under {kind}'s strict mode, {'; '.join(notes)}. The checks use the whole schema.")
    return provider


def _schema_sent(kind: str, schema: Json) -> Json:
    return schema if kind in ("openai", "anthropic") else None


def _is_file(folder: Path, word: str) -> bool:
    return len(word) < 255 and "\0" not in word and (folder / word).is_file()
