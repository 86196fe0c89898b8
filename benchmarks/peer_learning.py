"""The three small APIs on one model: Reflexion beside DSPy's Refine, and lessons beside ace-framework.

pip install ".[embedded]" dspy==3.5.1 ace-framework==0.7.1
python -m benchmarks.peer_learning

The peers keep their own prompts. Like lessonloop, they see the API's error, and have their replies
held to the right JSON by a grammar, without which this model seldom keeps to their formats.
"""

import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.live_model import Remembering, model_for, parser, score
from benchmarks.small_apis import SmallApi, small_apis
from lessonloop import Budget, Learning, Loop, Task, ToolRefused, Verdict
from lessonloop.core.model import Message, Request
from lessonloop.core.threads import run_sync
from tests.loopback import Answer, Loopback, Received, chat

os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_TELEMETRY="False", OPIK_TRACK_DISABLE="true")
ATTEMPTS, PRACTICE = 2, 2
TEXT = {"type": "string", "maxLength": 250}
Outcome = tuple[list[bool], int, int]  # passes, tokens on those tasks, tokens on learning


def shape(*optional: str, **fields: Any) -> dict[str, Any]:
    required = [name for name in fields if name not in optional]
    return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}


def few(item: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item, "maxItems": 2}


class Metered:
    def __init__(self, model: Remembering) -> None:
        self._model, self.tokens = model, 0

    def ask(self, messages: list[Message], schema: dict[str, Any], temperature: float) -> str:
        request = Request(tuple(messages), max_tokens=800, temperature=temperature, schema=schema)
        reply = run_sync(self._model.complete(request))
        self.tokens += reply.input_tokens + reply.output_tokens
        return reply.text


def call(api: SmallApi, task: Task, args: dict[str, Any]) -> Verdict:
    try:
        return api.evaluator(task, api.tool.function(**args))
    except ToolRefused as refusal:
        return Verdict(False, feedback=str(refusal))


def describe(api: SmallApi) -> str:
    names = ", ".join(f"{name}: {it['type']}" for name, it in api.tool.spec.parameters["properties"].items())
    return f"Give the arguments for the tool {api.tool.name}({names}): {api.tool.spec.description}"


def reflexion(api: SmallApi, tasks: list[Task], model: Remembering, folder: Path) -> Outcome:
    options = {"budget": Budget(ATTEMPTS), "store": folder / f"{api.name}-retry.db"}
    runs = list(map(Loop(model=model, tools=[api.tool], evaluator=api.evaluator, **options).run, tasks))
    return [run.status == "passed" for run in runs], sum(run.total.tokens for run in runs), 0


def dspy_refine(api: SmallApi, tasks: list[Task], model: Remembering, folder: Path) -> Outcome:
    import dspy

    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)
    fields, metered = api.tool.spec.parameters["properties"], Metered(model)

    def answer(request: Received) -> Answer:
        messages = [Message(it["role"], it["content"]) for it in request.json["messages"]]
        advising = "`advice`" in messages[0].text
        schema = shape(discussion=TEXT, advice=shape(predict=TEXT)) if advising else shape(**fields)
        return chat(metered.ask(messages, schema, request.json.get("temperature", 0.0)))

    class Caller(dspy.Module):
        def __init__(self) -> None:
            outputs = ", ".join(
                f"{k}: {'int' if v['type'] == 'integer' else 'str'}" for k, v in fields.items()
            )
            self.predict = dspy.Predict(dspy.Signature(f"task -> {outputs}", describe(api)))

        def forward(self, task: str) -> dspy.Prediction:
            args = dict(self.predict(task=task))
            verdict = call(api, Task(task), args)
            return dspy.Prediction(**args, passed=verdict.passed, error=verdict.feedback)

    def reward(args: dict, prediction: dspy.Prediction) -> float:
        return float(prediction.passed)

    with Loopback(answer) as server:
        lm = dspy.LM(
            "openai/loopback", "chat", api_base=server.url, api_key="unused", num_retries=0, timeout=86_400
        )
        with dspy.context(lm=lm, adapter=dspy.JSONAdapter()):
            passes = [dspy.Refine(Caller(), ATTEMPTS, reward, 1.0)(task=it.text).passed for it in tasks]
    return passes, metered.tokens, 0


def lessons(api: SmallApi, tasks: list[Task], model: Remembering, folder: Path) -> Outcome:
    same = {
        "model": model,
        "tools": [api.tool],
        "evaluator": api.evaluator,
        "store": folder / f"{api.name}.db",
    }
    before, loop = model.spent(), Loop(**same, budget=Budget(ATTEMPTS))
    for task in api.practice_tasks[:PRACTICE]:
        loop.run(task)
    loop.learn(Learning(adopt="all"))  # the peer has no gate either
    learning, runs = model.spent() - before, list(map(Loop(**same, budget=Budget(1)).run, tasks))
    return [run.status == "passed" for run in runs], sum(run.total.tokens for run in runs), learning


def ace_framework(api: SmallApi, tasks: list[Task], model: Remembering, folder: Path) -> Outcome:
    import ace
    from ace import prompts

    metered, arguments = Metered(model), shape(**api.tool.spec.parameters["properties"])
    notes = ("reasoning", "error_identification", "root_cause_analysis", "correct_approach", "key_insight")
    id, tags = {"type": "string", "maxLength": 40}, ["helpful", "harmful", "neutral"]
    change = shape(
        "skill_id",
        "metadata",
        type={"enum": ["ADD", "UPDATE", "TAG", "REMOVE"]},
        section=TEXT,
        content=TEXT,
        skill_id=id,
        metadata=shape(*tags, **{tag: {"enum": [0, 1]} for tag in tags}),
    )
    tagged = few(shape(id=id, tag={"enum": tags}))
    schemas = {
        ace.AgentOutput: shape(reasoning=TEXT, final_answer=arguments),
        ace.ReflectorOutput: shape("skill_tags", **dict.fromkeys(notes, TEXT), skill_tags=tagged),
        ace.SkillManagerOutput: shape(reasoning=TEXT, operations=few(change)),
    }

    class Client:
        def complete_structured(self, prompt: str, kind: Any, **_: Any) -> Any:
            said = json.loads(metered.ask([Message("user", prompt)], schemas[kind], 0.0), strict=False)
            if kind is ace.SkillManagerOutput:
                return kind(update=ace.UpdateBatch.from_json(said))
            return kind(
                **said
                | ({"final_answer": json.dumps(said["final_answer"])} if "final_answer" in said else {})
            )

    class Api(ace.TaskEnvironment):
        def evaluate(self, sample: Any, output: Any) -> Any:
            verdict = call(api, Task(sample.question), json.loads(output.final_answer))
            return ace.EnvironmentResult(verdict.feedback or "Correct.", None, {"passed": verdict.passed})

    # Its short prompts. With its default ones, this model recites their worked example in place of the task.
    learner = ace.OnlineACE(
        agent=ace.Agent(Client(), prompts.AGENT_PROMPT),
        reflector=ace.Reflector(Client(), prompts.REFLECTOR_PROMPT),
        skill_manager=ace.SkillManager(Client(), prompts.SKILL_MANAGER_PROMPT),
        enable_observability=False,
    )
    for task in api.practice_tasks[:PRACTICE]:
        for _ in range(ATTEMPTS):  # as many tries as lessonloop has at a practice task
            (step,) = learner.run([ace.Sample(task.text, describe(api))], Api())
            if step.environment_result.metrics["passed"]:
                break
    learning, shown = metered.tokens, {"context": describe(api), "skillbook": learner.skillbook}
    answers = [learner.agent.generate(question=task.text, **shown).final_answer for task in tasks]
    print(f"{api.name} skillbook: {learner.skillbook.as_prompt()!r}", flush=True)
    passes = [bool(call(api, task, json.loads(it)).passed) for task, it in zip(tasks, answers, strict=True)]
    return passes, metered.tokens - learning, learning


class Counted:
    """One API's share of the model, so that the three can be measured at once."""

    def __init__(self, model: Remembering) -> None:
        self._model, self._tokens = model, 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def spent(self) -> int:
        return self._tokens

    async def complete(self, request: Request) -> Any:
        reply = await self._model.complete(request)
        self._tokens += reply.input_tokens + reply.output_tokens
        return reply


def main() -> None:
    ways = {it.__name__: it for it in (reflexion, dspy_refine, lessons, ace_framework)}
    arguments = parser(__doc__)
    arguments.add_argument("--tasks", type=int, default=3, help="of each API")
    arguments.add_argument("--ways", nargs="+", choices=ways, default=list(ways))
    flags = arguments.parse_args()
    model = model_for(flags, reply_tokens=100)
    run_sync(model.load())
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(3) as threads:
        for name in flags.ways:
            jobs = [
                threads.submit(ways[name], api, api.new_tasks[: flags.tasks], Counted(model), Path(folder))
                for api in small_apis()
            ]
            passes, tokens, learning = zip(*(job.result() for job in jobs), strict=True)
            print(
                f"{name:14} {score(sum(map(sum, passes)), 3 * flags.tasks):22}",
                f"by API {list(map(sum, passes))}, {sum(tokens) / 3 / flags.tasks:.0f} tokens a task,",
                f"{sum(learning) / 3:.0f} to learn an API",
                flush=True,
            )


if __name__ == "__main__":
    main()
