import pytest

from benchmarks.small_apis import small_apis
from lessonloop import Task, ToolRefused

RIGHT = {
    "shipping": ("Ship order 12 to Sweden.", {"order_id": "ORD-12", "country": "SE"}, {"country": "SW"}),
    "rooms": (
        "Book room Oak for May 3, 2027.",
        {"room": "OAK", "date": "2027/05/03"},
        {"date": "2027/03/05"},
    ),
    "payments": (
        "Bill ravi for 20 Swiss francs.",
        {"user": "@ravi", "amount": 20, "currency": "CHF"},
        {"currency": "SWF"},
    ),
}


@pytest.mark.parametrize("api", small_apis(), ids=lambda api: api.name)
def test_only_the_right_call_passes_and_no_message_gives_the_answer_away(api):
    text, right, wrong = RIGHT[api.name]
    [field] = wrong
    assert api.evaluator(Task(text), api.tool(**right)).passed
    verdict = api.evaluator(Task(text), api.tool(**right | wrong))
    with pytest.raises(ToolRefused) as refusal:
        api.tool(**right | {field: "as the task spells it"})
    assert verdict.passed is False
    assert right[field] not in verdict.feedback + str(refusal.value)
    assert len({task.text for task in api.practice_tasks + api.new_tasks}) == 60
