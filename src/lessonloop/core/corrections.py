"""Spots a person correcting the agent ("no, use uv"), by the wording alone. English only."""

import re
from functools import cache

from lessonloop.core.causes import generalised

_compiled = cache(re.compile)
_READ = 500
_NO = r"(?:no+|nope|wrong|stop|wait|ugh|again|actually)\b[\s,.!:;\u2013\u2014-]+"
_TOLD = r"\bi (?:already |just )?(?:told|asked) you\b|\bi (?:already )?said\b|\bhow many times\b"
_WRONG = (
    r"\b(?:that|this|it)(?:'s| is| was) (?:wrong|incorrect|not (?:right|correct|what i))"
    r"|\byou (?:forgot|broke|ignored|should(?:n't| not)? have|were supposed to|keep|used the wrong)\b"
)
_VERBS = "use|run|call|put|write|keep|edit|add|remove|import|install|commit|name|revert|undo"
_FORBID = r"(?:please )?(?:don't|do not|never|stop)\s+(?!worry|bother|mind|think|know|hesitate|forget|need)"
_ORDER = rf"(?:(?:please|just|always|we|you should|you must|you need to) )*(?:{_VERBS})\b"
_THING = r"(?:the |a |an )?([\w@+#][\w./@+#-]*(?<![.-]))"


def correction_in(message: str) -> str | None:
    """What the person asked for, in a form that other wordings of it share. None if it is no correction."""
    text = " ".join(message[:_READ].lower().replace("\u2019", "'").replace("`", "").split())
    opening = _compiled(f"(?:{_NO})*").match(text)
    rest = text[opening.end() :] if opening else text
    orders = _compiled(_ORDER).match(rest)
    if not (
        _compiled(f"{_TOLD}|{_WRONG}").search(text)
        or _compiled(_FORBID).match(rest)
        or _compiled(r"stop \w+ing\b").match(text)
        or (
            orders
            and (rest != text or _compiled(r"\binstead\b|, not\b|^always\b|\brather than\b").search(rest))
        )
    ):
        return None
    if wanted := _compiled(rf"(?<!n't )(?<!not )(?<!never )\buse {_THING}").search(text):
        return f"use {generalised(wanted[1], {})}"
    if unwanted := _compiled(rf"(?:{_FORBID}us(?:e|ing)) {_THING}").search(text):
        return f"do not use {generalised(unwanted[1], {})}"
    sentence = re.split(r"(?<=[.!?])\s", text if text.startswith("stop") else rest)[0]
    return generalised(re.sub("^(?:please )?(?:don't|never)", "do not", sentence), {}).rstrip("!?")
