"""Results of tau-bench. `info` holds the gold actions, and is never read."""

from collections.abc import Iterable

from lessonloop.core.values import JsonObject
from lessonloop.importers.traces.messages import steps_in
from lessonloop.importers.traces.trace import Judged, Reader, Said, Trace

_STOP = "###STOP###"  # how the simulated user hangs up
_FULL_REWARD = 1 - 1e-6


class TauBench(Reader):
    format = "tau-bench"

    @staticmethod
    def recognises(record: JsonObject) -> bool:
        return "traj" in record and "task_id" in record

    def add(self, record: JsonObject) -> Iterable[Trace]:
        steps = [step for message in record["traj"] for step in steps_in(message)]
        for step in steps:
            if isinstance(step, Said):
                step.text = step.text.replace(_STOP, "").strip()
        # A run that crashed has no messages, and a reward of 0 that is no verdict on the agent.
        if steps and record.get("reward") is not None:
            reward = float(record["reward"])
            steps.append(Judged(reward >= _FULL_REWARD, reward))
        task = str(record["task_id"])
        return [Trace(self.format, f"{task}:{record.get('trial', 0)}", steps, task_key=task)]
