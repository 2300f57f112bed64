"""The hunt, the panel and the search for slices. A data set's own labels are played as votes."""

import json
import random
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean, median, mode
from tempfile import TemporaryDirectory

import numpy as np

from evaldocket import Docket
from evaldocket.demo.outputs import make_records
from evaldocket.demo.votes import flaws_in
from evaldocket.reports.weak_slices import conditions_on
from evaldocket.stats import subgroups
from evaldocket.store.database import Store
from evaldocket.store.queries import cases
from tests.benchmarks.table import Row
from tests.support import ROOT, pandalm_pairs, refund_rubric

DATA = ROOT.parent / "shared" / "data"
SEEDS, SHUFFLES = range(10), 400


def devai():
    for n, row in enumerate(map(json.loads, (DATA / "devai" / "requirements.jsonl").read_bytes().splitlines())):
        said, label = ("pass" if row[f"{who}_satisfied"] else "fail" for who in ("judge", "human"))
        case = {"id": n, "family": row["task"], "input": {"query": row["query"], "requirement": row["criteria"]}}
        slices = {name: row[name] for name in ("system", "category")}
        yield case | {"output": row["system"], "slices": slices, "grades": [grade("judge", said)]}, label


def grade(grader, verdict):
    return {"criterion": "q", "grader": grader, "verdict": verdict}


def pandalm():
    for record in pandalm_pairs(DATA / "pandalm"):
        yield record, mode(vote["verdict"] for vote in record.pop("votes"))


@contextmanager
def holding(records, seed, **options):
    with TemporaryDirectory() as folder:
        Store.open(f"{folder}/store.db", create=True, salt=str(seed)).close()
        with Docket.open(f"{folder}/store.db") as docket:
            docket.add(records, run="run", **options)
            yield docket


def play(docket, labels, count, **how):
    asked = []
    while len(asked) < count and (task := docket.next("played", **how)):
        label = labels[task.id]
        swapped = task.kind == "pair" and task.output != next(docket.records(f"id:{task.id}"))["output"]
        docket.vote(task, {"a": "b", "b": "a"}.get(label, label) if swapped else label)
        asked.append(task.id)
    return asked


def hunted(data, seed):
    """The mistakes in 200 labels, against what a random order finds on average."""
    rows = list(data())
    labels, said = (
        {str(record["id"]): each for (record, _), each in zip(rows, column, strict=True)}
        for column in ([label for _, label in rows], [record["grades"][0]["verdict"] for record, _ in rows])
    )
    wrong = {n for n in labels if said[n] not in (labels[n], "abstain")}
    with holding([record for record, _ in rows], seed) as docket:
        asked = play(docket, labels, 200, order="hunt", filter=f"grader:{rows[0][0]['grades'][0]['grader']}")
    return len(wrong.intersection(asked)) / (200 * len(wrong) / len(rows))


def panelled(seed):
    """The share of the holdout that a panel decides, its agreement there, and that of the better member."""
    with TemporaryDirectory() as folder:
        (rubric := Path(folder, "rubric.yaml")).write_text(
            "name: pandalm\ncriteria: [{id: better, question: 'Which is better?', kind: pair}]"
        )
        (panel := Path(folder, "panel.yaml")).write_text(
            "name: panel\npanel: {graders: [gpt-3.5, PandaLM-7B], agreement: 0.75}"
        )
        with holding(pandalm_pairs(DATA / "pandalm"), seed, rubric=rubric) as docket:
            docket.split(seed=seed)
            docket.grade(rubric=rubric, grader=panel)
            rows = {row["grader"].split("@")[0]: row for row in docket.agreement(filter="split:holdout")["graders"]}
    own = rows.pop("panel")
    best = max(row["accuracy"]["value"] * row["n"] / row["outputs"] for row in rows.values())
    return own["n"] / own["outputs"], own["accuracy"]["value"], best


def demo_without_its_slice():
    for record in make_records(refund_rubric()):
        if record.grades:
            vote = {
                "criterion": "supported",
                "reviewer": "script",
                "verdict": flaws_in(record.input, record.output).verdict,
            }
            yield replace(record, slices={k: v for k, v in record.slices.items() if k != "locale"}).to_json() | {
                "votes": [vote]
            }


def searched():
    records = list(demo_without_its_slice())
    with holding(records, 0) as docket:
        found = docket.discover(grader="simulated-grader")["found"]
        picked = [each["input"]["locale"] for each in docket.records(found[0]["filter"])] if found else [""]
        with docket._home.store.read() as db:
            loaded = cases.load(db, list(range(1, len(records) + 1)))
    share = picked.count("ja-JP") / len(picked)
    said = f"{found[0]['filter']}, {share:.0%} Japanese" if found else "nothing"
    yield Row("the demo's planted fault, with its slice removed", said, "found", share >= 0.9)
    known, family = conditions_on(loaded), np.array([case.family_id for case in loaded])
    bad = [record["grades"][0]["verdict"] != record["votes"][0]["verdict"] for record in records]
    tables = (
        subgroups.Table(
            known.holds, known.handicaps, family, np.array(random.Random(n).sample(bad, len(bad))), np.ones(len(bad))
        )
        for n in range(SHUFFLES)
    )
    share = mean(bool(subgroups.survivors([subgroups.tested(table)])[0]) for table in tables)
    yield Row("a slice is reported, with labels shuffled", f"{share:.1%} of {SHUFFLES}", "≤ 5%", share <= 0.05)


def measure():
    yield from searched()
    if not DATA.exists():
        print("  The hunt and the panel were skipped: ../shared/data is not beside the checkout.")
        return
    with ProcessPoolExecutor(2) as pool:
        for name, data in (("DevAI", devai), ("PandaLM", pandalm)):
            gains = list(pool.map(partial(hunted, data), SEEDS))
            found = f"{mean(gains):.2f}× ({min(gains):.2f} to {max(gains):.2f})"
            yield Row(f"mistakes in 200 hunted labels, {name}", found, "≥ 1.5× random", mean(gains) >= 1.5)
        decides, agrees, best = zip(*pool.map(panelled, SEEDS), strict=True)
    found = f"median {median(decides):.0%} ({min(decides):.0%} to {max(decides):.0%})"
    yield Row("a panel asked for 75% decides, of the holdout", found, "≥ 50%", median(decides) >= 0.5)
    found = f"median {median(agrees):.1%} ({min(agrees):.1%} to {max(agrees):.1%}); one grader {median(best):.0%}"
    yield Row("and agrees with people there", found, "≥ 75%", median(agrees) >= 0.75)
