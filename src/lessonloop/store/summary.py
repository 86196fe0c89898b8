"""A line in the list of runs. Apart from the log, which the hook program imports without dataclasses."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RunSummary:
    id: str
    tenant: str
    agent: str
    task: str
    status: str
    started_at: float
