"""One store, with all that lives in it."""

import os

from lessonloop.core.errors import SetupError
from lessonloop.core.lesson import Lesson
from lessonloop.core.run import run_from
from lessonloop.search import Recall, embedder_from
from lessonloop.store.claims import Claims
from lessonloop.store.database import Database
from lessonloop.store.lessons import LessonStore
from lessonloop.store.log import Log
from lessonloop.store.trials import TrialStore


class Store:
    """Building one opens nothing."""

    def __init__(self, location: str | os.PathLike[str], embedder: str | None = None) -> None:
        self.database = Database(location)
        self.log = Log(self.database)
        self.claims = Claims(self.database.path)
        self.lessons = LessonStore(self.database)
        self.trials = TrialStore(self.database)
        self.search = Recall(self.lessons, embedder_from(embedder))

    def lesson_at(self, id: str, version: int) -> Lesson | None:
        """As an attempt saw it, or None if it has been erased."""
        try:
            return self.lessons.version(id, version).lesson
        except SetupError:
            return None

    def refresh_status(self, run: str) -> None:
        self.log.set_status(run, run_from(self.log.record(run)).status)
