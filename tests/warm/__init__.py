"""The command in a process of its own, without the second that a new interpreter takes to load it."""

import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).parent


@contextmanager
def warm_command():
    """The words that stand for `evaldocket`."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen()
        server = [sys.executable, "-P", HERE / "server.py", str(listener.fileno())]
        with subprocess.Popen(server, stdin=subprocess.PIPE, pass_fds=[listener.fileno()]):
            listener.close()  # If the server fails to start, its clients must fail too, and not wait.
            yield (sys.executable, "-IS", str(HERE / "client.py"), address)
