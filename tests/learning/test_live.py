import pytest
from hypothesis import given
from hypothesis import strategies as st

from lessonloop.core.errors import SetupError
from lessonloop.learning.live import on_trial_side, weigh_live


def side(lesson, share):
    return {run for run in range(2000) if on_trial_side(lesson, str(run), share)}


def test_sides_keep_the_share_and_differ_between_lessons():
    chosen = side("a", 0.2)
    assert 350 < len(chosen) < 450
    assert 50 < len(chosen & side("b", 0.2)) < 110
    assert chosen == side("a", 0.2)
    assert (len(side("a", 0)), len(side("a", 1))) == (0, 2000)


def test_a_helpful_lesson_is_adopted_and_a_harmful_one_stopped_whatever_follows():
    helps, harms = [(True, True), (False, False)], [(True, False), (False, True)]
    assert weigh_live(helps * 10 + harms * 100, 0.5).decision == "adopt"
    stopped = weigh_live(harms * 10 + helps * 100, 0.5)
    assert (stopped.decision, stopped.with_rate, stopped.without_rate) == ("reject", 0, 1)
    assert stopped.more_outcomes == 0


def test_it_says_how_many_more_outcomes_it_needs():
    # ln 20 / (0.25 * 0.1 ** 2 / 0.5), and with 0.09 in place of 0.25
    assert (weigh_live([], 0.5).more_outcomes, weigh_live([], 0.1).more_outcomes) == (600, 1665)
    assert weigh_live([], 0.5).with_rate is None
    assert "1 of 2 runs passed with the lesson" in weigh_live([(True, True), (True, False)], 0.5).summary


@pytest.mark.parametrize("share", [0, 1, 20, float("nan")])
def test_a_share_that_leaves_a_side_empty_is_refused(share):
    with pytest.raises(SetupError, match="between 0 and 1"):
        weigh_live([], share)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), max_size=40), st.floats(0.01, 0.99), st.booleans())
def test_the_bet_is_fair_whatever_the_next_outcome(past, share, passed):
    seen, unseen = (weigh_live([*past, (saw, passed)], share).wealth for saw in (True, False))
    assert min(seen, unseen) > 0
    assert share * seen + (1 - share) * unseen == pytest.approx(weigh_live(past, share).wealth)
