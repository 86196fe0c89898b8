"""Starts and stops private servers on loopback, for tests, benchmarks and a local cluster."""

import contextlib
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import psycopg
from psycopg import sql

USER = "lessonloop"
_START_SECONDS = 120


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class PostgresServer:
    """Listens on loopback only, behind a password. Use it in a `with`, which starts and stops it.

    `programs` is the folder that holds initdb and postgres. With no `folder`, the data goes in a
    temporary one and is removed at the end. `settings` are PostgreSQL's own.
    """

    def __init__(
        self, programs: Path, folder: Path | None = None, *, port: int | None = None, **settings: object
    ) -> None:
        self._programs, self._temporary, self._settings = programs.resolve(), folder is None, settings
        self.folder = (folder or Path(tempfile.mkdtemp(prefix="lessonloop-postgres-"))).resolve()
        self.data, self.log = self.folder / "data", self.folder / "server.log"
        self.port = port or free_port()
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(crash=self._temporary)
        if self._temporary:
            shutil.rmtree(self.folder)

    @property
    def password(self) -> str:
        return (self.folder / "password").read_text()

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://{USER}:{self.password}@127.0.0.1:{self.port}/{database}"

    def create(self, database: str, template: str = "template1") -> str:
        """Returns its URL."""
        self._administer("CREATE DATABASE {} TEMPLATE {}", database, template)
        return self.url(database)

    def drop(self, database: str) -> None:
        self._administer("DROP DATABASE IF EXISTS {} WITH (FORCE)", database)

    def start(self) -> None:
        if self._process:
            return
        if not (self.data / "PG_VERSION").exists():
            self._initialise()
        fixed = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        options = [f"--{name}={value}" for name, value in (self._settings | fixed).items()]
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                [self._programs / "postgres", "-D", self.data, *options],
                stdout=log,
                stderr=log,
                **self._unprivileged(),
            )
        deadline = time.monotonic() + _START_SECONDS
        while not self._answers():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop(crash=True)
                raise RuntimeError(f"PostgreSQL did not start:\n{self.log.read_text()[-2000:]}")
            time.sleep(0.02)

    def stop(self, *, crash: bool = False) -> None:
        """With `crash` nothing is written on the way out, and the next start has to recover."""
        process, self._process = self._process, None
        if process:
            process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            process.wait()

    def restart(self, *, crash: bool = False) -> None:
        self.stop(crash=crash)
        self.start()

    def _initialise(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        password = self.folder / "password"
        password.touch(mode=0o600)
        password.write_text(secrets.token_hex(16))
        process = self._unprivileged()
        for path in (self.folder, password) if "user" in process else ():
            os.chown(path, process["user"], process["group"])
        options = ["-U", USER, f"--pwfile={password}", "--auth=scram-sha-256", "-E", "UTF8", "--locale=C"]
        options += ["--no-sync"] if self._temporary else []
        command = [self._programs / "initdb", "-D", self.data, *options]
        if (done := subprocess.run(command, capture_output=True, text=True, **process)).returncode:
            raise RuntimeError(f"initdb failed. As root, `nobody` must be able to reach it.\n{done.stderr}")

    def _unprivileged(self) -> dict[str, Any]:
        """PostgreSQL refuses to run as root."""
        process = {"cwd": "/", "env": {"LC_ALL": "C"}, "stdin": subprocess.DEVNULL}
        if os.geteuid() != 0:
            return process
        nobody = pwd.getpwnam("nobody")
        return {**process, "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def _answers(self) -> bool:
        try:
            psycopg.connect(self.url(), connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True

    def _administer(self, statement: Any, *names: str) -> None:
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(sql.SQL(statement).format(*map(sql.Identifier, names)))


def answers(url: str) -> bool:
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5).close()
    except OSError:
        return False
    return True


def wait_until(ready: Callable[[], bool], process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not ready():
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"{log.stem} did not start:\n{log.read_text()[-2000:]}")
        time.sleep(0.1)


def spawn(
    command: Sequence[object], log: Path, env: Mapping[str, str], **options: Any
) -> subprocess.Popen[bytes]:
    with log.open("ab") as file:
        words = list(map(str, command))
        return subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=file, stderr=file, env=env, **options)


def end(process: subprocess.Popen[bytes], patience: float = 10) -> None:
    process.terminate()
    try:
        process.wait(patience)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


@contextlib.contextmanager
def temporal_server(programs: Path, folder: Path) -> Iterator[str]:
    """Temporal's development server. It yields its address."""
    port, http, log = free_port(), free_port(), folder / "temporal.log"
    command = [programs / "temporal", "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}"]
    command += [f"--http-port={http}", "--log-level=error"]
    process = spawn(command, log, {"HOME": str(folder), "TEMPORAL_VERSION_CHECK_DISABLED": "true"})
    try:
        wait_until(lambda: answers(f"http://127.0.0.1:{http}/api/v1/namespaces/default"), process, log)
        yield f"127.0.0.1:{port}"
    finally:
        end(process)


@contextlib.contextmanager
def opensearch_server(programs: Path) -> Iterator[str]:
    """One node with no security plugin, in a temporary folder. It yields its URL."""
    home, port = programs.resolve().parent / "libexec" / "opensearch", free_port()
    with tempfile.TemporaryDirectory(prefix="lessonloop-opensearch-") as name:
        folder, user = Path(name), {}
        for part in ("bin", "lib", "modules", "agent"):  # it wants to write inside its own home
            if (home / part).exists():
                shutil.copytree(home / part, folder / part, copy_function=_link_or_copy)
        shutil.copytree(home / "config", folder / "config")
        for part in ("logs", "plugins", "data"):
            (folder / part).mkdir()
        if os.geteuid() == 0:  # which it refuses to run as
            nobody = pwd.getpwnam("nobody")
            user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (
                folder,
                *(folder / it for it in ("logs", "plugins", "data", "config")),
                *folder.glob("config/*"),
            ):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        settings = {"network.host": "127.0.0.1", "http.port": port, "transport.port": free_port()}
        settings |= {
            "discovery.type": "single-node",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        java = (programs / "java").resolve().parents[1]
        env = {
            "PATH": "/usr/bin:/bin",
            "OPENSEARCH_JAVA_HOME": str(java),
            "OPENSEARCH_JAVA_OPTS": "-Xms768m -Xmx768m",
        }
        command = [folder / "bin" / "opensearch", *(f"-E{key}={value}" for key, value in settings.items())]
        process = spawn(command, log := folder / "opensearch.log", env, cwd=folder, **user)
        try:
            url = f"http://127.0.0.1:{port}"
            wait_until(lambda: answers(f"{url}/_cluster/health?wait_for_status=yellow"), process, log)
            yield url
        finally:
            end(process)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
