"""Takes one user's values out of a rule, so that it may reach other users.

It errs towards taking out too much. It misses a name in lower case that is nowhere in the task's
data or the run's calls, which is one reason why a candidate is read before it is approved.
"""

import re

from lessonloop.core.record import RunRecord
from lessonloop.core.values import strings_in

_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_NUMBER = re.compile(r"\b\w*\d\w*(?:[ .,/-]\d+)*")
_WORD = re.compile(r"\b[^\W\d_]{2,}\b")
_MID_SENTENCE = re.compile(r"(?<=[\w,:;] )[^\W\d_]{2,}\b|(?<=['\"(])[^\W\d_]{2,}\b")


def without_personal_values(text: str, record: RunRecord) -> str:
    tasks = [record.task_of(attempt) for attempt in record.attempts.values()]
    calls = [[call.started.args, call.result] for call in record.calls.values()]
    values = {*strings_in([[task.data for task in tasks], calls], keys=False)}
    prose = "\n".join([text, *(task.text for task in tasks)])
    values |= {word for word in _MID_SENTENCE.findall(prose) if word.istitle()}
    # The parts of a name, such as "Ada" of "Ada King", give it away too.
    values |= {word for value in values if len(value) < 60 for word in _WORD.findall(value) if word.istitle()}

    text = _EMAIL.sub("<email>", text)
    known = {value: "<value>" for value in values if 3 <= len(value) <= 200 and not _NUMBER.search(value)}
    known |= {value: "<value>" for value in values if " " in value and len(value) <= 200}
    known[record.scope.user or ""] = "<user>"
    for value in sorted(filter(str.strip, known), key=len, reverse=True):
        text = re.sub(rf"(?<![\w<]){re.escape(value)}(?![\w>])", known[value], text, flags=re.IGNORECASE)
    return _NUMBER.sub("<number>", text)
