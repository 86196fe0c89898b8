"""How often the gate and live trials adopt a lesson, on simulated agents. No model is used.

python benchmarks/gate_simulation.py --seeds 1000
"""

import argparse
import math
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from lessonloop.learning.betting import weigh
from lessonloop.learning.live import weigh_live

PAIRS = 150


@dataclass(frozen=True)
class Gate:
    """Pass rates without and with the lesson, and how often each side's result is unknown."""

    name: str
    without: float
    with_lesson: float
    unknown_with: float = 0.0
    unknown_without: float = 0.0
    failures_hidden: float = 0.0  # on the lesson's side, as unknowns


@dataclass(frozen=True)
class Live:
    """`reported` is the chance that a failure, and a pass, is ever heard of."""

    name: str
    lift: float
    share: float
    base: float = 0.5
    drift: float = 0.0
    reported: tuple[float, float] = (0.3, 0.3)
    runs: int = 4000


@dataclass(frozen=True)
class Rates:
    adopted: float
    rejected: float
    used: float

    @classmethod
    def of(cls, trials: Sequence[tuple[str, int]]) -> "Rates":
        adopted, rejected = (fmean(made == name for made, _ in trials) for name in ("adopt", "reject"))
        return cls(adopted, rejected, fmean(used for _, used in trials))


GATES = (
    Gate("useless, 50%", 0.5, 0.5),
    Gate("useless, 90%", 0.9, 0.9),
    Gate("costs 10 points, 50% to 40%", 0.5, 0.4),
    Gate("costs 10 points, 90% to 80%", 0.9, 0.8),
    Gate("costs 30 points, 50% to 20%", 0.5, 0.2),
    Gate("50% to 60%", 0.5, 0.6),
    Gate("50% to 70%", 0.5, 0.7),
    Gate("10% to 90%", 0.1, 0.9),
    Gate("useless, half its failures unknown", 0.5, 0.5, failures_hidden=0.5),
    Gate("useless, 20% unknown without it", 0.5, 0.5, unknown_without=0.2),
    Gate("50% to 70%, 2% unknown on each side", 0.5, 0.7, 0.02, 0.02),
    Gate("50% to 70%, 10% unknown on each side", 0.5, 0.7, 0.1, 0.1),
)
LIVES = (
    Live("useless, share 50%", 0, 0.5),
    Live("useless, share 10%", 0, 0.1),
    Live("useless, share 90%", 0, 0.9),
    Live("useless at 90%, share 10%", 0, 0.1, base=0.9),
    Live("useless, share 20%, rate drifts 20% to 80%", 0, 0.2, drift=0.3),
    Live("useless, share 20%, failures reported 5 times as often", 0, 0.2, reported=(0.5, 0.1)),
    Live("50% to 70%, share 50%", 0.2, 0.5),
    Live("50% to 70%, share 10%", 0.2, 0.1),
    Live("50% to 40%, share 50%", -0.1, 0.5),
    Live("50% to 30%, share 20%", -0.2, 0.2),
)


def gate_trial(case: Gate, dice: random.Random) -> tuple[str, int]:
    pairs: list[tuple[bool | None, bool | None]] = []
    for _ in range(PAIRS):
        own, other = dice.random() < case.with_lesson, dice.random() < case.without
        hidden = dice.random() < case.unknown_with or (not own and dice.random() < case.failures_hidden)
        pairs.append((None if hidden else own, None if dice.random() < case.unknown_without else other))
    evidence = weigh(pairs, most=PAIRS)
    return evidence.decision, evidence.pairs


def live_trial(case: Live, dice: random.Random) -> tuple[str, int]:
    """A failure is heard of after 20 more runs on average, and a pass after 300."""
    arrivals = []
    for run in range(case.runs):
        saw = dice.random() < case.share
        rate = case.base - case.drift * math.cos(math.pi * run / case.runs) + case.lift * saw
        passed = dice.random() < rate
        if dice.random() < case.reported[passed]:
            arrivals.append((run + dice.expovariate(1 / (300 if passed else 20)), saw, passed))
    evidence = weigh_live([(saw, passed) for _, saw, passed in sorted(arrivals)], case.share)
    return evidence.decision, evidence.with_outcomes + evidence.without_outcomes


def simulate(case: Gate | Live, seeds: int) -> Rates:
    dice = (random.Random(f"{case.name} {seed}") for seed in range(seeds))
    return Rates.of(
        [gate_trial(case, one) if isinstance(case, Gate) else live_trial(case, one) for one in dice]
    )


def exact_adoption(without: float, with_lesson: float) -> float:
    """The gate's chance of adopting with no unknowns, summed over every path instead of sampled."""
    win, loss = with_lesson * (1 - without), without * (1 - with_lesson)
    paths: dict[tuple[int, int], float] = {(0, 0): 1.0}
    orders: dict[tuple[int, int], list[tuple[bool, bool]]] = {(0, 0): []}
    decisions: dict[tuple[int, int], str] = {(0, 0): "continue"}
    adopted = 0.0
    for _ in range(PAIRS):
        after: dict[tuple[int, int], float] = defaultdict(float)
        for (wins, losses), chance in paths.items():
            after[wins, losses] += chance * (1 - win - loss)
            for state, step, won in (((wins + 1, losses), win, True), ((wins, losses + 1), loss, False)):
                if state not in decisions:
                    orders[state] = [*orders[wins, losses], (won, not won)]
                    decisions[state] = weigh(orders[state], most=PAIRS).decision
                if decisions[state] == "continue":
                    after[state] += chance * step
                elif decisions[state] == "adopt":
                    adopted += chance * step
        paths = after
    return adopted


def any_adopted(candidates: int, seeds: int) -> float:
    """How often at least one of several useless candidates gets through."""
    dice = (random.Random(f"{candidates} candidates {seed}") for seed in range(seeds))
    return fmean(any(gate_trial(GATES[0], one)[0] == "adopt" for _ in range(candidates)) for one in dice)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    seeds = parser.parse_args().seeds
    print(f"| Gate, {seeds} seeds | Adopted | Exact | Rejected | Mean pairs |\n|---|---|---|---|---|")
    for gate in GATES:
        rates = simulate(gate, seeds)
        unknowns = gate.unknown_with or gate.unknown_without or gate.failures_hidden
        exact = "" if unknowns else f"{exact_adoption(gate.without, gate.with_lesson):.2%}"
        print(f"| {gate.name} | {rates.adopted:.1%} | {exact} | {rates.rejected:.1%} | {rates.used:.0f} |")
    print("\n| Useless candidates | At least one adopted |\n|---|---|")
    for candidates in (5, 20):
        print(f"| {candidates} | {any_adopted(candidates, seeds):.1%} |")
    print("\n| Live, 4,000 runs, 70% never reported | Adopted | Stopped | Mean outcomes |\n|---|---|---|---|")
    for live in LIVES:
        rates = simulate(live, seeds)
        print(f"| {live.name} | {rates.adopted:.1%} | {rates.rejected:.1%} | {rates.used:.0f} |", flush=True)


if __name__ == "__main__":
    main()
