"""A deterministic check before a tool call. It can warn, ask or deny, and can never allow."""

from dataclasses import dataclass
from typing import Literal

Mode = Literal["proposed", "shadow", "warn", "ask", "deny", "rejected", "retired"]
RUNNING: tuple[Mode, ...] = ("shadow", "warn", "ask", "deny")
ENFORCED: tuple[Mode, ...] = ("ask", "deny")
REPEAT = "repeat"  # the id of the built-in guard


@dataclass(frozen=True)
class GuardDraft:
    """What a guard checks. A `tool`, `tenant` or `agent` of None is every one."""

    reason: str  # what the agent is told
    when: str = ""  # CEL, over what a policy's rules see
    never: str = ""  # or else the first words of a shell command
    instead: str = ""
    tool: str | None = None
    tenant: str | None = None
    agent: str | None = None
    mistake: str | None = None  # the id of the mistake that it answers
    drawn_from: str = "owner"  # or "mining", "model" or "built in"


@dataclass(frozen=True, kw_only=True)
class Guard(GuardDraft):
    id: str
    version: int
    mode: Mode
