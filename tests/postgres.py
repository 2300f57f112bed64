"""A throw-away PostgreSQL server on loopback, from the machine's own binaries."""

import os
import shutil
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import psycopg

PASSWORD = "s3cret-word"


def binaries():
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].resolve().parent if found else None


class Server:
    def __init__(self, *, durable=False):
        self._folder, self._numbers = Path(tempfile.mkdtemp(prefix="evaldocket-pg-")), count()
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self._run("initdb", "-U", "test", "--pwfile=password", "-A", "md5", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync={'on' if durable else 'off'}"
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "stop", "-m", "immediate")
        shutil.rmtree(self._folder)

    @property
    def pid(self):
        return int((self._folder / "data/postmaster.pid").read_text().split()[0])

    def url(self, database="postgres"):
        return f"postgresql://test:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self, template="template1"):
        self.execute(f"CREATE DATABASE {(name := f'store{next(self._numbers)}')} TEMPLATE {template}")
        return self.url(name)

    def drop(self, url):
        """Files that have yet to reach the disk are far quicker to remove."""
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _run(self, program, *words):
        command = [binaries() / program, "-D", self._folder / "data", *words]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, capture_output=True)
