"""Where a run's inputs come from: a file, an earlier run, mutations of one, or the generator."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from evaldocket.campaign.running import Inputs
from evaldocket.formats.readers import read
from evaldocket.formats.source import ReadOptions
from evaldocket.importing.refusals import LISTED
from evaldocket.rubrics.contract.rubric import Rubric
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import digest
from evaldocket.store.engine.database import Store
from evaldocket.store.groups import catalog
from evaldocket.store.intake import ingest
from evaldocket.store.queries import streams
from evaldocket.store.queries.selection import Selection
from evaldocket.store.trials import calls

_PARENTS = 2000  # Mutations are drawn from at most this many logged cases.


def from_file(path: Path, options: ReadOptions) -> Inputs:
    """The whole file is checked here, before a call is paid for or a store is made."""

    def requests() -> Iterator[Record]:
        faults, lines, repeats = [], dict[str, int](), Counter[str]()
        with path.open("rb") as file:
            for entry in read(file, str(path), replace(options, required=("input",))):
                if (record := entry.record) is None:
                    faults.append(f"{path}:{entry.line}: {entry.fault}")
                    continue
                if record.id is None:
                    repeats[name := digest(record.input).hex()[:12]] += 1
                    record.id = name + f"-{repeats[name]}" * (repeats[name] > 1)
                if lines.setdefault(record.id, entry.line) != entry.line:
                    faults.append(
                        f'{path}:{entry.line}: the id "{record.id}" is also on line {lines[record.id]}. Change one.'
                    )
                yield replace(_request(record), contexts=record.contexts, hidden=record.hidden)
        if faults:
            raise DocketError("\n".join([*faults[:LISTED], "Nothing was run."]))

    content = hashlib.sha256()
    for request in requests():
        content.update(digest(request.body()))
    return Inputs({"file": content.hexdigest()[:16]}, requests)


def from_run(store: Store, selection: Selection) -> Inputs:
    return Inputs({"from": str(selection.filter)}, lambda: _logged(store, selection))


def mutated(store: Store, selection: Selection, rubric: Rubric, count: int, seed: int) -> Inputs:
    def requests() -> list[Record]:
        from evaldocket.campaign.generation import mutate

        parents = [record for record, _ in zip(_logged(store, selection), range(_PARENTS), strict=False)]
        return mutate(rubric, parents, count, seed)

    return Inputs({"from": str(selection.filter), "mutate": count, "seed": seed}, requests)


def generated(
    rubric: Rubric, count: int, seed: int, invalid_share: float, sealed: bool, warn: Callable[[str], None]
) -> Inputs:
    def requests() -> list[Record]:
        from evaldocket.campaign.generation import generate

        return generate(rubric, count, seed, invalid_share, sealed=sealed, warn=warn)

    return Inputs({"generate": count, "seed": seed, "invalid": invalid_share}, requests)


def as_planned(store: Store, run: str, inputs: Inputs) -> Inputs:
    """The very requests that a run was given from these inputs, which another draw or a later read might not give."""

    def requests() -> Iterator[Record]:
        with store.read() as db:
            run_id = catalog.find_run(db, run).id
            selection = Selection(db, Filter().plus("run", run), counting=True)
            stored = _logged(store, selection) if ingest.count_outputs(db, run_id) else iter(())
        seen = set()
        for request in chain(stored, _pending(store, run_id, answered=True), _pending(store, run_id, answered=False)):
            if request.id not in seen:
                seen.add(request.id)
                yield request

    return inputs if "file" in inputs.source else Inputs(inputs.source, requests)  # A file is known by its content.


def planned_from(store: Store, prefix: str, inputs: Inputs, *, sealed: bool) -> str | None:
    """The oldest run of a sweep that was begun on these inputs. It may be of a variant that the file has lost."""
    with store.read() as db:
        for run in (each for each in reversed(catalog.list_runs(db)) if each.name.startswith(prefix)):
            was = calls.details_of(db, run.id) or {}
            paid = ingest.count_outputs(db, run.id) or calls.count(db, run.id)[1]
            if paid and (was.get("inputs"), was.get("sealed")) == (inputs.source, sealed):
                return run.name
    return None


def _pending(store: Store, run_id: int, *, answered: bool) -> Iterator[Record]:
    return (Record.from_body(call.request) for call in calls.every(store, run_id, answered=answered))


def _logged(store: Store, selection: Selection) -> Iterator[Record]:
    seen = set()
    for case, context in streams.every_case(store, selection):
        if case.record.id not in seen:  # Further attempts are the same request.
            seen.add(case.record.id)
            yield replace(
                _request(case.record),
                family=case.record.family or context.family,
                extras={},
                slices=replace(case.record, hidden={}).all_slices(),
                # Other hidden fields, such as a reward, may be about the earlier answer, as its steps and contexts are.
                hidden={k: v for k, v in case.record.hidden.items() if k.partition(".")[0] in ("input", "gold")},
            )
    if not seen:
        raise DocketError(f"No output matches {selection.filter}, so there is nothing to run.")


def _request(record: Record) -> Record:
    """What belongs to the case, without what belonged to an earlier answer."""
    kept = ("id", "family", "origin", "provenance", "gold", "intended_valid", "slices", "extras")
    return Record(record.input, None, **{name: getattr(record, name) for name in kept})
