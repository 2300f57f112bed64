"""The installed command in a real pseudo-terminal, read through a terminal emulator."""

import os
import re
import signal
import sys
import time
from contextlib import suppress

import pexpect
import pyte

_PICTURE = re.compile(rb"\x1b[_P][^\x1b]*(?:\x1b\\|$)")  # pyte would print its data.


class Terminal:
    def __init__(self, *words, size=(80, 24), command=(sys.executable, "-m", "evaldocket"), env=None, answers=None):
        """`answers` gives what the terminal replies to each query, which is a pattern of bytes."""
        self._answers = answers or {}
        self.screen = pyte.Screen(*size)
        self.received = b""
        self._stream = pyte.ByteStream(self.screen)
        env = os.environ | {"TERM": "xterm-256color"} | (env or {})
        self.child = pexpect.spawn(command[0], [*command[1:], *map(str, words)], dimensions=size[::-1], env=env)
        self.child.delaybeforesend = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def text(self):
        return "\n".join(self.screen.display)

    def send(self, keys):
        self.child.send(keys)

    def wait_for(self, wanted, seconds=25):
        """Text on the screen, or bytes among all that were received."""
        deadline = time.monotonic() + seconds
        while wanted not in (self.received if isinstance(wanted, bytes) else self.text):
            assert time.monotonic() < deadline, f"{wanted!r} never came:\n{self.text}"
            with suppress(pexpect.TIMEOUT):
                self.received += (data := self.child.read_nonblocking(65536, timeout=0.05))
                self._stream.feed(_PICTURE.sub(b"", data))
                for query, answer in self._answers.items():
                    if re.search(query, data):
                        self.send(answer)

    def kill(self):
        if self.child.isalive():
            self.child.kill(signal.SIGKILL)
        self.child.close()
