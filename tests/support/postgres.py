"""A real PostgreSQL server of the tests' own, on loopback."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

_USER = "postgres" if os.name == "posix" and os.geteuid() == 0 else None  # it refuses to run as root


def program(name):
    """Debian keeps the server's programs off the path."""
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1])]
    if not (found := shutil.which(name, path=os.pathsep.join(folders))):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    """Any password lets `backscroll` in. No password lets `locked` in."""

    def __init__(self, folder, settings):
        self.folder, self.port, self._numbers = folder, free_port(), itertools.count()
        self.url = f"postgresql://backscroll@127.0.0.1:{self.port}/postgres"
        self._run("initdb", "--no-sync", "-U", "backscroll", "-E", "UTF8", "--locale=C", "-A", "trust")
        (folder / "data/pg_hba.conf").write_text("host all locked all scram-sha-256\nhost all all all trust\n")
        with (folder / "data/postgresql.conf").open("a") as file:
            print(
                f"port={self.port}", "listen_addresses='127.0.0.1'", "unix_socket_directories=''", sep="\n", file=file
            )
            print(*settings, sep="\n", file=file)

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", self.folder / "log")

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "-w", "-m", mode)

    def crash(self):
        """And start again, from what had reached the write-ahead log."""
        self.stop("immediate")
        self.start()

    def new_store(self):
        return f"{self.url}?schema=test_{next(self._numbers)}"

    def sql(self, statement, url=""):
        """In the schema of the store at `url`."""
        options = f"-c search_path={url.partition('schema=')[2] or 'public'}"
        with psycopg.connect(self.url, autocommit=True, options=options) as link:
            cursor = link.execute(statement)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def pooler(self):
        """The port of a PgBouncer, which lends two server connections a transaction at a time."""
        port, config = free_port(), self.folder / "pgbouncer.ini"
        config.write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={self.port} user=backscroll\n[pgbouncer]\n"
            f"listen_addr=127.0.0.1\nlisten_port={port}\nunix_socket_dir=\nauth_type=any\n"
            "pool_mode=transaction\ndefault_pool_size=2\nserver_round_robin=1\nlog_connections=0\nlog_disconnections=0\n"
        )
        with subprocess.Popen([program("pgbouncer"), config], user=_USER, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert any("process up" in line for line in process.stderr)
                yield port
            finally:
                process.kill()

    def _run(self, name, *arguments):
        command = [program(name), *arguments, "-D", self.folder / "data"]
        subprocess.run(command, user=_USER, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def running_postgres(*settings):
    program("initdb")
    with tempfile.TemporaryDirectory(prefix="backscroll-postgres-") as folder:
        if _USER:
            shutil.chown(folder, _USER)
        server = Postgres(Path(folder), settings)
        server.start()
        try:
            yield server
        finally:
            server.stop("immediate")


@pytest.fixture(scope="session")
def postgres():
    with running_postgres("fsync=off") as server:
        yield server
