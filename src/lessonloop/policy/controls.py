"""Spots a call that reaches for the owner's own controls.

It reads the words of the arguments, so it catches an edit tool or a shell redirect, and misses a
path that is built at run time.
"""

import re
from collections.abc import Iterable
from pathlib import PurePath

from lessonloop.core.values import Json, strings_in

_ALWAYS = (
    r"lessonloop\.toml",
    r"\.lessonloop",
    r"lessonloop\s+(?:approvals|forget|feedback|tokens|(?:lessons|guards|authority|escalations|hooks)\s+(?!list|show|search)\w+)",
)


class Controls:
    def __init__(self, paths: Iterable[PurePath] = ()) -> None:
        # A name with no suffix may be an ordinary word, so it counts only with its whole path.
        names = [re.escape(path.name if path.suffix else str(path)) for path in paths]
        self._pattern = re.compile(rf"(?<![\w-])(?:{'|'.join([*_ALWAYS, *names])})(?!\w)", re.IGNORECASE)

    def named_in(self, args: Json) -> str | None:
        return next((found[0] for text in strings_in(args) if (found := self._pattern.search(text))), None)
