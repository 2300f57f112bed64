"""Input at each stated limit, through the real command, under a cap on its memory and processor time."""

import json
import resource
import subprocess
import sys

import pytest

from evaldocket.formats.source import zipfile
from tests.reviewer.formats import logs
from tests.support import REFUND, write_lines

MIB = 2**20


@pytest.fixture
def capped(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words, code=0, memory=768 * MIB):
        def cap():
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
            resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

        line = [*command, *map(str, words), "--store", "s.db"]
        done = subprocess.run(line, capture_output=True, text=True, preexec_fn=cap)
        assert (done.returncode, "Traceback" in done.stderr) == (code, False), done.stderr[-2000:]
        return done.stdout + done.stderr

    return run


def sized(size):
    return '{"input":1,"output":"' + "word " * ((size - 23) // 5) + '"}'


@pytest.mark.parametrize(
    ("under", "over", "said"),
    [
        (lambda: sized(16 * MIB), lambda: sized(16 * MIB + 9), "limit of 16 MiB"),
        (lambda: f"[{sized(16 * MIB)}]", lambda: f"[{sized(17 * MIB)}]", "limit of 16 MiB"),
        (
            lambda: f'{{"output":"","input":{"[" * 199}{"]" * 199}}}',
            lambda: f'{{"output":"","input":{"[" * 10**6}{"]" * 10**6}}}',
            "limit of 200 levels",
        ),
        (
            lambda: f'{{"output":"","input":{"9" * 4300}}}',
            lambda: f'{{"output":"","input":{"9" * 10**7}}}',
            "limit of 4,300 digits",
        ),
    ],
    ids=["size", "size in an array", "nesting", "digits"],
)
def test_a_record_just_under_a_limit_is_stored_and_one_over_it_refused(capped, tmp_path, under, over, said):
    (tmp_path / "log.json").write_text(over())
    assert said in capped("import", "log.json", code=2)
    assert not (tmp_path / "s.db").exists()
    (tmp_path / "log.json").write_text(text := under())
    capped("import", "log.json", "--rubric", REFUND)
    assert (
        json.loads(capped("export", "records")).items() >= json.loads(text.removeprefix("[").removesuffix("]")).items()
    )


def test_a_line_without_end_is_not_read_to_its_end(capped, tmp_path):
    with (tmp_path / "log.jsonl").open("wb") as file:
        file.write(b'{"input": "' + b"x" * 100)
        file.truncate(2**33)
    assert "limit of 16 MiB" in capped("import", "log.jsonl", code=2)


def write_zip(path, megabytes, claimed):
    """One sample with so many megabytes of events, whose size the directory gives as `claimed`."""
    event = json.dumps("x" * (MIB - 3)).encode() + b","
    with zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD, compresslevel=1) as archive:
        archive.writestr("header.json", '{"status": "success", "eval": {}}')
        with archive.open("samples/1_epoch_1.json", "w", force_zip64=True) as member:
            member.write(b'{"events": [')
            for _ in range(megabytes):
                member.write(event)
            member.write(b"0], " + json.dumps(logs.sample(1)).encode()[1:])
        archive.infolist()[-1].file_size = claimed


def test_a_zip_that_unpacks_huge_is_refused_and_one_larger_than_memory_is_streamed(capped, tmp_path):
    write_zip(tmp_path / "log.eval", 1, claimed=2048 * MIB + 1)
    assert "limit of 2 GiB" in capped("import", "log.eval", code=2)
    write_zip(tmp_path / "log.eval", 400, claimed=2048 * MIB)
    assert "Added 1 output" in capped("import", "log.eval", memory=400 * MIB)


@pytest.mark.parametrize(("levels", "code", "said"), [(30, 2, "100,000 values"), (4, 0, "Added 1 output")])
def test_aliases_that_multiply(capped, tmp_path, levels, code, said):
    lists = [f"    - &a{n} [{', '.join([f'*a{n - 1}' if n else '1'] * 14)}]" for n in range(levels)]
    (tmp_path / "r.yaml").write_text("name: x\noutput_schema:\n  examples:\n" + "\n".join(lists))
    assert said in capped(
        "import", write_lines("log.jsonl", [{"input": 1, "output": "1"}]), "--rubric", "r.yaml", code=code
    )


@pytest.mark.parametrize(
    ("program", "said"),
    [
        ("while True: print('x' * 9999)", "limit of 16 MiB"),
        ("import sys\nwhile True: print('x' * 9999, file=sys.stderr)", "no answer within"),
        ("print('x' * (16 * 2**20 - 999))", "1  PARSE_ERROR"),
    ],
)
def test_a_target_that_prints_without_end(capped, tmp_path, program, said):
    patience = 1 if "stderr" in program else 60
    (tmp_path / "t.yaml").write_text(
        json.dumps({"name": "t", "command": [sys.executable, "-c", program], "timeout": patience})
    )
    assert said in capped(
        "run",
        "--rubric",
        REFUND,
        "--target",
        "t.yaml",
        "--run",
        "r",
        "--inputs",
        write_lines("in.jsonl", [{"input": 1}]),
        code=0 if "PARSE_ERROR" in said else 4,
    )
