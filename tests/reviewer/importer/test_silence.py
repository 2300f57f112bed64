"""What an import joins, leaves out or refuses, it names."""

from pathlib import Path

from openpyxl import Workbook

from evaldocket import Docket
from tests.support import write_lines


def test_a_workbook_is_read_as_it_looks_and_its_other_sheets_are_named(cli):
    (book := Workbook()).active.title = "Jan"
    rows = [["Review of January"], ["id", "input", "output", "slices.team"], [1, "why?", "A", "red"], [2, None, "B"]]
    for row in [*rows, [3, "tall", "C"], [], ["Second half"], [4, "last", "D"]]:
        book.active.append(row)
    for cells in ("A1:D1", "B3:B4", "D3:D4", "A5:A6", "B5:B6", "C5:C6", "A7:D7"):
        book.active.merge_cells(cells)
    book.create_sheet("Feb").append(["id", "input", "ouptut"])
    book.create_sheet("Mar")
    book.save("q.xlsx")
    said = cli("import", "q.xlsx", "--skip-bad").err
    assert 'Read the sheet "Jan", and left out "Feb" (no "output" column), "Mar" (empty).' in said
    assert '(row 7, id "Second half")' in said
    read = [(each["id"], each["input"], each.get("slices")) for each in cli("export", "records").rows]
    assert read == [
        ("1", "why?", {"team": "red"}),
        ("2", "why?", {"team": "red"}),
        ("3", "tall", None),
        ("4", "last", None),
    ]


def test_a_refused_row_is_placed_by_its_line_its_row_and_its_id(cli):
    Path("o.csv").write_text('id,input,output,attempt\nc1,"a\nb\nc",A,1\n\nc2,d,B,often\n')
    (refusal,) = [line for line in cli("import", "o.csv", code=2).err.splitlines() if line.startswith("o.csv:6: ")]
    assert refusal.endswith('(row 4, id "c2")')


def test_names_that_differ_only_in_case_are_joined_and_values_are_pointed_out(cli, location):
    def record(n, reviewer, grader, **more):
        said = {"criterion": "ok", "verdict": "pass"}
        judged = {"votes": [said | {"reviewer": reviewer}], "grades": [said | {"grader": grader}]}
        return {"id": f"c{n}", "input": n, "output": "x"} | judged | more

    cli("import", write_lines("one.jsonl", [record(1, "ana", "judge", slices={"lang": "en"})]))
    later = [record(2, "Ana", "Judge", slices={"Lang": "EN"}), record(3, "ANA", "judge", LANG="de")]
    said = cli("import", write_lines("two.jsonl", [*later, {"input": 4, "output": "x"}])).err
    assert all(f'"{name}" was read as "{name.lower()}"' in said for name in ("Ana", "ANA", "Judge", "Lang", "LANG"))
    assert '"lang" differ only in case, and each gets figures of its own: "EN" and "en".' in said
    with Docket.open(location) as docket:
        docket.vote(docket.next("aNa"), "pass")
    assert [vote["reviewer"] for vote in cli("export", "votes").rows] == ["ana"] * 4
    counted = cli("status", "--filter", "lang:*", "--json").json
    assert counted["grades"] == {"ok": {"judge": {"pass": 3}}}


def test_a_verdict_in_prose_is_an_error_and_no_option(cli):
    grades = [{"criterion": "ok", "grader": "j", "verdict": each} for each in ("pass", "Well, " * 100)]
    cli(
        "import",
        write_lines("o.jsonl", [{"input": n, "output": "x", "grades": [each]} for n, each in enumerate(grades)]),
    )
    assert cli("status", "--json").json["grades"] == {"ok": {"j": {"error": 1, "pass": 1}}}
