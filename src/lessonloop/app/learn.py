"""Works through the runs that wait to be learned from."""

from lessonloop.app.store import Store
from lessonloop.core.lesson import Draft, Lesson
from lessonloop.core.record import RunRecord
from lessonloop.learning.candidates import candidates
from lessonloop.running.session import logger


def learn(store: Store, agent: str | None, *, successes: bool = False) -> list[Lesson]:
    """The new candidates. Each run is one transaction, so an interrupted pass loses and repeats nothing."""
    new: list[Lesson] = []
    done = 0
    while True:
        with store.database.transaction():
            if (run := store.log.take_to_learn(agent)) is None:
                return new
            record = store.log.record(run)
            for draft in candidates(record, store.log.reflection, successes=successes):
                if not _echoes_a_lesson(store, record, draft):
                    lesson, is_new = store.lessons.add(draft, status="candidate", author="learn")
                    new += [lesson] * is_new
        if (done := done + 1) % 1000 == 0:
            logger.info("Read %d runs; %d candidates so far.", done, len(new))


def _echoes_a_lesson(store: Store, record: RunRecord, draft: Draft) -> bool:
    """A lesson that the run was shown is not learned again, and is no support for itself."""
    seen = {
        (item["id"], item["version"])
        for attempt in record.attempts.values()
        for item in attempt.started.lessons
    }
    lessons = filter(None, (store.lesson_at(*version) for version in seen))
    return any(_words(lesson.text) in _words(draft.text) for lesson in lessons if lesson.kind == draft.kind)


def _words(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".")
