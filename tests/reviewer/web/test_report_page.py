"""The report's web page, as a reader with no terminal gets it."""

import html
import re
from pathlib import Path

from tests.support import write_lines


def page_text(cli, *words):
    said = cli("report", "--html", "page.html", *words).err
    body = Path("page.html").read_text().partition("<main>")[2]
    return " ".join(html.unescape(re.sub(r"</?bdi>", "", body)).split()), said


def graded(count, wrong=()):
    truth = ["pass", "fail"]
    return [
        {"input": n, "output": "a", "vote.good.ann": truth[n % 2], "grade.good.judge": truth[(n + (n in wrong)) % 2]}
        for n in range(count)
    ]


def test_it_opens_with_the_gates_decision_and_names_no_command(cli):
    Path("r.yaml").write_text("{name: x, criteria: [{id: good, question: 'Good?'}], gate: {criteria: {good: 0.9}}}")
    cli("import", write_lines("log.jsonl", graded(100)), "--rubric", "r.yaml")
    text, _ = page_text(cli)
    reason = cli("gate", "--json", code=3).json["details"][0]["text"]
    assert text.index("Hold: do not release") < text.index(reason) < text.index("This grader can be trusted.")
    assert "The grader catches 100% (93 to 100%) of what people fail. It must catch 80%." in text
    assert not any(unwanted in text for unwanted in ("`", "--baseline", "Simply counting"))


def test_a_grader_that_misses_failures_is_not_trusted(cli):
    cli("import", write_lines("log.jsonl", graded(100, wrong=range(1, 60, 2))))
    text, _ = page_text(cli)
    assert "Escalate" in text and "This grader cannot be trusted." in text and "`" not in text
    assert re.search(r"catches 40% \(.*?\) of what people fail. It must catch 80%, and falls short.", text)


def test_a_first_look_at_the_holdout_is_logged_and_said(cli):
    cli("import", write_lines("log.jsonl", graded(100, wrong=range(0, 100, 7))))
    cli("split")
    on_dev = "".join(page_text(cli, "--filter", "split:dev"))
    assert "for the first time" not in on_dev and "This covers only the outputs under split:dev" in on_dev
    text, said = page_text(cli)
    assert "for the first time" in text and "for the first time" in said and "Scored for 1 grader version" in text
    assert "differ because they use only the holdout" in text
    assert "for the first time" not in "".join(page_text(cli))


def test_each_option_of_several_is_in_the_page(cli):
    Path("r.yaml").write_text("{name: x, criteria: [{id: q, question: 'Which?', kind: multi, options: [rude, long]}]}")
    votes = [[{"criterion": "q", "reviewer": "ann", "verdict": ["rude"] * (n < 5)}] for n in range(20)]
    rows = [{"input": n, "output": "a", "votes": each} for n, each in enumerate(votes)]
    cli("import", write_lines("log.jsonl", rows), "--rubric", "r.yaml")
    text, _ = page_text(cli)
    assert "rude <span><b>25.0%" in text and "long <span><b>0.0%" in text and "`" not in text
