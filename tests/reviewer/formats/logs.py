"""Small logs in each tool's shape, written for these tests."""

import io
import json
import zipfile

import openpyxl

NAN = float("nan")


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def sample(n, epoch=1, text="answer", **more):
    output = {"choices": [{"message": {"content": text}, "stop_reason": "stop"}]}
    scores = {"exact": {"value": "C"}}
    return {
        "id": n,
        "epoch": epoch,
        "input": f"question {n}",
        "target": "t",
        "output": output,
        "scores": scores,
        "events": [{"a": [1]}] * 3,
    } | more


def inspect_json(samples, **header):
    own = {"version": 2, "status": "success", "eval": {"model": "m"}, "results": {"total_samples": len(samples)}}
    return json.dumps(own | header | {"samples": samples}, indent=1).encode()


def inspect_eval(samples, header_name="header.json", **header):
    head = json.loads(inspect_json(samples, **header))
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for each in head.pop("samples"):
            archive.writestr(f"samples/{each['id']}_epoch_{each['epoch']}.json", json.dumps(each))
        archive.writestr(header_name, json.dumps(head))
    return packed.getvalue()


def check(kind="contains", passed=True, metric=None, **more):
    return {
        "pass": passed,
        "score": int(passed),
        "assertion": {"type": kind} | ({"metric": metric} if metric else {}),
    } | more


def result(test, column=0, provider="p", prompt="one", checks=None):
    return {
        "testIdx": test,
        "promptIdx": column,
        "provider": {"id": provider},
        "prompt": {"raw": f"{prompt} {test}", "label": prompt},
        "vars": {"q": test},
        "response": {"output": "answer"},
        "success": True,
        "gradingResult": {"componentResults": checks or [check()]},
    }


def promptfoo_json(results):
    return json.dumps({"evalId": "e", "results": {"version": 3, "results": results}, "config": {}}, indent=1).encode()


def case(name, **more):
    judged = {"Exact": {"value": True, "source": {"name": "Exact"}}}
    return {"name": name, "inputs": name, "output": "answer", "assertions": judged, "task_duration": 0.5} | more


def pydantic_json(cases):
    return json.dumps({"name": "report", "cases": cases, "failures": []}, indent=1).encode()


def annotation(who, *choices, name="good"):
    return {
        "completed_by": who,
        "result": [{"from_name": name, "type": "choices", "value": {"choices": list(choices)}}],
    }


def task(n, **more):
    return {"id": n, "annotations": [annotation(1, "Pass")], "data": {"prompt": f"q{n}", "response": "answer"}} | more


def trial(value, how="during shrink phase", status="failed", reason="AssertionError"):
    run = {"type": "test_case", "property": "t.py::test_it", "run_start": 1.5, "status": status, "how_generated": how}
    return run | {"status_reason": reason * (status == "failed"), "arguments": {"x": value}, "representation": ""}


def request(n):
    return {"custom_id": f"r{n}", "body": {"input": f"question {n}", "instructions": "Be brief."}}


def response(n, **body):
    said = {"type": "message", "content": [{"type": "output_text", "text": "answer"}]}
    return {
        "custom_id": f"r{n}",
        "response": {"status_code": 200, "body": {"status": "completed", "output": [said]} | body},
        "error": None,
    }


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(packed := io.BytesIO())
    return packed.getvalue()


THREE = range(3)
# Each format with three records: the files of one command, the one to damage first.
WHOLE = {
    "inspect.eval": [inspect_eval([sample(n) for n in THREE])],
    "inspect.json": [inspect_json([sample(n) for n in THREE])],
    "promptfoo.json": [promptfoo_json([result(n) for n in THREE])],
    "promptfoo.jsonl": [lines(result(n) for n in THREE)],
    "promptfoo.csv": [
        b"q,[p] one,Status,Score,Grader Reason,Comment\n" + b"".join(b"q%d,answer,PASS,1,fine,\n" % n for n in THREE)
    ],
    "pydantic.json": [pydantic_json([case(f"c{n}") for n in THREE])],
    "label-studio.json": [json.dumps([task(n) for n in THREE], indent=1).encode()],
    "hypothesis.jsonl": [lines([trial("large"), trial("less"), trial("x", "minimal failing example")])],
    "batch.jsonl": [lines(map(response, THREE)), lines(map(request, THREE))],
    "sheet.xlsx": [workbook(data=[["id", "input", "output"], *([n, f"q{n}", "answer"] for n in THREE)])],
    "records.json": [json.dumps([{"input": n, "output": "answer"} for n in THREE], indent=1).encode()],
}
