"""Timing commands, and screens through a pseudo-terminal. Bytes are matched raw: an emulator would add its own time."""

import os
import re
import select
import subprocess
import sysconfig
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pexpect
import psutil

FLOORS = Path(__file__).with_name("floors")
COMMAND = Path(sysconfig.get_path("scripts"), "evaldocket")
TICKET = re.compile(rb"ticket\d+x")
DECIDED = (0, 3, 4)  # The exit codes of a gate that ran to its end.


class RunOutcome(NamedTuple):
    seconds: float
    megabytes: float  # The peak, of the process and its children together.
    scratch: int  # The most bytes that they had at one time in temporary files.


def run(*command):
    started, peak, scratch = time.perf_counter(), 0, 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        family, errors = [process], b""
        for turn in range(10**9):
            if select.select([process.stderr], [], [], 0.05)[0]:
                if not (said := process.stderr.read1()):
                    break
                errors += said
            with suppress(psutil.Error, OSError):
                family = [process, *process.children()] if turn % 10 == 0 else family
                peak = max(peak, sum(each.memory_info().rss for each in family))
                scratch = max(scratch, sum(map(unnamed_bytes, family))) if turn % 10 == 0 else scratch
        assert process.wait() in (DECIDED if {"gate", "alerts"} & {*command} else [0]), errors
    return RunOutcome(time.perf_counter() - started, peak / 1e6, scratch)


def unnamed_bytes(process):
    """Python and SQLite remove a temporary file's name as soon as it is open."""
    found = (each.stat() for each in Path(f"/proc/{process.pid}/fd").iterdir())
    return sum(each.st_size for each in found if not each.st_nlink)


class Screen:
    def __init__(self, *command):
        started, env = time.perf_counter(), os.environ | {"TERM": "xterm-256color", "EVALDOCKET_REVIEWER": "me"}
        self.child = pexpect.spawn(str(command[0]), list(map(str, command[1:])), dimensions=(40, 120), env=env)
        self.child.delaybeforesend, self.key = None, None
        self.ticket = self._until(TICKET)
        self.start = time.perf_counter() - started
        self.settle(0.5)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.child.send("\x11")
        self.settle(0.2)
        self.child.close(force=True)

    def press(self, keys, wanted=TICKET, *, other_than=None):
        """Seconds until it is drawn."""
        started = time.perf_counter()
        self.child.send(keys)
        self.ticket = self._until(wanted, other_than)
        return time.perf_counter() - started

    def type(self, keys, quiet=0.15):
        self.child.send(keys)
        return self.settle(quiet)

    def warm_up(self):
        """The first few votes cannot be timed: a case with a finding has two questions, and so stays."""
        for _ in range(25):
            self.ticket = next(iter(TICKET.findall(self.type("1"))), self.ticket)

    def vote(self):
        self.key = "2" if self.key == "1" else "1"  # The same key again would wait, to see whether it is held.
        seconds = self.press(self.key, other_than=self.ticket)
        self.settle(0.05)
        return seconds

    def settle(self, quiet):
        received = b""
        with suppress(pexpect.TIMEOUT, pexpect.EOF):
            while True:
                received += self.child.read_nonblocking(65536, quiet)
        return received

    @property
    def megabytes(self):
        return psutil.Process(self.child.pid).memory_info().rss / 1e6

    def _until(self, wanted, other_than=None):
        received = b""
        while not (found := [each for each in re.findall(wanted, received) if each != other_than]):
            received += self.child.read_nonblocking(65536, 120)
        return found[0]
