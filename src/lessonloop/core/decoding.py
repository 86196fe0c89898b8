"""Turns the bytes of a file that someone brought into text."""

import codecs

from lessonloop.core.errors import SetupError

# UTF-32 first: its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


class DecodingError(SetupError):
    def __init__(self, name: str, before: str, cause: str) -> None:
        self.line = _newlines(before).count("\n") + 1
        self.cause = f"{cause} Save the file as UTF-8."
        super().__init__(f"{name}, line {self.line}: {self.cause}")


def decode(data: bytes, name: str) -> str:
    """UTF-8 or UTF-16, with or without a byte-order mark. Every line ending becomes a newline.

    Legacy encodings cannot be told apart, so they are refused and not guessed.
    """
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        cause = f"byte 0x{data[error.start]:02X} is not valid {encoding.upper()}."
        raise DecodingError(name, data[: error.start].decode(encoding), cause) from None
    if "\0" in text:
        raise DecodingError(name, text.partition("\0")[0], "there is a NUL character, so this is not text.")
    return _newlines(text.lstrip("\ufeff"))


def encoding_of(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # UTF-8 text has no zero bytes. UTF-16 has one in each ASCII character, always on the same side.
    start = data[:4096]
    even, odd = start[::2].count(0), start[1::2].count(0)
    if len(data) % 2 or max(even, odd) * 20 < len(start) or even == odd:
        return "utf-8"
    return "utf-16-le" if odd > even else "utf-16-be"


def _newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
