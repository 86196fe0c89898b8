import threading

import pytest

from lessonloop import Case, CommandActor, Loop, Owner, SetupError, Task, Trials
from lessonloop.testing import ScriptedModel
from tests.shop import Shop

pytestmark = pytest.mark.usefixtures("location")

TASKS = [Task(f"Refund order {number}", number) for number in range(12)]


def rates(comparison):
    return {row.strategy: row.rate for row in comparison.strategies}


def test_every_strategy_meets_the_same_tasks_and_none_sees_anothers_reflections():
    def reply(prompt):
        if "You review a failed attempt" in prompt:
            return "Add the fee."
        return (
            '{"feedback": "Fine.", "score": 10}'
            if "rubric" in prompt.lower()
            else ("fee" in prompt and "right") or "wrong"
        )

    Owner().add_lessons(["Refunds include the fee."])
    loop = Loop(model=ScriptedModel(reply), evaluator=lambda task, output: output == "right")
    comparison = loop.compare(Trials(TASKS, concurrency=4))
    plain = {"one-shot": 0, "retry": 0, "feedback": 0, "refine": 0, "reflexion": 1}
    assert rates(comparison) == plain | {f"{name}+lessons": 1 for name in plain}
    assert next(row for row in comparison.strategies if row.strategy == "reflexion").mean_attempts == 2
    assert comparison.recommended.endswith("+lessons")
    assert loop.learn().candidates == []


def test_plain_retry_is_always_run_and_expected_answers_stay_hidden():
    seen = []

    def actor(attempt):
        seen.append(f"{attempt.task} {attempt.guidance}")
        return "Quito"

    comparison = Loop(actor=actor).compare(
        Trials([Case(Task("Capital of Peru?"), "Lima")]), strategies=["feedback"]
    )
    assert rates(comparison) == {"retry": 0, "feedback": 0}
    assert "too few tasks" in comparison.recommendation.lower()
    assert len(seen) == 6 and not any("lima" in text.lower() for text in seen)


def test_an_interrupted_comparison_goes_on_and_a_finished_one_starts_afresh():
    acted = []

    def actor(attempt):
        acted.append(attempt.task.data)
        if len(acted) == 5:
            raise KeyboardInterrupt

    loop = Loop(actor=actor, evaluator=lambda task, output: True)
    with pytest.raises(KeyboardInterrupt):
        loop.compare(Trials(TASKS), strategies=["retry"])
    assert loop.compare(Trials(TASKS), strategies=["retry"]).strategies[0].passed == 12
    assert acted == [0, 1, 2, 3, 4, *range(4, 12)]
    loop.compare(Trials(TASKS), strategies=["retry"])
    assert len(acted) == 25


def test_tasks_run_concurrently():
    barrier = threading.Barrier(4, timeout=20)
    loop = Loop(actor=lambda attempt: barrier.wait(), evaluator=lambda task, output: True)
    assert rates(loop.compare(Trials(TASKS, concurrency=4), strategies=["retry"])) == {"retry": 1}


def test_writes_give_their_recorded_results_and_reads_run():
    shop = Shop()
    loop = shop.loop(
        lambda a: a.call("lookup", order="A") and a.call("refund", order="A", amount=1),
        evaluator=lambda task, output: output == "refund 1",
    )
    loop.run(TASKS[0])
    [row] = loop.compare(Trials(TASKS[:2]), strategies=["retry"]).strategies
    assert (row.passed, row.unknown, len(shop.refunds), len(shop.lookups)) == (1, 1, 1, 3)


def test_a_command_actor_runs_only_in_a_test_environment():
    loop = Loop(actor=CommandActor("cat"), evaluator=lambda task, output: True)
    with pytest.raises(SetupError, match="test environment"):
        loop.compare(Trials(TASKS))
    assert rates(loop.compare(Trials(TASKS[:2], environment=True), strategies=["retry"])) == {"retry": 1}


@pytest.mark.parametrize(
    ("tasks", "strategy", "cause"),
    [
        (["a", "a"], "retry", "2 times"),
        (["a"], "retry", "Nothing checks"),
        ([Case(Task("a"), 1)], "luck", "no strategy"),
    ],
)
def test_a_bad_comparison_is_refused_before_it_runs(tasks, strategy, cause):
    with pytest.raises(SetupError, match=cause):
        Loop(actor=str).compare(Trials(tasks), strategies=[strategy])
