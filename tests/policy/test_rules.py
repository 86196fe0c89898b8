import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lessonloop.policy.policy import Facts, Policy


def denying(*conditions):
    rules = (
        f'[[rules]]\nname = "r{number}"\ndecision = "deny"\nwhen = {json.dumps(when)}\n'
        for number, when in enumerate(conditions)
    )
    return Policy.parse('default = "allow"\n' + "".join(rules))


@pytest.mark.parametrize(
    ("when", "value", "outcome"),
    [
        *[("args.a > 100", value, "deny") for value in (101, 100.5, 2**63, 10**400)],
        *[("args.a > 100", value, "allow") for value in (100, 100.0, -(10**400))],
        *[("args.a > 100", value, "ask") for value in ("500", True, None, [500], float("nan"))],
        ("double(args.a) > 100", 101, "deny"),
        ("args.a == 500", 500.0, "deny"),
        ("args.a == 500", "500", "ask"),
        ("true == args.a", "true", "ask"),
        ("args.a", "yes", "ask"),
        ("args.a.contains('rm')", "ls\0rm", "deny"),
        ("args.a != 'safe'", "safe\0not", "deny"),
        ("args.a == '/etc'", "/etc\0", "ask"),
        ("args.a.lowerAscii().contains('x')", "\ud800X", "deny"),
        ("has(args.a)", None, "deny"),
        ("'b' in args.a", {"b": 1}, "deny"),
        ("'b' in args.a", ["b"], "deny"),
        ("size(args) == 1 && args['a'].b[0] == 1", {"b": [1]}, "deny"),
        ("// it's args.x\n .args . a > 1", 2, "deny"),
        ("r'\\d' != '//' && has(args.a) && '' == ''", 1, "deny"),
        ("args[args.a] == 'a'", "a", "deny"),
        ("[{'x': 1}].exists(count, count.x == 1)", 0, "deny"),
        ("user == null", 0, "deny"),
    ],
)
def test_no_value_slips_past_a_rule(when, value, outcome):
    assert denying(when).decide(Facts("t", {"a": value})).outcome == outcome


def test_a_broken_rule_gives_its_cause_and_never_weakens_a_deny():
    policy = denying("args.amount > 100", "args.order == 'A7'")
    assert "`args.amount` is missing" in policy.decide(Facts("t", {"order": "B2"})).reason
    assert "`args.amount` is text" in policy.decide(Facts("t", {"order": "B2", "amount": "500"})).reason
    deep = []
    for _ in range(5000):
        deep = [deep]
    for amount in ("500", deep, object(), {"\0": 2**99}):
        decision = policy.decide(Facts("t", {"order": "A7", "amount": amount}))
        assert (decision.outcome, decision.rule) == ("deny", "r1")


@pytest.mark.parametrize(
    "when",
    ["count.t > 0", "count['t'] > 0.5", "count[tool] > 0", "has(count.t)", "'t' in count", "has(last.t)"],
)
def test_a_tool_not_yet_called_counts_zero_and_is_absent(when):
    policy = denying(when, "count.t > 9")
    assert policy.decide(Facts("t")).outcome == "allow"
    assert policy.decide(Facts("t", count={"t": 1}, last={"t": {"ok": True}})).outcome == "deny"


def test_what_no_rule_reads_is_never_touched():
    touched = []

    class Big:
        def tolist(self):
            touched.append(self)
            return []

    last = {"t": {"ok": True, "result": Big()}}
    facts = Facts("t", {"a": 1, "b": Big()}, task={"text": "", "data": Big()}, history=[Big()], last=last)
    policy = denying("has(last.t) && last.t.ok && args.a == 1 && task.text == ''")
    assert (policy.decide(facts).outcome, touched) == ("deny", [])
    assert (denying("size(history) == 1").decide(facts).outcome, len(touched)) == ("deny", 1)


OVER_100 = denying("args.a > 100")
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)


@given(st.recursive(SCALARS | st.text(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner)))
def test_only_a_number_within_the_limit_is_allowed(value):
    expected = "ask" if type(value) not in (int, float) else "deny" if value > 100 else "allow"
    assert OVER_100.decide(Facts("t", {"a": value})).outcome == expected


def test_threads_share_a_policy():
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(lambda a: OVER_100.decide(Facts("t", {"a": a})).outcome, range(400)))
    assert outcomes == ["allow"] * 101 + ["deny"] * 299
