import pytest
from hypothesis import given
from hypothesis import strategies as st

from lessonloop.learning.betting import weigh

WIN, LOSS, TIE = (True, False), (False, True), (True, True)
RESULTS = st.sampled_from([True, False, None])


def test_six_straight_wins_adopt_and_five_do_not():
    assert weigh([WIN] * 5).decision == "continue"
    evidence = weigh([WIN] * 6)
    assert evidence.decision == "adopt"
    assert evidence.wealth == pytest.approx(0.72 * 7.529536 + 0.28 * 54.980371)


def test_the_first_clear_answer_stands_whatever_follows():
    evidence = weigh([TIE, *[WIN] * 6, *[LOSS] * 50])
    assert evidence.summary == "It helps: of 7 pairs, better with the lesson in 6, worse in 0, the same in 1."
    assert weigh([LOSS] * 6 + [WIN] * 100).decision == "reject"


@pytest.mark.parametrize("without", [True, False])
def test_an_unknown_on_the_lessons_side_costs_a_loss_and_never_rejects(without):
    assert weigh([WIN, (None, without)]).wealth == weigh([WIN, LOSS]).wealth
    assert weigh([(None, without)] * 150).decision == "not enough evidence"


@pytest.mark.parametrize("pair", [(True, None), (False, None), (None, None)])
def test_other_unknowns_are_never_wins(pair):
    evidence = weigh([pair] * 20)
    assert (evidence.wins, evidence.unknown, evidence.wealth) == (0, 20, 1.0)


def test_it_stops_once_adoption_is_out_of_reach():
    assert weigh([TIE] * 150).pairs == 145
    assert weigh([], remaining=5).decision == "not enough evidence"
    assert weigh([WIN], remaining=5).decision == "continue"
    assert weigh([TIE], remaining=5).decision == "not enough evidence"
    assert weigh([WIN] * 6, most=5).decision == "not enough evidence"
    assert weigh([], most=10**6).decision == "continue"


@given(st.lists(st.tuples(RESULTS, RESULTS), max_size=30))
def test_the_bet_is_fair_which_gives_the_five_percent_bound(pairs):
    now = weigh(pairs)
    assert now.wins + now.losses + now.ties + now.unknown == now.pairs
    assert (weigh([*pairs, WIN]).wealth + weigh([*pairs, LOSS]).wealth) / 2 == pytest.approx(now.wealth)
