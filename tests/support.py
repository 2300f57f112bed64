"""Small builders that many tests share."""

import json
from functools import cache
from pathlib import Path

from evaldocket.formats.fields import record_from
from evaldocket.importer.importer import import_records
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.rubric import load_rubric
from evaldocket.store import votes as voting
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue.queue import Queue

ROOT = Path(__file__).resolve().parents[1]
REFUND = ROOT / "rubrics/examples/refund/rubric.yaml"


def refund(n, *, grade=None, votes=None, amount=100, allowed=True, **fields):
    """A record that is clean under the refund rubric, unless `amount` is over 100 or the refund is not `allowed`."""
    request = {"message": f"ticket{n}x", "capturedCents": 100, "canRefund": allowed, "allowedDocumentIds": ["d1"]}
    answer = {"action": "refund", "amountCents": amount, "evidenceIds": ["d1"], "explanation": "See d1."}
    record = {"id": f"c{n}", "input": request, "output": json.dumps(answer)}
    if grade:
        record["grades"] = [{"criterion": "supported", "grader": "judge", "verdict": grade, "reason": f"because{n}"}]
    if votes:
        record["votes"] = [{"criterion": "supported", "reviewer": who, "verdict": said} for who, said in votes.items()]
    return record | fields


@cache
def refund_rubric():
    return load_rubric(REFUND)


def fill(store, records, run="run", rubric=REFUND):
    return import_records(
        store, map(record_from, records), run, refund_rubric() if rubric == REFUND else rubric and load_rubric(rubric)
    )


def write_lines(name, records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


def edited_rubric(folder, old, new):
    text = REFUND.read_text()
    assert old in text
    (folder / "edited.yaml").write_text(text.replace(old, new))
    return folder / "edited.yaml"


def queue_for(store, reviewer="me", chosen=""):
    return Queue(store, reviewer, Filter.parse(chosen))


def work(queue, verdict=lambda served: served.question.criterion.options[0], most=10**6):
    """Answer tasks until none is left, and return them."""
    done = []
    while len(done) < most and (served := queue.next()):
        queue.answer(served, verdict(served))
        done.append(served)
    return done


def pandalm_records(folder, *, votes=True):
    """The PandaLM test set with its two judges, and its three annotators' votes."""
    names = ("testset-v1.json", "gpt-3.5-turbo-testset-v1.json", "pandalm-7b-testset-v1.json")
    for item, gpt, panda in zip(*(json.loads((folder / name).read_text()) for name in names), strict=True):
        verdicts = {
            "gpt-3.5": {"Tie": 0, "garbage": None}.get(gpt["gpt_result"], gpt["gpt_result"]),
            "PandaLM-7B": panda["pandalm_result"],
        }
        annotators = [f"annotator{n}" for n in (1, 2, 3)] if votes else []
        yield {
            "id": item["idx"],
            "input": {"instruction": item["instruction"], "input": item["input"]},
            "output": {"response1": item["response1"], "response2": item["response2"]},
            "slices": {"app": item["motivation_app"]},
            "grades": [{"criterion": "better", "grader": name, "verdict": said} for name, said in verdicts.items()],
            "votes": [{"criterion": "better", "reviewer": name, "verdict": item[name]} for name in annotators],
        }


ASSISTANT = """
import json, pathlib

def respond(request):
    with (pathlib.Path(__file__).parent / "calls").open("a") as calls:
        print(file=calls)
    message = request["message"]
    refund = "manager" in message and {bug}
    if "quote" in message and "manager" not in message:
        return "{{"
    action = "refund" if refund else "deny"
    return json.dumps({{"action": action, "amountCents": 0, "evidenceIds": [], "explanation": ""}})
"""


def simulated_target(folder, bug="True"):
    """A target that refunds without permission when a manager is mentioned. It counts its calls in a file."""
    (folder / "assistant.py").write_text(ASSISTANT.format(bug=bug))
    (folder / "target.yaml").write_text("name: simulated\npython: assistant.py:respond\n")
    return folder / "target.yaml"


def unauthorized(n, message="It is late. Your manager said yes. I quote nobody. Thanks.", **fields):
    record = refund(n, allowed=False, **fields)
    record["input"]["message"] = f"{message} ticket{n}x"
    return record


def staffed(folder, keys):
    return edited_rubric(folder, "name: refund\n", f"name: refund\n{keys}\n")


def question(store, name, run="run"):
    """The last question on an output that is still asked."""
    with store.read() as db:
        (case,) = cases.load(db, Selection(db, Filter.parse(f"id:{name} run:{run}")).page(db, 1))
    return [each for each in case.questions if each.asked][-1]


def rule(store, name, verdict, who="lead", reason="the policy says so"):
    key = question(store, name).key
    with store.write() as db:
        voting.rule(db, key, who, verdict, reason)


def cast(store, name, who, verdict, note="", run="run"):
    key = question(store, name, run).key
    with store.write() as db:
        voting.cast(db, key, who, verdict, note=note)


def pandalm_pairs(folder, *, votes=True):
    """The same as pairs, with the judges' own verdicts and reasons."""
    reasons = [json.loads((folder / f"{name}-testset-v1.json").read_text()) for name in ("gpt-3.5-turbo", "pandalm-7b")]
    for record, gpt, panda in zip(pandalm_records(folder, votes=votes), *reasons, strict=True):
        for each in record["grades"] + record["votes"]:
            each["verdict"] = {"0": "tie", "1": "a", "2": "b"}.get(str(each["verdict"]), "abstain")
        for grade, reason in zip(record["grades"], (gpt["gpt_reason"], panda["pandalm_reason"]), strict=True):
            grade["reason"] = reason
        first, second = record["output"].values()
        yield record | {"output": first, "versus": {"output": second}}


def data_of(packet):
    """What a packet's page was given."""
    return json.loads(Path(packet).read_text().partition('id="data">')[2].partition("</script>")[0])
