import subprocess
import sys

import pytest

from lessonloop.core.errors import SetupError
from lessonloop.core.lesson import Draft, Origin, example_text
from lessonloop.core.task import Scope
from lessonloop.store.database import open_database
from lessonloop.store.lessons import LessonStore

IN_A_FILE = pytest.mark.parametrize("location", ["sqlite"], indirect=True)


@pytest.fixture
def store(location):
    database = open_database(location)
    yield LessonStore(database)
    database.close()


def add(store, text, status="active", **fields):
    return store.add(Draft("rule", text, **fields), status=status, author="owner")[0]


def file_bytes(store):
    store.database.execute("VACUUM")
    store.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return b"".join(path.read_bytes() for path in store.database.path.parent.glob("runs.db*"))


def test_the_same_words_are_one_lesson_with_both_origins(store):
    first = add(store, "Use tabs.", "candidate", origins=(Origin("r1", 3),))
    again, new = store.add(
        Draft("rule", " use  TABS", origins=(Origin("r2", 5),)), status="candidate", author="m"
    )
    assert (new, again.id, again.text) == (False, first.id, "Use tabs.")
    assert again.origins == (Origin("r1", 3), Origin("r2", 5))
    assert add(store, "Do not use tabs.").id != first.id
    assert add(store, "Use tabs.", scope=Scope(user="u1")).id != first.id


def test_processes_adding_at_once_make_one_lesson(store, location):
    assert store.list() == []
    program = """
import sys
from lessonloop.core.lesson import Draft, Origin
from lessonloop.store.database import open_database
from lessonloop.store.lessons import LessonStore
store = LessonStore(open_database(sys.argv[1]))
print(flush=True)
sys.stdin.read()
for n in range(10):
    store.add(Draft("rule", f"Rule {n}", origins=(Origin(sys.argv[2], 1),)), status="candidate", author="m")
"""
    command = [sys.executable, "-c", program, location]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, "a"], **pipes) as a, subprocess.Popen([*command, "b"], **pipes) as b:
        a.stdout.readline(), b.stdout.readline()
        a.stdin.close(), b.stdin.close()
    assert [lesson.origins for lesson in store.list()] == [(Origin("a", 1), Origin("b", 1))] * 10


@pytest.mark.parametrize("status", ["rejected", "retired"])
def test_only_the_owners_word_revives_a_lesson(store, status):
    add(store, "Use tabs", status)
    assert add(store, "Use tabs", "candidate").status == status
    revived = add(store, "Use tabs", "active")
    assert (revived.status, revived.version) == ("active", 2)


@pytest.mark.parametrize("text", ["", " \n", "x" * 20_001], ids=["empty", "blank", "long"])
def test_one_bad_draft_stores_none_of_its_batch(store, text):
    with pytest.raises(SetupError):
        store.add_many([Draft("rule", "Fine"), Draft("rule", text)], status="active", author="o")
    assert store.list() == []


@IN_A_FILE
def test_secrets_are_not_stored(store):
    secret = "ghp_" + "a1B2c3" * 6
    said = f"send {secret}"
    lesson, _ = store.add(
        Draft("example", said, task=said, answer=said, wrong=said), status="active", author="o", reason=said
    )
    store.revise(lesson.id, author="o", reason=said, text=f"{said} twice", evidence={"note": said})
    assert b"a1b2c3a1b2c3" not in file_bytes(store).lower()


def test_an_id_may_be_shortened_while_it_stays_unique(store):
    added = store.add_many([Draft("rule", f"Rule {n}") for n in range(17)], status="active", author="o")
    assert store.get(added[0][0].id[:12]) == added[0][0]
    starts = [lesson.id[0] for lesson, _ in added]
    with pytest.raises(SetupError, match="More than one"):
        store.get(max(starts, key=starts.count))
    for id in ("", "%", "nothing"):
        with pytest.raises(SetupError, match="no lesson"):
            store.get(id)


def test_lists_are_filtered_and_newest_first(store):
    a, b, c = add(store, "A"), add(store, "B", "candidate"), add(store, "C", scope=Scope("t", "x"))
    assert store.list() == [c, b, a]
    assert store.list(limit=2) == [c, b]
    assert store.list(tenant="default", status="active") == [a]
    assert store.list(agent="x") == [c]


def test_every_change_and_only_a_change_is_a_version(store):
    id = add(store, "Use tabs", "candidate").id
    store.revise(id, author="gate", reason="It helped", status="active", evidence={"wins": 9})
    store.revise(id, author="ann", status="active", text="Use tabs")
    store.revise(id, author="ann", text="Use spaces")
    assert [(v.number, v.author, v.lesson.status, v.lesson.text) for v in store.history(id)] == [
        (1, "owner", "candidate", "Use tabs"),
        (2, "gate", "active", "Use tabs"),
        (3, "ann", "active", "Use spaces"),
    ]
    assert (store.version(id, 2).reason, store.version(id, 2).evidence) == ("It helped", {"wins": 9})
    with pytest.raises(SetupError, match="no version 0"):
        store.version(id, 0)


def test_an_edit_cannot_duplicate_another_lesson(store):
    first, second = add(store, "Use tabs"), add(store, "Use spaces")
    with pytest.raises(SetupError, match=first.id):
        store.revise(second.id, author="o", text="use tabs.")


def test_editing_an_example_keeps_its_parts_in_step(store):
    draft = Draft("example", example_text("2+2", "5"), task="2+2", answer="5")
    lesson, _ = store.add(draft, status="active", author="o")
    edited = store.revise(lesson.id, author="o", text=example_text("2+3", "five"))
    assert (edited.task, edited.answer) == ("2+3", "five")


@pytest.mark.parametrize("scope", [{"runs": ["r2"]}, {"tenant": "wombatco"}])
@IN_A_FILE
def test_erased_lessons_leave_no_bytes(store, scope):
    kept = add(store, "Keep aardvark", origins=(Origin("r3", 1),))
    gone = add(store, "Feed quokka", scope=Scope("wombatco"), origins=(Origin("r1", 1), Origin("r2", 1)))
    gone = store.revise(gone.id, author="o", reason="numbat", text="Feed zyzzyva")
    store.index.put_vectors("model", [(gone, b"VECTORBYTES")])
    traces = [b"uokka", b"yzzyva", b"numbat", b"wombatco", b"VECTORBYTES", gone.id.encode()]
    assert all(trace in file_bytes(store) for trace in traces)
    assert store.erase(**scope) == 1
    assert [trace for trace in traces if trace in file_bytes(store)] == []
    assert store.list() == [kept]
    assert store.index.numbers_with("aardvark", "default", "default") == [1]


def test_erasing_needs_a_scope_and_joins_the_callers_transaction(store):
    lesson = add(store, "Use tabs")
    with pytest.raises(SetupError, match="needs a scope"):
        store.erase()
    with pytest.raises(KeyError), store.database.transaction():
        assert store.erase(tenant="default") == 1
        raise KeyError
    assert store.list() == [lesson]
