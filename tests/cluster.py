"""A real Dask scheduler and its workers, on loopback."""

import socket
import subprocess
import sys
from contextlib import contextmanager


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def _dask(*words):
    command = [sys.executable, "-m", "dask", *words, "--host", "127.0.0.1", "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd="/")


@contextmanager
def dask_cluster(workers, threads=1):
    """Gives its address and its processes, the scheduler first."""
    from distributed import Client

    address = free_address()
    started = [_dask("scheduler", "--port", address.rpartition(":")[2])]
    started += [_dask("worker", address, "--nthreads", str(threads), "--no-nanny") for _ in range(workers)]
    try:
        with Client(address, timeout=60) as client:
            client.wait_for_workers(workers, timeout=60)
        yield address, started
    finally:
        for each in started:
            each.kill()
            each.wait()
