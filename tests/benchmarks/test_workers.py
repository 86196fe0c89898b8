import pytest

from benchmarks import refund_agent, workers
from lessonloop import Loop


@pytest.mark.slow
def test_kills_pauses_and_a_database_crash_repeat_no_effect_and_lose_no_event(programs):
    tally = workers.under_faults(programs, runs=120, faults=4)
    assert {name: tally[name] for name in workers.MUST_BE_ZERO if tally[name]} == {}
    assert (tally["kills"], tally["pauses"], tally["database crashes"]) == (2, 1, 1)
    assert tally["passed"] + tally["cut off after an intent"] == 120


@pytest.mark.slow
def test_the_throughput_benchmark_carries_its_runs_on_one_worker_and_on_four(programs):
    assert [count for count, rate in workers.throughput(programs, slots=1, rounds=1).items() if rate] == [
        1,
        4,
    ]


def test_the_count_notices_a_repeated_effect_a_lost_event_and_a_missing_effect(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHMARK_FOLDER", str(tmp_path))
    loop = Loop(actor=lambda attempt: "done", evaluator=lambda task, output: True)
    ids = [loop.run(f"Refund order {number}").id for number in range(2)]
    refund_agent.refund("0"), refund_agent.refund("0")
    (tmp_path / "acknowledged").write_text(f"{ids[0]} 99 0.0\n")
    tally = workers.count(loop, ids, tmp_path)
    assert (tally["repeated effects"], tally["lost events"], tally["passed with no effect"]) == (1, 1, 1)
