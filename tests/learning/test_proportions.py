import pytest
from scipy.stats import binomtest

from lessonloop.learning.proportions import holm, sign_test, wilson


@pytest.mark.parametrize(("passed", "n"), [(0, 1), (1, 1), (0, 20), (5, 10), (7, 30), (59, 60), (950, 2000)])
def test_intervals_and_p_values_agree_with_scipy(passed, n):
    reference = binomtest(passed, n)
    assert wilson(passed, n) == pytest.approx(tuple(reference.proportion_ci(method="wilson")))
    assert sign_test(passed, n - passed) == pytest.approx(reference.pvalue)


def test_no_results_say_nothing():
    assert (wilson(0, 0), sign_test(0, 0)) == ((0, 1), 1)


def test_holms_correction_keeps_the_order():
    corrected = holm({"a": 0.04, "b": 0.01, "c": 0.03, "d": 0.9})
    assert corrected == pytest.approx({"b": 0.04, "c": 0.09, "a": 0.09, "d": 0.9})
