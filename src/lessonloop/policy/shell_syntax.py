"""Splits a POSIX shell or bash command line into its simple commands. Nothing is expanded or run.

Any text is accepted: an unclosed quote or bracket ends with the text. No parsing library for the
shell is both maintained and light enough for the hook program.
"""

from __future__ import annotations

MAX_NESTING = 40
_ENDS_A_WORD = frozenset(" \t\r\n;&|<>()")
_REDIRECTS = ("<<<", "<<-", "&>>", "<<", ">>", "<&", ">&", "&>", ">|", "<>", "<", ">")
_ESCAPES = {"n": "\n", "t": "\t"}


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(f"the command is nested more than {MAX_NESTING} deep")


class Command:
    def __init__(self, piped_from: Command | None = None) -> None:
        self.words: list[str] = []  # without their quotes
        self.writes: list[str] = []  # where its output is redirected to
        self.input: list[str] = []  # here-documents and here-strings
        self.piped_from = piped_from


def parse(line: str, depth: int = 0) -> list[Command]:
    """Those inside substitutions and subshells too. Raises TooDeep."""
    parser = _Parser(line, [])
    parser.commands(depth, inside=False)
    return [command for command in parser.found if command.words or command.writes]


class _Parser:
    def __init__(self, text: str, found: list[Command]) -> None:
        self.text, self.at, self.found = text, 0, found
        self._documents: list[tuple[Command, str, bool]] = []  # whose, its last line, whether it expands

    def commands(self, depth: int, *, inside: bool) -> None:
        """Up to the end, or if `inside` brackets, past the one that closes them."""
        if depth > MAX_NESTING:
            raise TooDeep
        text, command, cases = self.text, self._begin(), 0
        while self.at < len(text):
            sign = text[self.at]
            if sign in " \t\r" or text.startswith("\\\n", self.at):
                self.at += 1 + (sign == "\\")
            elif sign == "#":
                self._past("\n", keep=True)
            elif sign not in _ENDS_A_WORD or text.startswith(("<(", ">("), self.at):
                word = self._word(depth)
                if not (word.isdigit() and text.startswith(("<", ">"), self.at)):
                    command.words.append(word)
                    if len(command.words) <= 2 and word in ("case", "esac"):
                        cases = max(0, cases + (1 if word == "case" else -1))
            elif redirect := next((it for it in _REDIRECTS if text.startswith(it, self.at)), None):
                self._redirect(command, redirect, depth)
            elif text.startswith("((", self.at) and self._arithmetic(depth):
                pass
            else:
                self.at += 1
                if sign == "\n":
                    self._read_documents(depth)
                elif sign == "(":
                    self.commands(depth + 1, inside=True)
                elif sign == ")" and cases:
                    command.words.clear()  # they were a pattern
                elif sign == ")" and inside:
                    return
                if command.words or command.writes:
                    piped = sign == "|" and not text.startswith("|", self.at)
                    command = self._begin(command if piped else None)

    def _begin(self, piped_from: Command | None = None) -> Command:
        self.found.append(Command(piped_from))
        return self.found[-1]

    def _past(self, end: str, *, keep: bool = False) -> str:
        start, stop = self.at, self.text.find(end, self.at)
        stop = len(self.text) if stop < 0 else stop
        self.at = stop if keep else stop + len(end)
        return self.text[start:stop]

    def _redirect(self, command: Command, redirect: str, depth: int) -> None:
        self.at += len(redirect)
        while self.text.startswith((" ", "\t"), self.at):
            self.at += 1
        start = self.at
        target = self._word(depth)
        if redirect == "<<<":
            command.input.append(target)
        elif redirect.startswith("<<"):
            self._documents.append((command, target, target == self.text[start : self.at]))
        elif ">" in redirect and not (redirect == ">&" and (target.isdigit() or target == "-")):
            command.writes.append(target)

    def _read_documents(self, depth: int) -> None:
        documents, self._documents = self._documents, []
        for command, last, expands in documents:
            lines = []
            while self.at < len(self.text) and (line := self._past("\n")).strip("\t\r") != last:
                lines.append(line)
            command.input.append(body := "\n".join(lines))
            if expands:
                _Parser(body, self.found)._quoted("", depth)

    def _word(self, depth: int) -> str:
        text, parts = self.text, []
        while self.at < len(text):
            sign = text[self.at]
            if text.startswith(("<(", ">("), self.at):
                self.at += 2
                self.commands(depth + 1, inside=True)
                parts.append("$()")
            elif sign == "(" and parts and parts[-1] == "=":
                self.at += 1
                parts.append(self._quoted(")", depth + 1))  # an array
            elif sign in _ENDS_A_WORD:
                break
            elif sign == "'":
                self.at += 1
                parts.append(self._past("'"))
            elif sign == '"' or text.startswith('$"', self.at):
                self.at += 1 + (sign == "$")
                parts.append(self._quoted('"', depth))
            elif text.startswith("$'", self.at):
                self.at += 2
                parts.append(self._with_escapes())
            elif sign == "\\":
                parts.append(text[self.at + 1 : self.at + 2].strip("\n"))
                self.at += 2
            else:
                parts.append(self._next(depth))
        return "".join(parts)

    def _quoted(self, end: str, depth: int) -> str:
        """Text in which only substitutions act."""
        if depth > MAX_NESTING:
            raise TooDeep
        text, parts = self.text, []
        while self.at < len(text) and text[self.at] != end:
            if text[self.at] == "\\" and text.startswith(("$", "`", '"', "\\", "\n"), self.at + 1):
                parts.append(text[self.at + 1].strip("\n"))
                self.at += 2
            else:
                parts.append(self._next(depth))
        self.at += 1
        return "".join(parts)

    def _with_escapes(self) -> str:
        text, parts = self.text, []
        while self.at < len(text) and text[self.at] != "'":
            escaped = text[self.at] == "\\"
            sign = text[self.at + escaped : self.at + escaped + 1]
            parts.append(_ESCAPES.get(sign, sign) if escaped else sign)
            self.at += 1 + escaped
        self.at += 1
        return "".join(parts)

    def _next(self, depth: int) -> str:
        """One character, or a stand-in for a whole substitution."""
        text, sign = self.text, self.text[self.at]
        self.at += 1
        if sign == "`":
            inner = self._past("`")
            while inner.endswith("\\") and self.at < len(text):
                inner = f"{inner[:-1]}`{self._past('`')}"
            _Parser(inner, self.found).commands(depth + 1, inside=False)
        elif sign == "$" and text.startswith("{", self.at):
            return f"${self._quoted('}', depth + 1)}}}"
        elif sign != "$" or not text.startswith("(", self.at):
            return sign
        elif not (text.startswith("((", self.at) and self._arithmetic(depth)):
            self.at += 1
            self.commands(depth + 1, inside=True)
        return "$()"

    def _arithmetic(self, depth: int) -> bool:
        """Skips `((…))`, in which `<<` starts no here-document. False for a subshell in a subshell."""
        still_open = 1
        for at in range(self.at + 2, len(self.text)):
            still_open += (self.text[at] == "(") - (self.text[at] == ")")
            if not still_open:
                if not self.text.startswith("))", at):
                    return False
                _Parser(self.text[self.at + 2 : at], self.found)._quoted("", depth + 1)
                self.at = at + 2
                return True
        return False
