from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lessonloop.core.errors import SetupError
from lessonloop.policy.policy import Policy, check

RULE = '[[rules]]\nname = "r"\ndecision = "ask"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('defualt = "allow"', "line 1: `defualt` is not a setting. Did you mean `default`?"),
        ('[tools.a]\n\ndecision = "Allow"', "line 3: `tools.a.decision` is one of allow, ask, deny"),
        ('[tools."a.b"]\nsensitive = "yes"', "line 2: `tools.a.b.sensitive` must be true or false"),
        ('[tools]\na = "allow"', "line 2: `tools.a` must be a table"),
        ("[rules]", "Start each rule with `[[rules]]`"),
        ("[agents.a.agents.b]", "line 1: `agents.a.agents` is not a setting"),
        (RULE.replace("ask", "allow"), 'line 3: rule "r": a rule asks or denies'),
        ('[[rules]]\nname = "r"', 'line 1: rule "r" needs a `decision`'),
        (RULE + 'reason = """\n[[rules]]\n"""\n' + RULE, 'line 8: rule "r" has the name of another'),
        (RULE + 'tool = "delete_*"', "line 4: 'delete_*' is not one tool's exact name"),
        (RULE + 'when = "arg.a > 1"', "`arg` is not a variable or function. Did you mean `args`?"),
        (RULE + 'when = "args.a >"', 'line 4: rule "r": `when` is not valid CEL'),
        (RULE + 'when = ""', "`when` is not valid CEL"),
        (RULE + 'when = "count.a"', "must be true or false, and this gives int"),
        (RULE + 'when = "has(last.a.reslt)"', "Did you mean `result`?"),
        ("\ndefault = allow", "line 2: this is not valid TOML"),
        pytest.param("a." * 100_000 + "a = 1", "nested at most 16 deep", id="dots"),
        pytest.param("a = " + "[" * 100_000, "nested at most 16 deep", id="brackets"),
        pytest.param("#" * 1_000_001, "at most 1,000,000 bytes", id="size"),
        pytest.param(RULE * 1001, "at most 1,000 rules", id="rules"),
    ],
)
def test_a_mistake_is_an_error_with_its_line_and_cause(text, message):
    with pytest.raises(SetupError) as raised:
        Policy.parse(text)
    assert message in str(raised.value)


def test_check_lists_every_problem():
    Path("p.toml").write_text("x = 1\n[tools.refnud]\neffect = 1\n" + RULE + "wen = ''", encoding="utf-16")
    assert [problem.line for problem in check("p.toml", {"refund": None})] == [1, 2, 3, 7]
    assert str(check("no.toml")[0]) == "no.toml: the policy cannot be read: No such file or directory."


def test_names_are_checked_against_the_real_tools():
    policy = Policy.parse(RULE + 'tool = "refund"\nwhen = "args.amout > 1 && count.lookp > 0"\n[tools.email]')
    assert list(map(str, policy.problems({"refund": ["order", "amount"], "lookup": []}))) == [
        'policy.toml, line 5: rule "r": `args.amout` is not an argument of refund. '
        "Did you mean `args.amount`?",
        'policy.toml, line 5: rule "r": `lookp` is not a tool. Did you mean `lookup`?',
    ]
    assert policy.problems({"refund": None}) == []


PIECES = [RULE, "[tools.a]", "[agents.a]", "[[agents.a.rules]]", "rules = [1, {}]", "tools = 1", "[[a.b]]"]
VALUES = st.sampled_from(["1", "'ask'", "[\n'#', # ]\n]", "{a.b = 1}", "'''\n''''", '"\\""', "2020-01-01"])
KEYS = st.sampled_from(["default", "when", "name", "decision", "tool", "agents", "'é.['"])
LINES = st.sampled_from(PIECES) | st.builds("{} = {}".format, KEYS, VALUES) | st.text(max_size=3)


@given(st.lists(LINES, max_size=5))
def test_any_text_gives_a_policy_or_problems_with_lines(lines):
    try:
        assert len(Policy.parse("\n".join(lines)).hash) == 64
    except SetupError as error:
        assert all(line.startswith("policy.toml, line ") for line in str(error).split("\n"))
