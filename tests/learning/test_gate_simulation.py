import pytest

from benchmarks.gate_simulation import Gate, Live, exact_adoption, simulate


def test_the_gate_meets_its_targets_exactly():
    assert exact_adoption(0.5, 0.5) <= 0.05
    assert exact_adoption(0.5, 0.4) <= 0.01
    assert exact_adoption(0.5, 0.7) >= 0.85


def test_sampled_trials_agree_and_stop_early():
    rates = simulate(Gate("helps", 0.5, 0.7), 200)
    assert rates.adopted == pytest.approx(exact_adoption(0.5, 0.7), abs=0.06)
    assert rates.used < 90


def test_hiding_failures_as_unknowns_gains_a_lesson_nothing():
    assert simulate(Gate("hides", 0.5, 0.5, failures_hidden=1), 100).adopted <= 0.05


def test_live_trials_hold_with_drift_and_late_or_missing_outcomes():
    assert simulate(Live("useless", 0, 0.2, drift=0.3, runs=800), 200).adopted <= 0.05


def test_live_trials_adopt_what_helps_and_stop_what_harms():
    assert simulate(Live("helps", 0.2, 0.5, runs=2000), 30).adopted >= 0.9
    assert simulate(Live("harms", -0.2, 0.5, runs=2000), 30).rejected >= 0.9
