"""Each real framework behind one shape, with a scripted model.

A script is a list of replies: text, or a list of (tool, arguments). Its place is kept by what the
model has been sent since the user last spoke, so a resumed or repeated run gets the same replies.
"""

import asyncio
import itertools
import json
from dataclasses import dataclass, field

import agents
import pydantic_ai
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command
from openai.types import responses
from pydantic_ai import messages as parts
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from lessonloop.adapters import langchain, openai_agents
from lessonloop.adapters import pydantic_ai as pydantic_adapter

agents.set_tracing_disabled(True)
MODES = ("sync", "async", "stream")
_ids = itertools.count()


@dataclass
class Script:
    replies: list
    sent: list = field(default_factory=list)

    def reply(self, step, everything):
        self.sent.append(str(everything))
        replies = self.replies(self.sent[-1]) if callable(self.replies) else self.replies
        reply = replies[min(step, len(replies) - 1)]
        return reply if isinstance(reply, str) else [(f"id{next(_ids)}", *call) for call in reply]


@dataclass
class Said:
    text: str | None
    asks: list = field(default_factory=list)  # the arguments of each call that it paused on
    state: object = None


class Chat(BaseChatModel):
    script: object
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *rest, **options):
        since = itertools.takewhile(lambda it: not isinstance(it, HumanMessage), reversed(messages))
        reply = self.script.reply(sum(isinstance(it, AIMessage) for it in since), messages)
        calls = [] if isinstance(reply, str) else [{"id": a, "name": b, "args": c} for a, b, c in reply]
        usage = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
        message = AIMessage("" if calls else reply, tool_calls=calls, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=message)])


class LangChain:
    def __init__(self, script, tools, loop, **options):
        self.config = {"configurable": {"thread_id": "ticket"}}
        self.agent = self.build(Chat(script=script), tools, langchain.LessonloopMiddleware(loop, **options))

    def build(self, model, tools, lessons):
        return create_agent(
            model, tools, system_prompt="Be kind.", middleware=[lessons], checkpointer=InMemorySaver()
        )

    @classmethod
    def actor(cls, script, tools, effects):
        return langchain.as_actor(cls(script, tools, None, effects=effects).agent)

    def say(self, text, mode="sync"):
        return self.run({"messages": [HumanMessage(text)]}, self.config, mode)

    def resume(self, paused, answer, mode="sync"):
        state = paused.state
        waiting = [it.value for it in state.interrupts]
        value = {it["id"]: answer(it["args"]) for it in waiting} if answer else "go on"
        resume = {it.id: value for it in state.interrupts}
        return self.run(Command(resume=resume), state.config, mode)

    def run(self, given, config, mode):
        if mode == "stream":
            list(self.agent.stream(given, config, stream_mode="messages"))
        else:
            self.agent.invoke(given, config) if mode == "sync" else asyncio.run(
                self.agent.ainvoke(given, config)
            )
        state = self.agent.get_state(self.config)
        asks = [it.value["args"] for it in state.interrupts]
        return Said(None if asks else state.values["messages"][-1].text, asks, state)


class LangGraph(LangChain):
    def build(self, model, tools, lessons):
        def think(state):
            reply = model.invoke(lessons.guided(state["messages"]))
            return {"messages": [lessons.answered(state["messages"], reply)]}

        graph = StateGraph(MessagesState).add_node(think).add_node("tools", lessons.tool_node(tools))
        graph.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge(
            "tools", "think"
        )
        return graph.compile(InMemorySaver())


class PydanticAI:
    def __init__(self, script, tools, loop, **options):
        def scripted(messages, info):
            spoke = max(
                n for n, it in enumerate(messages) if any(p.part_kind == "user-prompt" for p in it.parts)
            )
            return script.reply(
                sum(it.kind == "response" for it in messages[spoke:]), [messages, info.instructions]
            )

        def whole(messages, info):
            if isinstance(reply := scripted(messages, info), str):
                return parts.ModelResponse([parts.TextPart(reply)])
            return parts.ModelResponse([parts.ToolCallPart(name, args, id) for id, name, args in reply])

        async def streamed(messages, info):
            reply = scripted(messages, info)
            yield (
                reply
                if isinstance(reply, str)
                else {
                    n: DeltaToolCall(name, json.dumps(args), tool_call_id=id)
                    for n, (id, name, args) in enumerate(reply)
                }
            )

        self.history = None
        self.agent = pydantic_ai.Agent(
            FunctionModel(whole, stream_function=streamed),
            instructions="Be kind.",
            tools=tools,
            output_type=[str, pydantic_ai.DeferredToolRequests],
            capabilities=[pydantic_adapter.LessonloopCapability(loop, **options)],
        )

    @classmethod
    def actor(cls, script, tools, effects):
        return pydantic_adapter.as_actor(cls(script, tools, None).agent, effects=effects)

    def say(self, text, mode="sync"):
        return self.run(mode, text, message_history=self.history)

    def resume(self, paused, answer, mode="sync"):
        history, requests = paused.state
        approvals = {
            it.tool_call_id: answer(it.args_as_dict()) if answer else True for it in requests.approvals
        }
        results = pydantic_ai.DeferredToolResults(approvals=approvals)
        return self.run(mode, None, message_history=history, deferred_tool_results=results)

    def run(self, mode, text, **options):
        async def stream():
            async with self.agent.run_stream(text, **options) as result:
                return await result.get_output(), result.all_messages()

        if mode == "stream":
            output, self.history = asyncio.run(stream())
        else:
            result = (
                self.agent.run_sync(text, **options)
                if mode == "sync"
                else asyncio.run(self.agent.run(text, **options))
            )
            output, self.history = result.output, result.all_messages()
        if isinstance(output, str):
            return Said(output)
        return Said(None, [it.args_as_dict() for it in output.approvals], (self.history, output))


class Responses(agents.Model):
    def __init__(self, script):
        self.script = script

    def items(self, instructions, given):
        since = itertools.takewhile(lambda it: it.get("role") != "user", reversed(given))
        kinds = [kind for kind, _ in itertools.groupby(it.get("type") for it in since)]
        if isinstance(reply := self.script.reply(kinds.count("function_call"), [instructions, given]), str):
            text = responses.ResponseOutputText(type="output_text", text=reply, annotations=[])
            return [
                responses.ResponseOutputMessage(
                    id="m", type="message", role="assistant", status="completed", content=[text]
                )
            ]
        return [
            responses.ResponseFunctionToolCall(
                type="function_call", call_id=id, name=name, arguments=json.dumps(args)
            )
            for id, name, args in reply
        ]

    async def get_response(self, system_instructions, input, *rest, **options):
        usage = agents.Usage(requests=1, input_tokens=7, output_tokens=3)
        return agents.ModelResponse(self.items(system_instructions, input), usage, None)

    async def stream_response(self, system_instructions, input, *rest, **options):
        usage = responses.ResponseUsage.model_construct(
            input_tokens=7,
            output_tokens=3,
            total_tokens=10,
            input_tokens_details=None,
            output_tokens_details=None,
        )
        response = responses.Response.model_construct(
            id="r", output=self.items(system_instructions, input), usage=usage
        )
        yield responses.ResponseCompletedEvent.model_construct(
            type="response.completed", response=response, sequence_number=0
        )


class OpenAIAgents:
    def __init__(self, script, tools, loop, **options):
        tools = [agents.function_tool(it) for it in tools]
        agent = agents.Agent("support", instructions="Be kind.", model=Responses(script), tools=tools)
        self.agent = openai_agents.with_lessonloop(agent, loop, **{"ref": "ticket", **options})

    @classmethod
    def actor(cls, script, tools, effects):
        return openai_agents.as_actor(cls(script, tools, None).agent, effects=effects)

    def say(self, text, mode="sync"):
        return self.run(text, mode)

    def resume(self, paused, answer, mode="sync"):
        state = asyncio.run(agents.RunState.from_string(self.agent, paused.state))
        for it in state.get_interruptions():
            (state.approve if not answer or answer(json.loads(it.arguments)) else state.reject)(it)
        return self.run(state, mode)

    def run(self, given, mode):
        async def stream():
            result = agents.Runner.run_streamed(self.agent, given)
            assert [event async for event in result.stream_events()]
            return result

        if mode == "sync":
            result = agents.Runner.run_sync(self.agent, given)
        else:
            result = asyncio.run(stream() if mode == "stream" else agents.Runner.run(self.agent, given))
        asks = [json.loads(it.arguments) for it in result.interruptions]
        return Said(result.final_output, asks, result.to_state().to_string() if asks else None)


DRIVERS = [LangChain, LangGraph, PydanticAI, OpenAIAgents]
