import pytest

from evaldocket.rubrics.record import Grade, Record, Vote

CLEAN = """id,input,output,grade.tone.gpt-3.5,vote.tone.al
1,"{""n"": 1}","two
lines",pass,fail
2,[draft] é,{},,
"""
RECORDS = [
    Record(
        {"n": 1}, "two\nlines", id="1", grades=[Grade("tone", "gpt-3.5", "pass")], votes=[Vote("tone", "al", "fail")]
    ),
    Record("[draft] é", "{}", id="2", grades=[Grade("tone", "gpt-3.5", "")]),
]
HEADER = CLEAN.splitlines()[0]
AS_SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs in utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark": "\ufeff" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "header case": CLEAN.replace("id,input,output,grade", "ID, Input ,OUTPUT,Grade"),
    "titles": "Results, March; draft,,,,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n2,", "\n\n,,,,\n2,") + ",,,,\n",
    "empty columns": CLEAN.replace(".al\n", ".al,,\n").replace("fail\n", "fail,,\n"),
    "blank cells left off": CLEAN.replace(",,\n", "\n"),
    "joined files": CLEAN.replace("\n2,", f"\n{HEADER}\n2,"),
    "crlf": CLEAN.replace("\n", "\r\n").replace("two\r\n", "two\n"),
}


@pytest.mark.parametrize("name", ["sheet.csv", "<stdin>"])
@pytest.mark.parametrize("way", AS_SAVED)
def test_a_table_reads_the_same_however_it_was_saved(records, way, name):
    assert records(AS_SAVED[way], name) == RECORDS


@pytest.mark.parametrize("content", [CLEAN, AS_SAVED["titles"], "sep=~\n" + CLEAN.replace(",", "~")])
def test_rows_import_again_under_their_header(entries, records, content):
    found = entries(content, "sheet.csv")
    assert found[1].line == found[0].line + 2 == len(content.splitlines())
    assert records("\n".join([found[0].header, *(entry.text for entry in found)]), "refused.csv") == RECORDS


def test_a_response_is_kept_exactly_however_long(records):
    response = " \x00" + "x" * 200_000 + "\r\n"
    assert records(f'input,output\nq,"{response}"\nq,\n') == [Record("q", response), Record("q", "")]


def test_other_columns_are_kept_as_unknown_keys(records):
    [record] = records(",input,output,Model ,Remarks\n0,q,a,small,\n")
    assert record.extras == {"column 1": "0", "Model": "small"}


def test_dotted_columns_build_an_object(records):
    assert records("input.a,input.b,output\nx,[1],y\n") == [Record({"a": "x", "b": [1]}, "y")]


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ("1;q;a;5;6", 'the row has 5 cells and the header 4; put quotes around a cell that holds ";"'),
        ("1;q", "the row has 2 cells"),
        ('1;"q" she said;a;5', "a quote is out of place"),
        ("Total;;;1200", "both blank"),
        ("1;q;a;1.400", "thousands or decimals"),
    ],
)
def test_a_bad_row_is_a_fault_of_its_own(entries, row, fault):
    bad, good = entries(f"id;input;output;latency_ms\n{row}\n2;q;a;1,5\n")
    assert (bad.line, bad.text, good.line, good.record.latency_ms) == (2, row, 3, 1.5)
    assert fault in bad.fault


def test_a_last_row_that_was_cut_is_not_taken_for_whole(entries):
    assert "the row has 2 cells" in entries("input,output,id\nq,an ans")[0].fault


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('input,output\nq,a\nq,"open\nq,a\n', "t.csv:3: a quote opened in this row is never closed"),
        ('input,output\nq,"open\nq,"a"\n', "t.csv:2: a quote opened in this row is never closed"),
        ("input,output,Output\nq,a,b\n", 't.csv:1: two columns are named "output"'),
        ("input,output\n", "t.csv:1: the file holds no records"),
        (
            "Results\nid;User prompt;reply\n1;q;a\n",
            't.csv:2: no "input" or "output" column; found id, User prompt, reply. '
            "Say which to use, as in: --map 'input=User prompt' --map output=reply",
        ),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_with_the_cause(refusal, content, message):
    assert refusal(content, "t.csv").startswith(message)
