"""Public data sets with human labels, against the figures in each one's SOURCE.md."""

import csv
import json
from itertools import permutations
from statistics import mode

import numpy as np
import pytest

from evaldocket.stats.agreement import agreement
from evaldocket.stats.alpha import among_reviewers
from evaldocket.stats.sheet import ABSTAINED

ANNOTATORS = ("annotator1", "annotator2", "annotator3")


def rounded(*figures):
    return tuple(round(figure.value, 4) for figure in figures)


def within(sheet, wanted, grader="judge"):
    part = sheet.take(np.flatnonzero(wanted))
    return agreement(part, part, grader)


@pytest.fixture
def pandalm(shared, sheet):
    items, gpt, seven_b = (
        json.loads(shared(f"data/pandalm/{prefix}testset-v1.json").read_bytes())
        for prefix in ("", "gpt-3.5-turbo-", "pandalm-7b-")
    )
    families = {}
    return items, sheet(
        [mode(item[name] for name in ANNOTATORS) for item in items],
        [{"Tie": 0, "1": 1, "2": 2}.get(row["gpt_result"], ABSTAINED) for row in gpt],
        others={"7b": [row["pandalm_result"] for row in seven_b]},
        options=("0", "1", "2"),
        family=[families.setdefault((item["instruction"], item["input"]), len(families)) for item in items],
    )


def test_pandalm_judges(pandalm):
    _, run = pandalm
    gpt, seven_b = agreement(run, run, "judge"), agreement(run, run, "7b")
    assert (gpt.n, gpt.abstained, *rounded(gpt.accuracy, gpt.kappa, gpt.macro_f1)) == (974, 25, 0.7156, 0.4929, 0.5331)
    assert [list(row.values()) for row in gpt.confusion.values()] == [[5, 42, 45], [13, 332, 71], [20, 86, 360]]
    assert (seven_b.n, *rounded(seven_b.accuracy, seven_b.kappa, seven_b.macro_f1)) == (999, 0.6677, 0.4354, 0.5743)


@pytest.mark.parametrize(
    ("app", "expected"),
    [
        ("merriam-webster.com", (59, 0.5085, 0.2251, 0.3898, 0.0531)),
        ("IMDB", (50, 0.8200, 0.6538, 0.7400, 0.5149)),
        ("Gmail", (44, 0.6591, 0.3096, 0.6818, 0.3355)),
        ("Spotify", (43, 0.6977, 0.3830, 0.7955, 0.6110)),
        ("Messenger", (37, 0.4595, 0.2300, 0.6190, 0.4414)),
        ("LinkedIn", (37, 0.8108, 0.6471, 0.5946, 0.3063)),
        ("Indeed", (36, 0.8333, 0.6505, 0.8333, 0.6870)),
        ("Wolfram alpha", (33, 0.3636, 0.1651, 0.1143, -0.3478)),
        ("Grammarly", (34, 0.6765, 0.3808, 0.6176, 0.3028)),
        ("Tasty", (33, 0.8788, 0.7582, 0.6970, 0.4211)),
    ],
)
def test_pandalm_slices(pandalm, app, expected):
    items, run = pandalm
    gpt, seven_b = (within(run, [item["motivation_app"] == app for item in items], name) for name in ("judge", "7b"))
    assert (gpt.n, *rounded(gpt.accuracy, gpt.kappa, seven_b.accuracy, seven_b.kappa)) == expected


def test_pandalm_annotators(pandalm):
    items, run = pandalm
    votes = [(i, run.family[i], name, str(item[name])) for i, item in enumerate(items) for name in ANNOTATORS]
    found = among_reviewers(run.options, False, votes)
    assert rounded(found.alpha, *(pair.kappa for pair in found.pairs)) == (0.8642, 0.8520, 0.8789, 0.8617)


@pytest.mark.parametrize(
    ("system", "cells", "figures"),
    [
        (None, (351, 64, 50, 633), (0.8962, 0.7777)),
        ("MetaGPT", (69, 17, 12, 268), (0.9208, 0.7751)),
        ("GPT-Pilot", (142, 28, 21, 175), (0.8661, 0.7301)),
        ("OpenHands", (140, 19, 17, 190), (0.9016, 0.7995)),
    ],
)
def test_devai(shared, sheet, system, cells, figures):
    rows = [json.loads(line) for line in shared("data/devai/requirements.jsonl").read_bytes().splitlines()]
    run = sheet([not row["human_satisfied"] for row in rows], [not row["judge_satisfied"] for row in rows])
    found = within(run, [system in (None, row["system"]) for row in rows])
    assert tuple(found.confusion[label][grade] for grade in run.options for label in run.options) == cells
    assert rounded(found.accuracy, found.kappa) == figures


@pytest.mark.parametrize(
    ("question", "alpha", "ac1"),
    [
        (1, 0.2342, 0.90231),
        (2, -0.0136, 0.96554),
        (3, 0.0854, None),
        (4, None, 1),
        (5, 0.2530, None),
        (6, -0.0438, 0.81115),
    ],
)
def test_hanna(shared, sheet, question, alpha, ac1):
    with shared("data/hanna-user-study/user_study.csv").open(encoding="utf-8", newline="") as file:
        answers = [row[question + 1] for row in list(csv.reader(file))[1:]]
    votes = [(i // 3, i // 3, str(i % 3), answer) for i, answer in enumerate(answers)]
    assert among_reviewers(("0", "1"), False, votes).alpha.value == pytest.approx(alpha, abs=5e-5)
    # AC1 for three raters is AC1 for two, over every ordered pair of an item's answers.
    first, second = np.array([pair for i in range(0, 300, 3) for pair in permutations(answers[i : i + 3], 2)], int).T
    pairs = sheet(first, second, options=("0", "1"))
    found = agreement(pairs, pairs, "judge").ac1
    assert (found and found.value) == pytest.approx(ac1, abs=5e-6)
