"""Colour, tables and JSON, with no one's text left able to drive a terminal."""

from collections.abc import Sequence

import msgspec

from remuster.core.text import one_line

Cell = str | tuple[str, str | None]  # text, or text and a colour
_CODES = {"red": 31, "green": 32, "yellow": 33, "blue": 34, "magenta": 35, "cyan": 36}


def painted(text: str, colour: str | None) -> str:
    return f"\x1b[{_CODES[colour]}m{text}\x1b[0m" if colour else text


def json_line(value: object) -> str:
    try:
        text = msgspec.json.encode(value).decode()
    except UnicodeEncodeError:  # A path or an argument that is not UTF-8.
        import json

        text = json.dumps(msgspec.to_builtins(value))
    if text.isascii():
        return text
    # JSON escapes the C0 controls, and leaves the C1 ones to act on a terminal.
    return text.translate({code: f"\\u{code:04x}" for code in range(0x7F, 0xA0)})


def table(headings: Sequence[str], rows: Sequence[Sequence[Cell]], *, colours: bool) -> str:
    """Plain padding: a table library takes longer over 500 rows than all the rest of `status`."""
    columns = []
    for number, cells in enumerate(zip(headings, *rows, strict=True), 1):
        texts = [cell if isinstance(cell, str) else cell[0] for cell in cells]
        texts = texts if "".join(texts).isprintable() else list(map(one_line, texts))
        width = max(map(len, texts)) if number < len(headings) else 0
        texts = [text.ljust(width) for text in texts]
        if colours:
            texts = [
                text if isinstance(cell, str) else painted(text, cell[1])
                for text, cell in zip(texts, cells, strict=True)
            ]
        columns.append(texts)
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
