"""Of all the checks that could be made, picks the few that explain a mistake.

Among a hundred checks, some will fit a handful of failures by chance. So a check needs far stronger
numbers unless the failures themselves point at what it blames.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lessonloop.core.guard import GuardDraft
from lessonloop.core.mistake import Mistake
from lessonloop.learning.mining.checks import Check
from lessonloop.learning.mining.patterns import form_checks, word_checks
from lessonloop.learning.mining.quoting import may_quote_cause
from lessonloop.learning.mining.samples import Sample
from lessonloop.learning.mining.sequences import order_checks, source_checks
from lessonloop.learning.mining.shapes import columns, shape_checks

MOST_PROPOSALS = 3
CAUGHT_FOR_EACH_STOPPED = 4
# The greatest chance that failures and successes would split so well if the check meant nothing.
_CHANCE_IF_SUSPECTED, _CHANCE_OF_A_PAIR, _CHANCE_OVER_ALL = 0.2, 0.01, 0.05
_MOST_PAIRED = 40


@dataclass(frozen=True)
class _Tried:
    checks: tuple[Check, ...]  # it holds where they all do
    caught: frozenset[Sample]
    stopped: frozenset[Sample]
    suspected: int  # runs in which a failure that it catches points at what it blames
    quoted: bool = False  # an error holds the very word that it objects to


def mine(mistake: Mistake, failing: Sequence[Sample], succeeding: Sequence[Sample]) -> list[GuardDraft]:
    """Each draft catches failures that those before it miss."""
    if not failing or not succeeding:
        return []
    singles = [_try(check, failing, succeeding) for check in checks(str(mistake.tool), failing, succeeding)]
    runs = _runs(failing)
    retries = [it for it in singles if _always_the_fix(it, failing)]
    singles = [it for it in singles if _runs(it.caught) >= min(2, runs)]

    def sound(tried: _Tried, most_chance: float) -> bool:
        caught, stopped = _runs(tried.caught), len(tried.stopped)
        return (
            stopped * CAUGHT_FOR_EACH_STOPPED <= len(tried.caught)
            and _chance(caught, runs, stopped, len(succeeding)) <= most_chance
        )

    unsuspected = _CHANCE_OVER_ALL / max(len(singles), 1)
    usable = [it for it in singles if sound(it, _CHANCE_IF_SUSPECTED if it.suspected else unsuspected)]
    pairs = [it for it in _pairs([it for it in singles if it not in usable]) if sound(it, _CHANCE_OF_A_PAIR)]
    chosen: list[_Tried] = []
    left = frozenset(failing)
    for options, least_runs in ((usable, min(2, runs)), (pairs, min(2, runs)), (retries, 1)):
        while len(chosen) < MOST_PROPOSALS and (best := _best(options, left, least_runs)):
            chosen.append(best)
            left -= best.caught
    cause = mistake.cause if may_quote_cause(mistake.cause, failing) else None
    return [_draft(mistake, tried.checks, cause) for tried in chosen]


def checks(tool: str, failing: Sequence[Sample], succeeding: Sequence[Sample]) -> Iterator[Check]:
    """Those likelier to name a real cause come first, and win ties."""
    whole, *inside = columns(failing, succeeding)
    unmasked = [column for column in inside if not column.is_masked]
    for suggest, among in (
        (shape_checks, [whole, *inside]),
        (form_checks, unmasked),
        (source_checks, unmasked),
        (word_checks, inside),
    ):
        yield from itertools.chain.from_iterable(map(suggest, among))
    names = [str(column.place.steps[0]) for column in unmasked if len(column.place.steps) == 1]
    yield from order_checks(tool, names, failing, succeeding)


def _try(check: Check, failing: Sequence[Sample], succeeding: Sequence[Sample]) -> _Tried:
    caught = frozenset(filter(check.holds, failing))
    stopped = frozenset(filter(check.holds, succeeding) if caught else ())
    suspected = _runs([it for it in caught if check.about in it.named | it.fixed_by])
    word = check.quotes.strip("-_:/. ")
    echoed = re.compile(rf"(?<![\w-]){re.escape(word)}(?![\w-])")
    return _Tried(
        (check,), caught, stopped, suspected, any(word and echoed.search(it.error) for it in caught)
    )


def _always_the_fix(tried: _Tried, failing: Sequence[Sample]) -> bool:
    """Retries are too few to count on alone, so what ended them in other runs is evidence too."""
    check, fixed = tried.checks[0], [it for it in failing if it.fixed_by]
    always = _runs(fixed) > 1 and all(check.about in it.fixed_by for it in fixed)
    return check.on_retries and always and not tried.stopped


def _pairs(singles: list[_Tried]) -> Iterator[_Tried]:
    """Two suspects, each of which also holds for calls that worked."""
    suspects = sorted((it for it in singles if it.suspected), key=lambda it: len(it.stopped))[:_MOST_PAIRED]
    for one, other in itertools.combinations(suspects, 2):
        both = one.caught & other.caught, one.stopped & other.stopped
        yield _Tried(one.checks + other.checks, *both, min(one.suspected, other.suspected))


def _best(options: list[_Tried], left: frozenset[Sample], least_runs: int) -> _Tried | None:
    def merit(tried: _Tried) -> tuple[int, bool, int, int]:
        new = tried.caught & left
        return _runs(new) - len(tried.stopped), tried.quoted, tried.suspected, len(new)

    return max((it for it in options if _runs(it.caught & left) >= least_runs), key=merit, default=None)


def _runs(samples: Sequence[Sample] | frozenset[Sample]) -> int:
    """An agent that fails five times in a run has shown one thing, and not five."""
    return len({sample.run for sample in samples})


def _chance(caught: int, failures: int, stopped: int, successes: int) -> float:
    """Fisher's exact test, one-sided. SciPy has it, and is too heavy for the base install."""
    drawn = caught + stopped
    ways = (math.comb(failures, it) * math.comb(successes, drawn - it) for it in range(caught, drawn + 1))
    return sum(ways) / math.comb(failures + successes, drawn)


def _draft(mistake: Mistake, parts: Sequence[Check], cause: str | None) -> GuardDraft:
    advice = "Do one of these. " * (len(parts) > 1) + " ".join(check.advice for check in parts)
    error = f' The error was "{cause}".' if cause else ""
    return GuardDraft(
        reason=f"{advice} Calls where {' and '.join(it.finding for it in parts)} have failed.{error}",
        when=" && ".join(dict.fromkeys(clause for check in parts for clause in check.clauses)),
        tool=mistake.tool,
        tenant=mistake.tenant,
        agent=mistake.agent,
        mistake=mistake.id,
        drawn_from="mining",
    )
