"""Loads the product once, and runs each client's command in a fork. It ends when its standard input closes."""

import gc
import marshal
import os
import resource
import select
import signal
import socket
import sys
from contextlib import suppress
from importlib import import_module
from pkgutil import walk_packages

import evaldocket
from evaldocket.cli import main

LIBRARIES = ("sqlalchemy.dialects.sqlite", "textual.drivers.linux_driver", "sklearn.model_selection")
NOT_LOADED = ("__main__", "worker", "migrations", "plugin")  # Scripts, and what no command needs.


def serve(listener):
    """Returns only in a fork, with the line to its client."""
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        line, _ = listener.accept()
        if not os.fork():
            listener.close()
            return line
        line.close()
    with suppress(ChildProcessError):  # Only a child that was waited for counts in the suite's processor time.
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    os._exit(0)


def watch(child, line):
    """Tell the client how its command ended. If the client is killed first, so is the command."""

    def ended(*_):
        found, status = os.waitpid(child, os.WNOHANG)
        if found:
            code = os.waitstatus_to_exitcode(status)
            with suppress(OSError):
                line.send(bytes([code if code >= 0 else 128 - code]))
            os._exit(0)

    signal.signal(signal.SIGCHLD, ended)
    ended()
    line.recv(1)
    os.kill(child, signal.SIGKILL)
    os._exit(0)


def become_the_client(line):
    _, streams, *_ = socket.recv_fds(line, 1, 3)
    with line, line.makefile("rb") as file:
        sys.argv[1:], folder, environment, limits = marshal.load(file)
        if child := os.fork():
            watch(child, line)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(streams[number], number)
        os.close(streams[number])
        stream = open(number, "w" if number else "r", closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    os.chdir(folder)
    os.environb.clear()
    os.environb.update(environment)
    for kind, limit in limits.items():
        resource.setrlimit(kind, limit)


if __name__ == "__main__":
    gc.disable()
    modules = [module.name for module in walk_packages(evaldocket.__path__, "evaldocket.")]
    for name in [*modules, *LIBRARIES]:
        if not any(word in name for word in NOT_LOADED):
            import_module(name)
    gc.freeze()
    gc.enable()
    become_the_client(serve(socket.socket(fileno=int(sys.argv[1]))))
    main()
