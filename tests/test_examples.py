import runpy
from pathlib import Path

from lessonloop import Models, Owner
from lessonloop.testing import ScriptedModel, call


def main_of(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))["main"]


def test_the_coding_assistant_fixes_the_function_after_a_reflection(sandbox):
    first = "def average(numbers):\n    return sum(numbers) / len(numbers)"
    model = ScriptedModel(first, "Next time, handle an empty list.", f"{first} if numbers else 0")
    run = main_of("fix_tests")(model)
    assert (run.status, len(run.attempts)) == ("passed", 2) and "empty list" in model.prompts[-1]


def test_the_support_agent_asks_only_about_the_large_refund(monkeypatch, capsys):
    asked = []
    monkeypatch.setattr("builtins.input", lambda question: asked.append(question) or "y")
    refunds = call("refund", order="A7", amount=20), call("refund", order="B2", amount=450)
    main_of("support_refunds")(ScriptedModel(*refunds))
    assert len(asked) == 1 and "450" in asked[0]
    assert "Paid: {'A7': 20, 'B2': 450}" in capsys.readouterr().out


def test_the_contract_summary_is_revised_until_it_has_the_figures():
    good = "It costs 900 a month and renews unless you give 60 days' notice. Liability is 5,000."
    judge = ScriptedModel('{"passed": true, "score": 1, "feedback": "Plain."}')
    run = main_of("contract_summary")(Models(ScriptedModel("They host your site.", good), judge=judge))
    assert (run.output, len(judge.prompts)) == (good, 1)


def test_a_reviewers_words_reach_the_next_grant_application():
    first = main_of("grant_feedback")(ScriptedModel("We need laptops."))
    model = ScriptedModel("14 of 30 found work.")
    main_of("grant_feedback")(model, review=(first.id, "Lead with the pilot's result."))
    assert "Lead with the pilot's result." in model.prompts[0]


def test_the_research_plan_is_revised_before_any_tool_runs(capsys):
    plans = "1. Read the survey.", "1. Read the survey.\n2. Read the experiment."
    run = main_of("research_plan")(ScriptedModel(*plans, call("read", source="experiment"), "No."))
    printed = capsys.readouterr().out
    assert run.output == "No." and printed.index("Accepted") < printed.index("Calling read")


def test_advice_is_sent_only_after_a_sign_off(capsys):
    model = ScriptedModel(call("send_advice", text="Shares can fall, so keep it in savings."))
    run = main_of("advice_sign_off")(model)
    assert run.status == "waiting" and "To the client" not in capsys.readouterr().out
    Owner().approve(run.approvals[0].id)
    assert main_of("advice_sign_off")(model, resume=run.id).status == "passed"
    assert capsys.readouterr().out.count("To the client") == 1
