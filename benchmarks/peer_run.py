"""A logged run of one model call, beside a LangChain agent with SQLite checkpoints. The model is on loopback.

pip install ".[openai]" langchain==1.7.1 langchain-openai==1.8.11 langgraph-checkpoint-sqlite==3.1.2
python -m benchmarks.peer_run
"""

import argparse
import os
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from lessonloop import Loop
from lessonloop.core.model import Message, Request
from lessonloop.core.threads import run_sync
from lessonloop.models.provider import ProviderModel
from tests.loopback import Loopback

WARM_UP = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--folder", help="for both stores, such as a memory disk")
    flags = parser.parse_args()
    for name in [it for it in os.environ if it.startswith(("OPENAI_", "LESSONLOOP_", "LANG", "OTEL_"))]:
        del os.environ[name]
    with Loopback("Lima") as server, tempfile.TemporaryDirectory(dir=flags.folder) as folder:
        os.environ.update(OPENAI_BASE_URL=server.url, OPENAI_API_KEY="unused", LANGSMITH_TRACING="false")
        from langchain.agents import create_agent
        from langchain_openai import ChatOpenAI
        from langgraph.checkpoint.sqlite import SqliteSaver

        model = ProviderModel("openai-chat:loopback")
        loop = Loop(model=model, store=Path(folder, "store.db"))
        with SqliteSaver.from_conn_string(str(Path(folder, "checkpoints.db"))) as saver:
            agent = create_agent(ChatOpenAI(model="loopback", use_responses_api=False), checkpointer=saver)

            def langchain(task: str) -> str:
                state = agent.invoke({"messages": [("user", task)]}, {"configurable": {"thread_id": task}})
                return state["messages"][-1].content

            def request(task: str) -> str:
                return run_sync(model.complete(Request((Message("user", task),)))).text

            ways = {"lessonloop": lambda task: loop.run(task).output, "langchain": langchain, "bare": request}
            took = defaultdict(list)
            for number in range(WARM_UP + flags.runs):
                for name, way in ways.items():
                    began = time.perf_counter()
                    answer = way(f"What is the capital of Peru? ({number})")
                    took[name].append(time.perf_counter() - began)
                    if answer != "Lima":
                        raise RuntimeError(f"{name} answered {answer!r}.")
    ours, theirs, bare = (1000 * median(took[name][WARM_UP:]) for name in ways)
    print(f"lessonloop {ours:.2f} ms, LangChain {theirs:.2f} ms: {ours / theirs:.2f} (target 0.8)")
    print(f"lessonloop's request alone, through pydantic-ai, with no run or log: {bare:.2f} ms")


if __name__ == "__main__":
    main()
