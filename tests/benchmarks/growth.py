"""Ten times the usual steps, attachments, tags, fields and days, by the processor time that each job takes."""

import asyncio
import gc
import io
import json
import os
import random
from contextlib import contextmanager, redirect_stdout, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

from textual.events import Key

from evaldocket import Docket
from evaldocket.cli.output import print_result
from evaldocket.demo.scenarios.drawing import Text, pdf_of
from evaldocket.review.answers import ReviewQueue
from evaldocket.tui.app import DocketApp
from tests.benchmarks.table import ratio

CRITERION = {"id": "right", "question": "Is it right?", "options": ["pass", "fail"]}


def plain(n, rng):
    verdict = "pass" if rng.random() < 0.8 else "fail"
    output = {"total": rng.randrange(1000), "po": None if rng.random() < 0.05 else f"PO-{n}"}
    votes = [{"criterion": "right", "reviewer": "script", "verdict": verdict}] * (n % 4 == 0)
    grades = [{"criterion": "right", "grader": "judge", "verdict": verdict}]
    return {"id": f"c{n}", "input": {"asked": f"ticket{n}x"}, "output": output, "grades": grades, "votes": votes}


def steps(size, rng, folder):
    def trace(n):
        yield {"kind": "user", "output": f"Where is ticket{n}x?"}
        for k in range(size // 2):
            yield {"kind": "tool", "name": f"tool{k % 7}", "input": {"page": k}, "output": {"id": f"{n}-{k}"}}
            yield {"kind": "assistant", "output": f"Page **{k}** does not have it."}

    rule = {"code": "BLIND", "layer": "invariant", "severity": "major", "owner": "agents", "says": "It looks first."}
    rule["holds"] = 'steps.all(s, s.name != "tool3" || "tool1" in s.earlier_tools)'
    return {"properties": [rule]}, [plain(n, rng) | {"steps": list(trace(n))} for n in range(20)]


def attachments(size, rng, folder, pages=1):
    def file(name):
        lines = [[Text(50, 60 + 15 * row, f"{name} {page} {row}") for row in range(20)] for page in range(pages)]
        (folder / name).write_bytes(pdf_of(lines))
        return {"$file": name}

    return {}, [plain(n, rng) | {"input": {"scans": [file(f"{n}-{k}.pdf") for k in range(size)]}} for n in range(20)]


def pages(size, rng, folder):
    return attachments(1, rng, folder, size)


def tags(size, rng, folder):
    """Each tag is on 20 outputs."""
    notes = [{"reviewer": "me", "text": "It made up a policy."}]
    return {}, [
        plain(n, rng) | {"notes": notes, "tags": [f"tag-{(n + k * 7) % size}" for k in range(2)]}
        for n in range(size * 10)
    ]


def fields(size, rng, folder):
    def each(n):
        gold = {f"field{k}": rng.randrange(1000) for k in range(size)}
        return plain(n, rng) | {"gold": gold, "output": {key: v + (rng.random() < 0.02) for key, v in gold.items()}}

    listed = {f"field{k}": {"type": "integer"} for k in range(size)}
    schema = {"type": "object", "required": list(listed), "properties": listed}
    return {"output_schema": schema}, [each(n) for n in range(60)]


def days(size, rng, folder, a_day=10):
    first = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(size + 1)
    return {}, [plain(n, rng) | {"time": (first + timedelta(n / a_day)).isoformat()} for n in range(size * a_day)]


def write(path, records):
    with path.open("a") as file:
        file.writelines(json.dumps(each) + "\n" for each in records)


def jobs(make, size, folder, store=None):
    """What a user does with such a store, in order, each by name."""
    rubric, records = make(size, random.Random(0), folder)
    for name in ("first", "second"):
        asked = {"name": name, "criteria": [CRITERION], "gate": {"criteria": {"right": 0.7}}} | rubric
        (folder / f"{name}.json").write_text(json.dumps(asked))
    log, rubric, streamed = folder / "log.jsonl", folder / "first.json", "time" in records[0]
    write(log, records[:-1] if streamed else records)
    with Docket.open(store or folder / "store.db", create=True) as docket:
        if streamed:
            yield "watch", lambda: docket.watch(log, run="new", rubric=rubric, once=True)
            write(log, records[-1:])
            yield "a watch starts again", lambda: docket.watch(log, run="new", rubric=rubric, once=True)
            middle = records[len(records) // 2]["time"][:10]
            sides, one = (f"until:{middle}", f"since:{middle}"), f"new/{middle}"
        else:
            yield "import", lambda: docket.add(log, run="old", rubric=rubric)
            yield "import again", lambda: docket.add(log, run="new", rubric=rubric)
            sides, one = ("old", "new"), "old"
        yield "status", docket.status
        yield "report", lambda: docket.report(run="new")
        yield "report --html", lambda: docket.report(run="new", html=folder / "report.html")
        yield "compare", lambda: docket.compare(*sides)
        yield "gate", lambda: docket.gate(run="new", baseline=None if streamed else "old")
        if streamed:
            yield "report --by day", lambda: docket.report(run="new", by="day")
            yield "alerts", docket.alerts
        yield "export records", lambda: docket.export("records", out=folder / "out.jsonl")
        with app_on(docket) as (start, press):
            yield "start", start
            yield "a vote", lambda: press(*"121212")
            yield "gold by field", lambda: press("G")
            yield "a field accepted", lambda: press(*"1111")
            press("escape")
            for name, key in (("a page of cases", "C"), ("Notes", "B"), ("Report", "P"), ("Home", "~")):
                yield name, lambda key=key: press(key)
        yield "recheck", lambda: docket.recheck(rubric=folder / "second.json")
        yield "delete", lambda: docket.delete(run=one, yes=True, reviewer="me")


@contextmanager
def app_on(docket):
    """The app without a terminal. A key's work includes what it starts in the background."""

    async def settle():
        for _ in range(2):
            await pilot.pause(0)
            await asyncio.gather(*(each.wait() for each in pilot.app.workers), return_exceptions=True)
        await pilot.pause(0)

    async def press(keys):
        for key in keys:
            await pilot.app.front.press(Key(key, key if len(key) == 1 else None))
            await settle()

    async def serve():
        nonlocal pilot
        with docket.review_session(reviewer="me") as session:
            async with DocketApp(ReviewQueue(session)).run_test(size=(120, 40)) as pilot:
                while (keys := await asked.get()) is not None:
                    await settle()
                    await press(keys)
                    done.put_nowait(None)

    async def send(keys):
        asked.put_nowait(keys)
        await asyncio.wait([serving, asyncio.create_task(done.get())], return_when=asyncio.FIRST_COMPLETED)
        if serving.done():
            serving.result()

    pilot, asked, done = None, asyncio.Queue(), asyncio.Queue()
    with asyncio.Runner() as runner:
        serving = runner.get_loop().create_task(serve())
        yield lambda: runner.run(send(())), lambda *keys: runner.run(send(keys))
        runner.run(send(None))


def seconds(job):
    """Of this process and of those that ended meanwhile, with the result printed as the command prints it."""
    gc.collect()
    started = process_time() + sum(os.times()[2:4])
    if (result := job()) is not None:
        with redirect_stdout(io.StringIO()), suppress(SystemExit):  # A gate exits with its decision.
            print_result(result, json=False)
    return process_time() + sum(os.times()[2:4]) - started


WHOLE, ONE = 12, 2  # The most for a job that has ten times the work, and for one that shows one case or one page.
_OF_A_CASE = {"import": WHOLE, "export records": WHOLE, "recheck": WHOLE, "start": ONE, "a vote": ONE}
MEASURED = (
    (steps, 50, _OF_A_CASE),
    (attachments, 3, _OF_A_CASE),
    (pages, 20, {"import": WHOLE, "a vote": ONE, "gold by field": WHOLE}),
    (tags, 30, {"import": WHOLE, "status": WHOLE, "Notes": WHOLE, "a vote": ONE, "a page of cases": ONE}),
    (fields, 30, {"import": WHOLE, "report": WHOLE, "compare": WHOLE, "a vote": ONE, "a field accepted": ONE}),
    (
        days,
        30,
        dict.fromkeys(("watch", "alerts", "report --by day", "recheck"), WHOLE)
        | dict.fromkeys(("start", "a vote", "a page of cases"), ONE),
    ),
)
_NEEDED = ("import", "import again", "watch", "start", "gold by field")  # By the jobs that follow them.


def timed(make, size, wanted):
    with TemporaryDirectory() as folder:
        return {name: seconds(job) for name, job in jobs(make, size, Path(folder)) if name in (*wanted, *_NEEDED)}


def measure():
    gc.set_threshold(50_000, 20, 100)  # As the command does.
    for make, usual, most in MEASURED:
        timed(make, 3, most)  # This loads the code.
        few, many = (timed(make, size, most) for size in (usual, 10 * usual))
        for name in most:
            yield ratio(f"{10 * usual} {make.__name__}, to {usual}: {name}", many[name], few[name], most[name])
