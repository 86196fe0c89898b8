"""Prepares a job for the sandbox, and reads what came of it."""

import contextlib
import dataclasses
import json
import os
import platform
import secrets
import tempfile
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from lessonloop.core.errors import Fault, SetupError
from lessonloop.core.values import JsonObject
from lessonloop.sandbox import bubblewrap
from lessonloop.sandbox.suite import Statement, Suite
from lessonloop.sandbox.syscalls import seccomp_filter

_BYTES_PER_RESULT = 12_000


@dataclass(frozen=True)
class Limits:
    """For the code and all of its tests together."""

    seconds: float = 10
    memory_mb: int = 512
    disk_mb: int = 32
    output_bytes: int = 1_000_000

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            kind = "number" if name == "seconds" else "whole number"
            if not isinstance(value, int | float if name == "seconds" else int) or not value > 0:
                raise SetupError(f"The sandbox's limit `{name}` must be a {kind} above 0, not {value!r}.")


@dataclass(frozen=True)
class Failure:
    """`cause` completes "The code ...". `test` and `detail` may give the tests away."""

    cause: str
    test: str = ""  # empty if the code failed by itself
    detail: str = ""
    in_setup: bool = False
    missing_module: bool = False


@dataclass(frozen=True)
class Report:
    passed: int
    failures: tuple[Failure, ...]


class _Ended(Protocol):
    @property
    def code(self) -> int | None: ...
    @property
    def stdout(self) -> str: ...
    @property
    def stderr(self) -> str: ...


class Sandbox:
    """`run_command` is the one in `clients.shell`, which the layers keep this package from importing."""

    def __init__(
        self, run_command: Callable[..., Awaitable[_Ended]], limits: Limits, *, unsandboxed: bool = False
    ) -> None:
        self._run_command, self._limits = run_command, limits
        self._child = Path(__file__).with_name("child.py").read_text(encoding="utf-8")
        self._walls: list[str] = []
        self._filter = b""
        try:
            self._walls = bubblewrap.walls(bubblewrap.find(), limits.disk_mb)
            # The kernel does not count root's threads, so root gets none.
            self._filter = seccomp_filter(platform.machine(), threads=os.getuid() != 0)
        except OSError as error:
            if not unsandboxed:
                raise SetupError(
                    f"Model-written code needs a sandbox, and {error}. Install bubblewrap with "
                    "`apt install bubblewrap` or `conda install -c conda-forge bubblewrap`; it needs user "
                    "namespaces. To run the code with your own rights instead, pass unsandboxed=True."
                ) from error

    async def run(self, code: str, suite: Suite) -> Report:
        """Raises Fault if the sandbox did not start."""
        token = secrets.token_hex(16)
        job = dataclasses.asdict(self._limits) | {
            "code": code,
            "statements": [(statement.source, statement.is_test) for statement in suite.statements],
            "token": token,
            "filter": self._filter.hex(),
            "libraries": bubblewrap.PACKAGES,
        }
        with tempfile.TemporaryDirectory(prefix="lessonloop-", ignore_cleanup_errors=True) as folder:
            ended = await self._run_command(
                [*self._walls, *bubblewrap.PYTHON, "-c", self._child],
                stdin=json.dumps(job),
                cwd=Path(folder),
                env=bubblewrap.ENVIRONMENT,
                seconds=self._limits.seconds,
                max_output=self._limits.output_bytes + _BYTES_PER_RESULT * len(suite.statements),
            )
        records = _records(ended.stdout, token)
        if not records:
            raise Fault(f"The sandbox did not start: {ended.stderr.strip()[-300:] or 'it ran out of time'}")
        report = self._report(suite, records[1:], ended)
        if len(ended.stderr.encode()) <= self._limits.output_bytes:
            return report
        flood = Failure(f"printed more than the output limit of {self._limits.output_bytes} bytes")
        return Report(0, (flood, *report.failures))

    def _report(self, suite: Suite, records: list[JsonObject], ended: _Ended) -> Report:
        passed, failures = 0, []
        for index, statement in enumerate((Statement("", "", False), *suite.statements)):
            if index == len(records):
                failures.append(Failure(self._why_it_stopped(ended), statement.label))
                break
            if not (record := records[index]):
                passed += statement.is_test
                continue
            cause, detail = str(record.get("cause")), str(record.get("detail"))
            in_setup = index > 0 and not statement.is_test
            failures.append(Failure(cause, statement.label, detail, in_setup, bool(record.get("missing"))))
            if not statement.is_test:
                break
        return Report(passed, tuple(failures))

    def _why_it_stopped(self, ended: _Ended) -> str:
        if ended.code is None:
            return f"went over the time limit of {self._limits.seconds:g} s"
        if ended.code < 0 or ended.code > 128:
            return f"crashed with signal {abs(ended.code) % 128}"
        return "exited before the tests finished"


def _records(stdout: str, token: str) -> list[JsonObject]:
    records = []
    for line in stdout.split("\n"):
        if line.startswith(token + "{"):
            with contextlib.suppress(ValueError, RecursionError):
                records.append(json.loads(line.removeprefix(token)))
    return records
