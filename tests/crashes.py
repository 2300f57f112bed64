"""Eight processes vote at once, and are killed at random. Each says which votes it was told are saved."""

import multiprocessing
import os
import random
import time
from collections import Counter
from pathlib import Path

from sqlalchemy import select

from evaldocket import Docket
from evaldocket.store.database import Store
from evaldocket.store.models import answers, outputs, tasks, votes
from tests.support import fill, refund, staffed

REVIEWERS = 8


def vote_until_killed(location, name, log):
    out = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    try:
        with Docket.open(location) as docket:
            while task := docket.next(name):
                docket.vote(task, "pass")
                os.write(out, f"saved {name} {task.id}\n".encode())
                time.sleep(0.02)
    except Exception as error:
        os.write(out, f"error {name} {error!r}\n".encode())


def survive(location, folder, kills):
    """How many votes were acknowledged, and how many were lost, doubled, miscounted or refused."""
    with Store.open(location, create=True) as store:
        fill(store, map(refund, range(200 + kills * 20)), rubric=staffed(folder, "votes_needed: 3"))
    context, rng, log = multiprocessing.get_context("forkserver"), random.Random(0), Path(folder, "acknowledged")
    context.set_forkserver_preload([__name__, "evaldocket.docket"])

    def start(n):
        (process := context.Process(target=vote_until_killed, args=(location, f"r{n}", log))).start()
        return process

    def end(process):
        process.kill()
        process.join()

    log.touch()
    voters = [start(n) for n in range(REVIEWERS)]
    try:
        for _ in range(kills):
            size, deadline = log.stat().st_size, time.monotonic() + 30
            while log.stat().st_size < size + 100 and time.monotonic() < deadline:
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 0.03))
            end(voters[n := rng.randrange(REVIEWERS)])
            voters[n] = start(n)
    finally:
        for process in voters:
            end(process)
    lines = [tuple(line.split(" ", 2)) for line in log.read_text().splitlines()]
    with Store.open(location) as store, store.read() as db:
        cast = Counter(map(tuple, db.execute(select(votes.c.reviewer, outputs.c.name).join(outputs))))
        tallies = Counter(db.scalars(select(answers.c.output_id)))
        miscounted = sum(tallies[n] != count for n, count in db.execute(select(tasks.c.output_id, tasks.c.votes)))
    saved = [line[1:] for line in lines if line[0] == "saved"]
    return len(saved), {
        "lost": sum(vote not in cast for vote in saved),
        "doubled": cast.total() - len(cast),
        "miscounted": miscounted,
        "errors": len(lines) - len(saved),
    }
