"""Lets one holder at a time advance a run.

A claim is a lock of the operating system, so a killed process gives it up at once and a slow one
never loses it. A killed holder leaves an empty file, which goes when its run is resumed or forgotten.
"""

import contextlib
import os
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from lessonloop.core.errors import StoreError
from lessonloop.store.database import Database

if TYPE_CHECKING:
    from filelock import BaseFileLock


@dataclass
class _Held:
    locks: "dict[str, BaseFileLock | None]" = field(default_factory=dict)
    changing: threading.Lock = field(default_factory=threading.Lock)


class Claims:
    def __init__(self, store: Path | None) -> None:
        self._folder = store and store.resolve().with_name(store.resolve().name + "-locks")
        self._by_process: dict[int, _Held] = {}

    def claim(self, run: str) -> bool:
        held = self._held()
        with held.changing:
            if run in held.locks:
                return False
            lock = _lock(self._folder, run) if self._folder else None
            if self._folder and lock is None:
                return False
            held.locks[run] = lock
            return True

    def release(self, run: str) -> None:
        held = self._held()
        with held.changing:
            if lock := held.locks.pop(run, None):
                # Only the holder may remove the file, and only before it lets go. A rival that had
                # already opened it then locks a file with no name, which filelock counts as a failure.
                with contextlib.suppress(OSError):
                    Path(lock.lock_file).unlink()
                lock.release()

    def is_claimed(self, run: str) -> bool:
        """By anyone. Clears away the file of a killed holder."""
        if self._folder and not (self._folder / run).exists():
            return run in self._held().locks
        if not self.claim(run):
            return True
        self.release(run)
        return False

    def _held(self) -> _Held:
        # A forked child starts with none, or its `release` would remove the file under its parent.
        # filelock closes the descriptors that the child inherits.
        return self._by_process.setdefault(os.getpid(), _Held())


def claims_for(database: Database) -> Claims:
    return Claims(database.path)


def _lock(folder: Path, run: str) -> "BaseFileLock | None":
    from filelock import FileLock, Timeout

    # The soft fallback is a marker file, which would outlive a killed holder.
    lock = FileLock(folder / run, thread_local=False, blocking=False, fallback_to_soft=False)
    try:
        lock.acquire()
    except Timeout:
        return None
    except OSError as error:
        raise StoreError(f"Run {run} cannot be locked in {folder}: {error}.") from error
    return lock
