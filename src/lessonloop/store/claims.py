"""Lets one holder at a time advance a run.

A claim is a lock of the operating system, so a killed process gives it up at once and a slow one
never loses it.
"""

import contextlib
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from lessonloop.core.errors import StoreError

if TYPE_CHECKING:
    from filelock import BaseFileLock


class Claims:
    def __init__(self, store: Path | None) -> None:
        self._folder = store and store.resolve().with_name(store.resolve().name + "-locks")
        self._held: dict[str, BaseFileLock | None] = {}
        self._changing = threading.Lock()

    def claim(self, run: str) -> bool:
        from filelock import FileLock, Timeout

        with self._changing:
            if run in self._held:
                return False
            lock = None
            if self._folder:
                lock = FileLock(self._folder / run, thread_local=False, blocking=False)
                try:
                    lock.acquire()
                except Timeout:
                    return False
                except OSError as error:
                    raise StoreError(f"Run {run} cannot be locked in {self._folder}: {error}.") from error
            self._held[run] = lock
            return True

    def release(self, run: str) -> None:
        with self._changing:
            if lock := self._held.pop(run, None):
                # Removed while held: filelock notices a file that was unlinked under a waiter.
                with contextlib.suppress(OSError):
                    Path(lock.lock_file).unlink()
                lock.release()
