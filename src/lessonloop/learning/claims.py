"""Finds a claim of success that the log contradicts. It goes by English wording."""

import re
from collections.abc import Sequence

from lessonloop.core.commands import command_in, seems_to_read
from lessonloop.core.record import AttemptRecord, RunRecord
from lessonloop.learning.decided import Decided

_HEDGE = re.compile(
    r"(?i)\b(?:not|no|never|cannot|unable|fail\w*|unfortunately|if|once|until|unless|whether|when|after|will"
    r"|would|should|before|previous\w*|already)\b|n['\u2019]t\b|\?"
)
_TESTS_PASS = re.compile(r"(?i)\btests? (?:(?:now|all|are|is) )*(?:pass|passe[sd]|passing|green)\b")
_RUNS_TESTS = re.compile(
    r"\b(?:pytest|unittest|tox|jest|vitest|rspec|(?:npm|pnpm|yarn|go|cargo|mix|make) test)\b"
)
_DID = re.compile(
    r"(?i)(?:\b(?:has|have) been|\bi(?:['\u2019]ve| have)?|\bsuccessfully)"
    r"(?: now| successfully)* (\w+ed|sent)\b"
)
_ALL_DONE = re.compile(
    r"(?i)^(?:all )?(?:done|fixed)\b|\b(?:issue|bug|task|problem|everything) (?:is|has been) (?:now )?"
    r"(?:fixed|resolved|done|completed?|solved)\b"
)
_READ = 4000


def contradiction(
    record: RunRecord, attempt: AttemptRecord, calls: Sequence[Decided], tools: set[str]
) -> str | None:
    if not isinstance(attempt.output, str):
        return None
    so_far = [call for call in calls if call.attempt <= attempt.number]
    for sentence in re.split(r"(?<=[.!?])\s+|\n+", attempt.output[:_READ]):
        if not _HEDGE.search(sentence) and (fact := _against(sentence, attempt, so_far, tools)):
            return f'It said "{sentence.strip()[:200]}" But {fact}.'
    return None


def _against(sentence: str, attempt: AttemptRecord, calls: Sequence[Decided], tools: set[str]) -> str | None:
    if _TESTS_PASS.search(sentence):
        tests = [call for call in calls if _RUNS_TESTS.search(command_in(call.facts.args) or "")]
        if tests and _failed(tests[-1]):
            return f"the last run of the tests, at event {tests[-1].seq}, failed"
    for verb in _DID.findall(sentence):
        stem = re.sub(r"(.)\1$", r"\1", verb.lower().replace("sent", "send").removesuffix("ed"))
        meant = {tool for tool in tools if _is_named_for(tool, stem)}
        tried = [call for call in calls if call.facts.tool in meant]
        if meant and not any(call.worked for call in tried):
            if not tried and not any(call.worked and not call.reads for call in calls):
                return f"{min(meant)} was never called"
            if tried and all(map(_failed, tried)):
                return f"no call to {tried[-1].facts.tool} worked"
    if _ALL_DONE.search(sentence.strip()):
        changing = [call for call in calls if call.attempt == attempt.number and not call.reads]
        if changing and _failed(changing[-1]):
            return f"its last call that changes anything, {changing[-1].facts.tool}, did not work"
        if attempt.verdict and attempt.verdict.passed is False and attempt.verdict.source != "agent":
            return f"the {attempt.verdict.source} failed it"
    return None


def _is_named_for(tool: str, stem: str) -> bool:
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+", tool)]
    return len(stem) > 2 and not seems_to_read(tool) and any(word.startswith(stem) for word in words)


def _failed(call: Decided) -> bool:
    """A call with no result yet has not failed."""
    return call.call is None or call.call.happened is False
