"""The one way from a running loop to recall, decisions and the log.

Only JSON values cross it, so that it can be served from another process. The policy lives on the
far side. Events are as `Event.to_json` gives them.
"""

from typing import Protocol

from lessonloop.core.values import Json, JsonObject


class Ledger(Protocol):
    def fingerprint(self, value: Json) -> str:
        """A keyed hash, which matches equal values without storing them."""

    def offered(self, agent: str, tools: list[str]) -> JsonObject:
        """`tools`: those that the agent may ever use. `policy`: the policy's hash."""

    def covers(self, tenant: str, agent: str, tool: str, args: JsonObject) -> bool:
        """Whether a policy or a guard might stop the call. It answers when the store cannot be reached."""

    def start(self, tenant: str, agent: str, ref: str | None, started: JsonObject) -> str:
        """The id of a new run, or of the run that already has this ref."""

    def find(self, name: str, agent: str, tenant: str | None) -> str:
        """The id of the agent's run with this id or ref."""

    def claim(self, run: str) -> bool:
        """Become the only one who advances the run, until `release` or the process ends."""

    def release(self, run: str) -> None: ...

    def events(self, run: str, after: int = 0) -> list[JsonObject]: ...

    def append(self, run: str, event: JsonObject, after: int) -> list[JsonObject]:
        """Store `type`, `attempt`, `author` and `payload`. Returns the run's events past `after`.

        An `attempt` of None takes the next number.
        """

    def recover(self, run: str, after: int) -> list[JsonObject]:
        """Hand the owner every call that started, cannot be repeated and will get no result."""

    def decide(self, run: str, call: JsonObject, after: int) -> JsonObject:
        """Decide a `policy.calls.Call`, use up its approval and store its intent, all or nothing.

        Returns `events`, and `do`: "run", "stand_in" or "replay" with `seq`, "wait" with `approval`, "deny"
        with `reason`, or "hold".
        """

    def recorded(self, audience: str, tool: str, args: JsonObject) -> JsonObject | None:
        """For a trial: the CallFinished of this call in a real run of the same task, if there is one."""

    def recall(self, query: JsonObject) -> JsonObject:
        """`lessons` for `scope`, `task` and `tokens`, and the last `window` `reflections` for `audience`.

        For a `run`, prompt overrides are among the lessons, and `on_trial` names its live trials.
        """

    def quote(self, lessons: list[JsonObject], reflections: list[JsonObject]) -> JsonObject:
        """As `recall`, for what an AttemptStarted names. What has been erased is left out."""
