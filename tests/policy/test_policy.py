import re
import subprocess
import sys
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from lessonloop.core.decision import OUTCOMES, Decision
from lessonloop.policy.policy import Facts, Policy

PAGE = (Path(__file__).parents[2] / "docs" / "policy.md").read_text(encoding="utf-8")
FIRST, AGENTS, LOOK_UP, THREE, BOOKING = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)


def outcome(text, *args, own=False, **facts):
    return Policy.parse(text).decide(Facts(*args, **facts), own=own).outcome


def test_the_first_example():
    Path("policy.toml").write_text(FIRST, encoding="utf-16", newline="\r\n")
    policy = Policy.load("policy.toml")
    assert (policy.path, policy.hash) == (Path.cwd() / "policy.toml", Policy.parse(FIRST).hash)
    assert policy.hash != Policy.parse(FIRST.replace("100", "101")).hash
    assert policy.decide(Facts("refund", {"amount": 20})) == Decision("allow", "tools.refund")
    assert policy.decide(Facts("refund", {"amount": 101})) == Decision(
        "ask", "large-refund", "A refund over 100 needs a second look."
    )
    assert [policy.may_use(tool, "a") for tool in ("refund", "delete")] == [True, False]
    assert [policy.effect(tool, "a") for tool in ("refund", "lookup")] == ["irreversible", None]
    assert [policy.sensitive(tool, "a") for tool in ("refund", "lookup")] == [True, False]


def test_the_agents_example():
    assert [outcome(AGENTS, "refund", agent=agent) for agent in ("triage", "other")] == ["deny", "allow"]
    assert outcome(AGENTS, "lookup", {"order": "A7"}, "triage") == "allow"
    assert outcome(AGENTS, "lookup", {"order": "staff-1"}, "triage") == "deny"


def test_the_recipe_look_the_order_up_first():
    def after(order, ok):
        history = [{"tool": "lookup", "args": {"order": order}, "result": None, "ok": ok, "attempt": 1}]
        return outcome('default = "allow"\n' + LOOK_UP, "refund", {"order": "A7"}, history=history)

    assert [after("A7", True), after("B2", True), after("A7", None)] == ["allow", "deny", "deny"]


def test_the_recipe_at_most_three_refunds():
    counts = [{}, {"refund": 2}, {"refund": 3}]
    outcomes = [outcome('default = "allow"\n' + THREE, "refund", count=count) for count in counts]
    assert outcomes == ["allow", "allow", "deny"]


def test_the_recipe_not_if_non_refundable():
    def after(booking, refundable):
        call = {"args": {"booking": booking}, "ok": True, "result": {"refundable": refundable}}
        last = {"get_booking": call} if booking else {}
        return outcome('default = "allow"\n' + BOOKING, "cancel", {"booking": "X"}, last=last)

    assert after("X", True) == "allow"
    assert [after("X", False), after("Y", True), after(None, True)] == ["deny"] * 3


def test_with_no_file_the_tools_are_the_whole_scope():
    policy = Policy.for_tools({"a": None, "b": "irreversible"})
    assert [policy.decide(Facts(tool)).outcome for tool in "abc"] == ["allow", "ask", "deny"]


def test_only_settings_that_name_it_apply_to_an_own_step():
    rule = '[[rules]]\nname = "r"\ndecision = "deny"\n'
    texts = [rule, rule + 'tool = "actor"', '[tools.actor]\ndecision = "ask"']
    assert [outcome(text, "actor", own=True) for text in texts] == ["allow", "deny", "ask"]
    assert not Policy.parse('default = "allow"\n' + rule).may_use("a", "a")


def test_a_policy_with_no_rules_loads_neither_cel_nor_asyncio():
    code = "import sys, lessonloop.policy.policy as p; p.Policy.parse('').decide(p.Facts('a'))"
    code += "; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"asyncio", "cel_expr_python"} & set(loaded.split())


DECISIONS = st.sampled_from(["allow", "ask", "deny"])
WHEN = st.sampled_from(["true", "false", "args.n > 1", "args.n == 0", "args.other > 1", "count.a > 0"])
CALLS = st.builds(Facts, st.sampled_from("abc"), st.fixed_dictionaries({"n": st.sampled_from([0, 2, "2"])}))


@st.composite
def tables(draw, prefix=""):
    tools = draw(st.dictionaries(st.sampled_from("ab"), DECISIONS))
    scope = st.sampled_from(["", "tool = 'a'"])
    rules = draw(st.lists(st.tuples(WHEN, st.sampled_from(["ask", "deny"]), scope), max_size=3))
    return [f"[{prefix}tools.{name}]\ndecision = '{decision}'\n" for name, decision in tools.items()] + [
        f"[[{prefix}rules]]\nname = '{prefix}{number}'\nwhen = '{when}'\ndecision = '{decision}'\n{tool}\n"
        for number, (when, decision, tool) in enumerate(rules)
    ]


@given(tables(), CALLS, st.data())
def test_order_never_matters(blocks, facts, data):
    orders = (blocks, data.draw(st.permutations(blocks)))
    one, other = (Policy.parse("default = 'allow'\n" + "".join(order)) for order in orders)
    assert (one.decide(facts), one.hash) == (other.decide(facts), other.hash)


@given(DECISIONS, tables(), DECISIONS, tables("agents.default."), CALLS)
def test_agents_only_tighten(default, blocks, agents_default, agents_blocks, facts):
    top = f"default = '{default}'\n" + "".join(blocks)
    both = f"{top}[agents.default]\ndefault = '{agents_default}'\n" + "".join(agents_blocks)
    before, after = (OUTCOMES.index(Policy.parse(text).decide(facts).outcome) for text in (top, both))
    assert after >= before
