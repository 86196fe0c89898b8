"""Spots a call that reaches for the owner's own controls.

It reads the words of the arguments, so it catches an edit tool or a shell redirect, and misses a
path that is built at run time.
"""

# pathlib costs the hook program too much to import.
# ruff: noqa: PTH119, PTH122
import os
import re
from collections.abc import Iterable

from lessonloop.core.values import Json, strings_in

_ALWAYS = (
    r"lessonloop\.toml",
    r"\.lessonloop",
    r"\.lessons(?=[/\\]|$|\s)(?<![)\]]\.lessons)",
    r"\.config[/\\]lessonloop",
    r"lessonloop-hook",
    r"lessonloop\s+(?:approvals|forget|feedback|tokens|serve|store"
    r"|(?:lessons|guards|authority|escalations|hooks)\s+(?!list|show|search)\w+)",
    r"\.claude[/\\]settings(?:\.local)?\.json",
    r"\.(?:codex|cursor)[/\\](?:hooks\.json|config\.toml)",
    r"(?:claude|codex|cursor-agent)\b[^\n]{0,200}\bremember(?=:)",  # which a hook takes as the owner's word
)
_HINTS = ("lesson", "claude", "codex", "cursor")  # any match of the above holds one


class Controls:
    def __init__(self, paths: Iterable[str | os.PathLike[str]] = ()) -> None:
        # A name with no suffix may be an ordinary word, so it counts only with its whole path.
        whole = [os.fspath(path) for path in paths]
        self._names = [os.path.basename(path) if os.path.splitext(path)[1] else path for path in whole]
        self._hints = (*_HINTS, *(name.lower() for name in self._names))

    def named_in(self, args: Json) -> str | None:
        for text in strings_in(args):
            lower = text.lower()
            if any(hint in lower for hint in self._hints):
                choices = "|".join([*_ALWAYS, *map(re.escape, self._names)])
                if found := re.search(rf"(?<![\w-])(?:{choices})(?!\w)", text, re.IGNORECASE):
                    return found[0]
        return None
