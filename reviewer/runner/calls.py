"""A run's calls. They are planned into the store, and each reply is stored, or redacted and stored, as it comes."""

import platform
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from itertools import chain, islice

from evaldocket.events import OnProgress
from evaldocket.importer.attachments import NOT_KEPT
from evaldocket.importer.prepare import Accepted, prepare
from evaldocket.importer.verdicts import RunCriteria
from evaldocket.importer.workers import Checker
from evaldocket.rubrics.attachments import name_in, rewritten
from evaldocket.rubrics.case_files import among
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.redaction import Redactor
from evaldocket.rubrics.rubric import Rubric
from evaldocket.rubrics.values import MISSING, Json, digest
from evaldocket.runner.concurrency import CircuitBreaker, FailingAlikeError, in_parallel
from evaldocket.runner.reference import Reference
from evaldocket.runner.targets import Reply, Target
from evaldocket.runner.targets.versions import some_of
from evaldocket.store import attachments, calls, case_files, catalog, gold, grades, ingest, usage
from evaldocket.store.database import Connection, Store
from evaldocket.store.erase.leftovers import PURGED
from evaldocket.store.incoming import digests_of

# A run under a rubric that redacts. The target and the checks get the raw text, which stays in memory.


class RunRedaction:
    """Checks and redacts each reply of a run before it is written."""

    def __init__(self, redactor: Redactor, inputs: "Inputs", *, synthetic: bool, keeps_attachments: bool) -> None:
        """Inputs that are `synthetic` are nobody's, and a placeholder would put them outside their schema."""
        self.redactor, self._requests, self._synthetic = redactor, inputs.requests, synthetic
        self.content, self._keeps_attachments = inputs.content, keeps_attachments
        self.counts = Counter[str]()
        self._raw: dict[bytes, Record] | None = {} if synthetic else None
        self._reading = threading.Lock()

    def requests(self) -> Iterator[Record]:
        """As they may be stored."""
        return (each if self._synthetic else self._clean(each) for each in self._requests())

    def raw(self, body: dict[str, Json]) -> Record:
        """The request that a stored one was made from. The inputs are read again, so a resumed run has them too."""
        stored = Record.from_body(body)
        with self._reading:
            if self._raw is None:
                pairs = ((self._clean(each), each) for each in self._requests())
                self._raw = {_key(clean): each for clean, each in pairs if clean is not each}
        return replace(self._raw.get(_key(stored), stored), run=stored.run, attempt=stored.attempt)

    def accepted(self, raw: Record, *, from_reference: bool) -> Accepted:
        """A gold that is `from_reference` may hold real data, even where the input is synthetic."""
        spared = [] if not self._synthetic else ["input"] if from_reference else ["input", "gold"]
        kept: dict[str, Json] = {name: getattr(raw, name) for name in spared}
        blank: dict[str, Json] = dict.fromkeys(spared)
        clean, replaced = self.redactor.record(self._as_kept(replace(raw, **blank)))
        clean = replace(clean, **kept)
        self.counts += replaced.counts + Counter({NOT_KEPT: len(raw.attachments) - len(clean.attachments)})
        return Accepted(clean, digests_of(clean), raw=(raw, replaced))

    def _clean(self, raw: Record) -> Record:
        return self.redactor.record(self._as_kept(raw))[0]

    def _as_kept(self, raw: Record) -> Record:
        if self._keeps_attachments or not raw.attachments:
            return raw

        def placeholder(value: Json) -> Json:
            return self.redactor.attachment(name) if (name := name_in(value)) in raw.attachments and name else MISSING

        return Record.from_body(rewritten(raw.body(), placeholder) | {"attachments": []})


def _key(request: Record) -> bytes:
    return digest([request.id, request.input])


_CHECK_SECONDS = 2.0
_ANOTHER_NAME = "For a new run, give another name with --run."
_AFTER_FAILING = "Nothing was stored. Fix the target; or, if the inputs are at fault, the same command tries the next."


@dataclass(frozen=True)
class Inputs:
    source: dict[str, Json]  # What tells these inputs from others, so that only the same command resumes a run.
    requests: Callable[[], Iterable[Record]]
    content: Callable[[str], bytes] | None = None  # Reads their attachments, unless those are in the store.


class RunCalls:
    """Plans a run's calls, makes them, and stores what they answer."""

    def __init__(
        self,
        store: Store,
        rubric: Rubric,
        target: Target,
        name: str,
        command: str,
        redacting: RunRedaction | None = None,
        reference: Reference | None = None,
    ) -> None:
        """`command` is what resumes it."""
        self.reference, self._command = reference, command
        self._store, self._rubric, self._target, self._name = store, rubric, target, name
        self.called = self.corrected = self.purged = 0
        self.first_error, self.added = "", ingest.Added()
        self.redacting, self._checking, self._job = redacting, threading.Lock(), f"run {digest(name).hex()}"
        self._held: list[tuple[calls.Call, Reply]] = []  # The first failures, which are stored only if the run goes on.

    def is_begun(self, inputs: Inputs, repeat: int, *, sealed: bool = False) -> bool:
        """Whether calls of this very run have been paid for. Another run of its name is refused."""
        with self._store.read() as db:
            catalog.refuse_streams(db, self._name)
            stored = next((run for run in catalog.list_runs(db) if run.name == self._name), None)
            was = calls.details_of(db, stored.id) if stored else None
            paid = stored and ingest.count_outputs(db, stored.id) + calls.count(db, stored.id)[1]
        # A run that never got an answer, as after a typo in its target, is planned anew.
        if stored and (paid or was is None or stored.rubric_digest != self._rubric.digest):
            self._refuse_another(stored, was, self._details(inputs, repeat, sealed))
        if (
            stored
            and was
            and paid
            and (why := self._why_stale(stored, was, inputs) or self._why_gold_is_stale(stored, was))
        ):
            raise DocketError(f'The run "{self._name}" {why}. {_ANOTHER_NAME}')
        return bool(paid)

    def plan(self, inputs: Inputs, repeat: int, *, sealed: bool = False) -> None:
        """Store every request, unless the run is there already. A seed alone would not draw the same ones again."""
        if self.is_begun(inputs, repeat, sealed=sealed):
            self._reprice()
            return
        details = self._details(inputs, repeat, sealed)
        if revision := self._target.revision:
            revision.begin(self._store, self._target.version, self._job)
            details["revision"] = revision.name
        if self.reference and (revision := self.reference.target.revision):
            revision.begin(self._store, self.reference.target.version, self._job)
            details["reference"]["revision"] = revision.name
        files: dict[str, None] = {}

        def planned() -> Iterator[dict[str, Json]]:
            for each in inputs.requests():
                files.update(dict.fromkeys(each.attachments))
                yield from (replace(each, run=self._name, attempt=n + 1).body() for n in range(repeat))

        with calls.spooled(planned()) as batches:
            with self._store.write() as db:
                run_id = catalog.add_run(db, self._name, self._rubric)
                grades.set_criteria(db, run_id, *RunCriteria(self._rubric).settle({}), {})
                was = calls.details_of(db, run_id) or {}
                again = "tried" in was and was["target"]["version"] == self._target.version
                calls.describe(db, run_id, details | ({"tried": was["tried"]} if again else {}))
                ingest.set_sources(db, self._import_id(db), self._command)
            unmade = calls.every(self._store, run_id, answered=False)
            earlier = {name for call in unmade for name in call.request.get("attachments", ())}
            attachments.add(self._store, files, inputs.content or partial(case_files.read, self._store))
            self.purged = calls.plan(self._store, run_id, batches)
        if doubtful := earlier.union(files if self.purged else ()):
            with self._store.write() as db:
                attachments.drop_unused(db, doubtful)

    def left(self) -> int:
        """The calls that are planned, and yet to be made."""
        with self._store.read() as db:
            return calls.count(db, catalog.find_run(db, self._name).id)[0]

    def run(self, progress: OnProgress, on_stop: Callable[[int], None], *, discreet: bool = False) -> None:
        with self._store.read() as db:
            run_id = catalog.find_run(db, self._name).id
            stored, (left, answered) = ingest.count_outputs(db, run_id), calls.count(db, run_id)
            details = calls.details_of(db, run_id) or {}
        total, checked_at = stored + left + answered, time.monotonic()
        # Inputs on which an earlier try stopped go last, so that a few bad ones cannot keep a run from starting.
        tried = details.get("tried", 0) if left == total else left
        opening = CircuitBreaker(self._target.name, left - tried, _AFTER_FAILING, discreet=discreet)
        last = tried * (tried < left)
        unmade = partial(calls.every, self._store, run_id, answered=False)
        waiting = chain(islice(unmade(), last, None), islice(unmade(), last))
        try:
            with closing(
                in_parallel(self._target, partial(self._call, opening), waiting, on_stop, opening.passed)
            ) as replies:
                for error in replies:
                    self.called += 1
                    self.first_error = self.first_error or error
                    progress(f"Calling {self._target.name}", total - left + self.called, total)
                    if time.monotonic() > checked_at + _CHECK_SECONDS:
                        self._check(run_id)
                        checked_at = time.monotonic()
        except FailingAlikeError as failing:
            with self._store.write() as db:
                calls.describe(db, run_id, details | {"tried": tried + failing.calls})
            raise
        self._check(run_id)
        with self._store.write() as db:
            self.corrected = gold.carry_forward(db, run_id)
            ingest.finish_import(db, self._import_id(db))
        if self.redacting:
            self._store.catch_up()

    def finish(self) -> None:
        """Nothing is left to resume, of this run or of the sweep that it is in."""
        for target in (self._target, self.reference and self.reference.target):
            if target and target.revision:
                target.revision.finish()

    def _call(self, opening: CircuitBreaker, call: calls.Call) -> str:
        request = self.redacting.raw(call.request) if self.redacting else Record.from_body(call.request)
        content = (self.redacting and self.redacting.content) or partial(case_files.read, self._store)
        files = among({name: partial(content, name) for name in request.attachments}, request.input)
        if self.reference:  # First, so that a reference which cannot be reached wastes no call of the target.
            call = call._replace(request=call.request | {"gold": self.reference.gold_for(request.input, files)})
        reply = self._target.call(request.input, files)
        opening.note(reply, call.request["id"] if call.request.get("intended_valid", True) else None)
        if not opening.passed():
            self._held.append((call, reply))
        elif self.redacting:  # A raw reply must reach no disk, so it is checked and redacted before the next call.
            with self._checking:
                answered, self._held = [*self._held, (call, reply)], []
                records = [self._redacted(self.redacting, made, each) for made, each in answered]
                self._write(records, [made for made, _ in answered])
        else:
            with self._store.write() as db:  # On disk before anything parses it.
                for made, each in [*self._held, (call, reply)]:
                    if self.reference:
                        calls.set_request(db, made)
                    calls.answer(db, made.id, each.to_json())
            self._held.clear()
        invalid = "" if call.request.get("intended_valid", True) else ", which is invalid on purpose"
        return reply.error and f"{reply.error} (case {call.request['id']}{invalid})"

    def _redacted(self, redacting: RunRedaction, call: calls.Call, reply: Reply) -> Accepted:
        raw = redacting.raw(call.request)
        raw = replace(raw, gold=call.request["gold"]) if self.reference else raw
        return redacting.accepted(reply.record(raw), from_reference=self.reference is not None)

    def _details(self, inputs: Inputs, repeat: int, sealed: bool) -> dict[str, Json]:
        tools = {"evaldocket": version("evaldocket"), "python": platform.python_version()}
        given = {"inputs": inputs.source, "repeat": repeat, "sealed": sealed}
        if self.reference:
            given["reference"] = {"name": self.reference.target.name, "version": self.reference.target.version}
        return {"target": self._target.description, "tools": tools} | given

    def _reprice(self) -> None:
        """Prices change no answer, so they may be named after the calls."""
        if prices := self._target.description.get("prices"):
            with self._store.write() as db:
                details = calls.details_of(db, run_id := catalog.find_run(db, self._name).id) or {}
                calls.describe(db, run_id, details | {"target": details["target"] | {"prices": prices}})

    def _check(self, run_id: int) -> None:
        while True:
            with self._store.read() as db:
                page = calls.page(db, run_id, answered=True)
            if not page:
                return
            records = [Reply.from_json(call.reply).record(Record.from_body(call.request)) for call in page]
            self._write([Accepted(each, digests_of(each)) for each in records], page)

    def _write(self, records: list[Accepted], made: list[calls.Call]) -> None:
        batch = prepare(
            Checker(self._rubric, self._store.salt, self.redacting.redactor if self.redacting else None), records
        )
        with self._store.write() if self.redacting else self._store.batch() as db:  # No raw copy would redo it.
            ingest.write_batch(db, self._import_id(db), batch, self.added)
            calls.forget(db, [call.id for call in made])

    def _import_id(self, db: Connection) -> int:
        return ingest.begin_import(db, digest(["run", self._name]), self._command, {})

    def _refuse_another(self, stored: catalog.Run, was: dict[str, Json] | None, now: dict[str, Json]) -> None:
        with self._store.read() as db:
            now = calls.as_stored(db, stored.id, now)
        if was is None:
            differs = "was imported"
        elif was["target"]["version"] != now["target"]["version"]:
            why = self._target.why_changed(was["target"])
            differs = f"was made with another version of the target. {why}".rstrip(". ")
        elif (
            any(was[key] != now[key] for key in ("inputs", "repeat", "sealed")) and PURGED not in was["inputs"].values()
        ):
            differs = "was made from other inputs"
        elif (before := was.get("reference", {})).get("version") != now.get("reference", {}).get("version"):
            named = f"the reference {before['name']}@{before['version']}" if before else "no reference"
            differs = f"was made with {named}, and this command differs in that"
        elif stored.rubric_digest != self._rubric.digest:
            differs = "has another rubric; `evaldocket recheck` applies this one to it"
        else:
            return
        raise DocketError(f'The run "{self._name}" {differs}. {_ANOTHER_NAME}')

    def _why_gold_is_stale(self, stored: catalog.Run, was: dict[str, Json]) -> str:
        if not (self.reference and (revision := self.reference.target.revision)):
            return ""
        version, name = self.reference.target.version, was["reference"].get("revision", "")
        if edited := revision.resume(self._store, version, self._job, name):
            return f"was made with another version of the reference. It reads {some_of(edited)}, which changed"
        with self._store.read() as db:
            if revision.complete or revision.is_open or any(calls.count(db, stored.id)):
                return ""
        return "is finished, and without `files` or a `version` nothing tells whether its reference has changed since"

    def _why_stale(self, stored: catalog.Run, was: dict[str, Json], inputs: Inputs) -> str:
        """Why what is stored may not be what the target and the rules would give now, though their versions match."""
        with self._store.read() as db:
            edited: list[str] | None = usage.changed_files(db, stored.id, self._rubric.path.parent)
            finished = not any(calls.count(db, stored.id))
        if edited:
            return f"was checked when {some_of(edited)} was different; `evaldocket recheck` checks it again"
        if (revision := self._target.revision) is None:
            return ""
        edited = revision.resume(self._store, self._target.version, self._job, was.get("revision", ""))
        if edited:
            return f"was made with another version of the target. It reads {some_of(edited)}, which changed"
        if edited is None:  # The run is older than this record. One call shows whether the version covers everything.
            if finished and revision.observed:
                self._target.call(next(iter(inputs.requests())).input)
                self.called += 1
            if finished and revision.read():
                return f"does not record {some_of(revision.read())}, which the target reads and may have changed"
            revision.begin(self._store, self._target.version, self._job)
            with self._store.write() as db:
                calls.describe(db, stored.id, was | {"revision": revision.name})
        prices = self._target.description.get("prices")
        resumed = not finished or (edited is not None and revision.is_open)
        if revision.complete or resumed or prices not in (None, was["target"].get("prices")):
            return ""
        return "is finished, and without `files` or a `version` nothing tells whether its target has changed since"
